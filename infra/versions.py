"""Every version that gpuyard deploys."""

from gpuyard.infra.model import Model


class Versions(Model):
    """Overrides of the pinned versions. Quote them: YAML reads 1.40 as 1.4."""

    kubernetes: str = "1.36"
    """The EKS control plane and its system nodes."""
    ami: str = "al2023@v20260714"
    """Karpenter's alias of the image for pool nodes."""
    eks_addons: dict[str, str] = {}
    """Versions of EKS add-ons, by name. Others get the default of the Kubernetes version."""
    karpenter: str = "1.14.1"
    """Karpenter's charts."""
    gpu_operator: str = "v26.7.0"
    """The NVIDIA GPU operator's chart."""
    kueue: str = "0.19.2"
    """Kueue's chart."""
    jobset: str = "0.12.0"
    """JobSet's chart."""
    keda: str = "2.20.2"
    """KEDA's chart."""
    argo_cd: str = "10.1.1"
    """Argo CD's chart."""
    kube_prometheus_stack: str = "88.5.3"
    """The monitoring chart."""
    metrics_server: str = "3.13.1"
    """The metrics server's chart."""
    efa_device_plugin: str = "v0.5.30"
    """The EFA device plugin's chart."""
    mountpoint: str = "2.7.0"
    """The chart of Mountpoint's CSI driver."""
    fluent_bit_image: str = "public.ecr.aws/aws-observability/aws-for-fluent-bit:3.2.1"
    """The image that ships pods' logs."""
    kubectl_image: str = "registry.k8s.io/kubectl:v1.36.1"
    """The image that waits for Kueue's webhook."""
    python_image: str = "public.ecr.aws/docker/library/python:3.13-alpine"
    """The janitor's image."""


PINNED = Versions()
# The newest API server that conda-forge builds.
SANDBOX_KUBERNETES = "1.34"
