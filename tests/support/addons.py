"""The add-ons as they would be deployed on AWS, for the sandbox's pools and teams."""

import pytest
import yaml

from tests.support.stacks import ROOT, captured, config_of
from tests.support.upstream import UPSTREAM

EXAMPLES = ROOT / "examples"
REPOSITORY = "https://git.example.com/ml/vision.git"


def on_aws(**overrides):
    """`dev`, with every add-on. Both teams have a worker, and `vision` has everything."""
    local = config_of("local")
    teams = local["gpuyard:teams"]
    teams["vision"] |= {
        "fileSystem": True,
        "groups": ["oidc:vision"],
        "schedules": {"retrain": {"cron": "@daily", "image": "trainer", "gpus": 1}},
        "workers": {
            "embed": {"image": "embedder", "gpus": 1, "time": "20m", "maxJobs": 2, "attempts": 5}
        },
        "gitops": {"repository": REPOSITORY, "revision": "main", "path": "/deploy/"},
    }
    teams["speech"] |= {"workers": {"embed": {"image": "embedder", "slice": True}}}
    addons = {"jobset": True, "metricsServer": True, "monitoring": True}
    return captured(
        "dev", {"pools": local["gpuyard:pools"], "teams": teams, "addons": addons} | overrides
    )


def within(stack, component):
    """The resources of the components of one class."""
    return [resource for resource in stack if f"gpuyard:index:{component}$" in resource.urn]


def example(name):
    """The objects in a file under examples/."""
    return list(yaml.safe_load_all((EXAMPLES / name).read_text()))


def install_crds(yard, chart):
    """A controller's real CRDs, without the controller."""
    folder = UPSTREAM / chart / "crds"
    if not folder.is_dir():
        pytest.skip(f"needs the CRDs of {chart} in {folder}")
    yard.kubectl("admin", "apply", "--server-side", "-f", str(folder))
    yard.kubectl("admin", "wait", "--for=condition=Established", "crd", "--all")


def may(yard, context, *question):
    """The API server's answer to `kubectl auth can-i`."""
    answer = yard.kubectl(context, "auth", "can-i", *question, check=False).stdout.split()[0]
    return {"yes": True, "no": False}[answer]
