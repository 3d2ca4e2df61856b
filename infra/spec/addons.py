"""The parts of a stack file that only add-ons read."""

from gpuyard.infra.model import Model


class Schedule(Model):
    """A job that runs at set times."""


class Worker(Model):
    """A job that a message starts."""


class GitOps(Model):
    """A repository of manifests."""


class Addons(Model):
    """Controllers that are off unless asked for."""
