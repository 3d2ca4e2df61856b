"""A shared GPU cluster for ML teams, as a Pulumi program and component library."""

from importlib.util import find_spec

if find_spec("gpuyard.infra") is None:
    raise ImportError(
        "gpuyard was built from a checkout without symbolic links; "
        "clone it with `git clone -c core.symlinks=true` and install it again"
    )
