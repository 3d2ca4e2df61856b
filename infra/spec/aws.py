"""The parts of a stack file that only AWS reads."""

from gpuyard.infra.model import Model, Name

Member = str
Grant = str


class Network(Model):
    """The VPC."""


class Cluster(Model):
    """The EKS cluster."""

    name: Name | None = None
    """Its name. By default `gpuyard-<stack>`."""
