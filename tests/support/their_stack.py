"""A sound GPU cluster that someone else might write: none of our components, names or labels."""

import pulumi
import pulumi_aws as aws
import pulumi_eks as eks
import pulumi_kubernetes as k8s

KUEUE = "kueue.x-k8s.io/v1beta2"
ISSUER = "oidc.eks.us-west-2.amazonaws.com/id/EXAMPLE"
ONE_HOP = {"http_tokens": "required", "http_put_response_hop_limit": 1}
CONFIG = {"aws:defaultTags": {"tags": {"environment": "prod", "owner": "them"}}}


def program():
    machines()
    scheduling()
    tenant("red")
    tenant("blue")
    data()
    extras()


def custom(api, kind, name, namespace=None, **spec):
    metadata = {"name": name} | ({"namespace": namespace} if namespace else {})
    return k8s.apiextensions.CustomResource(
        name, api_version=api, kind=kind, metadata=metadata, spec=spec
    )


def chart(name, version, **values):
    k8s.helm.v3.Release(name, chart=f"oci://charts.example/{name}", version=version, values=values)


def document(**statement):
    return pulumi.Output.json_dumps({"Statement": {"Effect": "Allow", **statement}})


def among(key, *values):
    return {"key": key, "operator": "In", "values": list(values)}


def machines():
    key = aws.kms.Key("secrets")
    aws.eks.Cluster(
        "plain",
        role_arn="arn:aws:iam::111122223333:role/eks",
        vpc_config={"subnet_ids": ["subnet-1"], "public_access_cidrs": ["203.0.113.0/24"]},
        encryption_config={"provider": {"key_arn": key.arn}, "resources": ["secrets"]},
    )
    aws.eks.Addon(
        "cni",
        cluster_name="plain",
        addon_name="vpc-cni",
        configuration_values='{"enableNetworkPolicy": "true"}',
    )
    cluster = eks.Cluster(
        "wrapped",
        skip_default_node_group=True,
        endpoint_public_access=False,
        encryption_config_key_arn=key.arn,
        vpc_cni_options={"enable_network_policy": True},
    )
    template = aws.ec2.LaunchTemplate(
        "gpus",
        instance_type="g6.xlarge",
        metadata_options=ONE_HOP,
        block_device_mappings=[{"device_name": "/dev/xvda", "ebs": {"encrypted": "true"}}],
    )
    aws.eks.NodeGroup(
        "gpus",
        cluster_name="plain",
        node_role_arn="arn:aws:iam::111122223333:role/node",
        subnet_ids=["subnet-1"],
        labels={"rack": "managed"},
        launch_template={"id": template.id, "version": "1"},
        scaling_config={"min_size": 0, "max_size": 2, "desired_size": 0},
    )
    eks.ManagedNodeGroup(
        "system",
        cluster=cluster,
        instance_types=["m7i.large"],
        launch_template={"name": "shared-by-all", "version": "1"},
    )
    aws.ec2.Instance(
        "bastion",
        ami="ami-1",
        instance_type="m7i.large",
        metadata_options=ONE_HOP,
        root_block_device={"encrypted": True},
    )


def pool(name, requirements, limits, **labels):
    node_class = {"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": "al2023"}
    custom(
        "karpenter.sh/v1",
        "NodePool",
        name,
        limits=limits,
        disruption={
            "consolidationPolicy": "WhenEmpty",
            "consolidateAfter": "5m",
            "budgets": [{"nodes": "0", "reasons": ["Drifted"]}],
        },
        template={
            "metadata": {"labels": {"rack": name, **labels}},
            "spec": {
                "nodeClassRef": node_class,
                "requirements": requirements,
                "taints": [{"key": "gpu", "effect": "NoSchedule"}],
                "expireAfter": "Never",
            },
        },
    )


def overlay(name, resource, count):
    requirements = [among("karpenter.sh/nodepool", name)]
    capacity = {resource: count, "nvidia.com/gpu": "0"}
    custom(
        "karpenter.sh/v1alpha1", "NodeOverlay", name, requirements=requirements, capacity=capacity
    )


def scheduling():
    gates = {"nodeOverlay": True}
    chart("karpenter", "1.14.1", settings={"interruptionQueue": "events", "featureGates": gates})
    mps = "version: v1\nsharing:\n  mps:\n    renameByDefault: true\n    resources:\n"
    mps += "    - {name: nvidia.com/gpu, replicas: 4}\n"
    config = {"create": True, "name": "modes", "default": "any"}
    config["data"] = {"any": "version: v1", "quarters": mps}
    chart("gpu-operator", "v26.7.0", devicePlugin={"config": config}, mig={"strategy": "mixed"})
    custom(
        "karpenter.k8s.aws/v1",
        "EC2NodeClass",
        "al2023",
        amiSelectorTerms=[{"alias": "al2023@v20260714"}],
        tags=CONFIG["aws:defaultTags"]["tags"],
    )
    types, family = "node.kubernetes.io/instance-type", "karpenter.k8s.aws/instance-family"
    small = {"key": "karpenter.k8s.aws/instance-cpu", "operator": "Lt", "values": ["9"]}
    pool("whole", [among(family, "g5"), small], {"nvidia.com/gpu": 8})
    shared = {"nvidia.com/device-plugin.config": "quarters"}
    pool("mps", [among(types, "g4dn.2xlarge")], {"cpu": "16"}, **shared)
    overlay("mps", "nvidia.com/gpu.shared", "4")
    split = {"nvidia.com/mig.config": "all-1g.10gb"}
    pool("mig", [among(types, "p5.48xlarge")], {"cpu": "192"}, **split)
    overlay("mig", "nvidia.com/mig-1g.10gb", "56")
    # Karpenter's defaults do no harm to a pool without GPUs.
    general = {"spec": {"requirements": [among(family, "m7i")]}}
    custom("karpenter.sh/v1", "NodePool", "general", template=general, limits={"cpu": "100"})
    for name in ("whole", "mps", "managed"):
        custom(KUEUE, "ResourceFlavor", name, nodeLabels={"rack": name})


def tenant(name):
    labels = {"tenant": name, "pod-security.kubernetes.io/enforce": "restricted"}
    k8s.core.v1.Namespace(name, metadata={"name": name, "labels": labels})
    quotas = {"whole": "nvidia.com/gpu", "mps": "nvidia.com/gpu.shared"}
    groups = [
        {"flavors": [{"name": flavor, "resources": [{"name": resource, "nominalQuota": 4}]}]}
        for flavor, resource in quotas.items()
    ]
    selector = {"matchExpressions": [among("tenant", name)]}
    custom(KUEUE, "ClusterQueue", name, namespaceSelector=selector, resourceGroups=groups)
    custom(KUEUE, "LocalQueue", name, name, clusterQueue=name)
    metadata = {"name": "members", "namespace": name}
    k8s.networking.v1.NetworkPolicy(
        name,
        metadata=metadata,
        spec={
            "pod_selector": {},
            "ingress": [{"from_": [{"pod_selector": {}}]}],
            "egress": [{"ports": [{"port": 53, "protocol": "UDP"}, {"port": 443}]}],
        },
    )
    rules = [{"api_groups": ["batch"], "resources": ["jobs"], "verbs": ["get", "create"]}]
    k8s.rbac.v1.Role(name, metadata=metadata, rules=rules)
    group, api = [{"kind": "Group", "name": name}], {"api_group": "rbac.authorization.k8s.io"}
    role = {**api, "kind": "Role", "name": "members"}
    k8s.rbac.v1.RoleBinding(name, metadata=metadata, role_ref=role, subjects=group)
    rules = [{"api_groups": [""], "resources": ["nodes"], "verbs": ["list"]}]
    k8s.rbac.v1.ClusterRole(name, metadata={"name": name}, rules=rules)
    role = {**api, "kind": "ClusterRole", "name": name}
    k8s.rbac.v1.ClusterRoleBinding(name, role_ref=role, subjects=group)


def data():
    bucket = aws.s3.Bucket("data")
    kms = {"apply_server_side_encryption_by_default": {"sse_algorithm": "aws:kms"}}
    aws.s3.BucketServerSideEncryptionConfiguration("data", bucket=bucket.id, rules=[kms])
    blocks = "block_public_acls block_public_policy ignore_public_acls restrict_public_buckets"
    aws.s3.BucketPublicAccessBlock("data", bucket=bucket.id, **dict.fromkeys(blocks.split(), True))
    ours = {"StringEquals": {"aws:PrincipalOrgID": "o-1"}}
    read = {"Action": "s3:GetObject", "Resource": "arn:aws:s3:::data/*"}
    policy = document(Principal="*", Condition=ours, **read)
    aws.s3.BucketPolicy("data", bucket=bucket.id, policy=policy)
    aws.ebs.Volume("scratch", availability_zone="us-west-2a", encrypted=True)
    trust = aws.iam.get_policy_document(
        statements=[
            {
                "actions": ["sts:AssumeRoleWithWebIdentity"],
                "principals": [{"type": "Federated", "identifiers": [f"oidc-provider/{ISSUER}"]}],
                "conditions": [
                    {
                        "test": "StringEquals",
                        "variable": f"{ISSUER}:sub",
                        "values": ["system:serviceaccount:keda:keda-operator"],
                    }
                ],
            }
        ]
    )
    role = aws.iam.Role("keda", assume_role_policy=trust.json)
    count = document(Action="sqs:GetQueueAttributes", Resource="arn:aws:sqs:*:*:work")
    policy = aws.iam.Policy("keda", policy=count)
    aws.iam.RolePolicyAttachment("keda", role=role.name, policy_arn=policy.arn)
    aws.iam.Policy("reader", policy=document(**read))
    chart("keda", "2.20.2", podIdentity={"aws": {"irsa": {"enabled": True, "roleArn": role.arn}}})


def extras():
    queue = aws.sqs.Queue("work", name="work")
    aws.sqs.RedrivePolicy("work", queue_url=queue.id, redrive_policy="{}")
    url = "https://sqs.us-west-2.amazonaws.com/111122223333/work"
    container = {"name": "main", "resources": {"limits": {"nvidia.com/gpu": "1"}}}
    template = {"spec": {"containers": [container]}}
    custom(
        "keda.sh/v1alpha1",
        "ScaledJob",
        "work",
        "red",
        jobTargetRef={"template": template, "activeDeadlineSeconds": 600},
        triggers=[{"type": "aws-sqs-queue", "metadata": {"queueURL": url}}],
    )
    job = {"spec": {"template": template, "active_deadline_seconds": 600}}
    spec = {"schedule": "@daily", "concurrency_policy": "Replace", "job_template": job}
    k8s.batch.v1.CronJob("nightly", metadata={"namespace": "red"}, spec=spec)
    custom("argoproj.io/v1alpha1", "AppProject", "default", "argocd")
    custom(
        "argoproj.io/v1alpha1",
        "AppProject",
        "red",
        "argocd",
        sourceRepos=["https://git.example.com/red.git"],
        destinations=[{"name": "in-cluster", "namespace": "red"}],
        namespaceResourceWhitelist=[{"group": "batch", "kind": "Job"}],
    )
    custom("argoproj.io/v1alpha1", "Application", "stray", "argocd", project="default")
    chart("kube-prometheus-stack", "88.5.3")
    k8s.helm.v4.Chart("grafana", chart="grafana", version="9.0.0", values={"replicas": 1})
