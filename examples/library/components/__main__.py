"""Two components in a stack that already has a cluster, Karpenter and a node class.

Karpenter needs its NodeOverlay feature gate on.
"""

import pulumi
import pulumi_kubernetes as k8s

from gpuyard.components.gpu_operator import GpuOperator
from gpuyard.components.node_pool import NodePool
from gpuyard.infra.spec.pool import Pool

config = pulumi.Config()

# In your stack, this is the provider that it has already.
provider = k8s.Provider(
    "cluster", kubeconfig=config.require("kubeconfig"), enable_config_map_mutable=True
)

pool = Pool.parse({"instanceTypes": ["g4dn.2xlarge"], "maxGpus": 4, "timeSlices": 4})

operator = GpuOperator(
    "nvidia",
    pools=[pool],
    chart=config.get_bool("installOperator", True),
    opts=pulumi.ResourceOptions(providers=[provider]),
)
NodePool(
    "sliced",
    pool_name="sliced",
    pool=pool,
    # Such as {group: karpenter.k8s.aws, kind: EC2NodeClass, name: gpu}.
    node_class=config.require_object("nodeClass"),
    opts=pulumi.ResourceOptions(providers=[provider], depends_on=[operator]),
)

pulumi.export("resource", pool.resource)
