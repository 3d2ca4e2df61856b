from collections import Counter
from functools import cache

from gpuyard.infra import stack_file
from gpuyard.infra.spec.loading import load
from gpuyard.stacks.eks import EksPlatform
from tests.support.stacks import config_of, evaluated

# Their names are unique only within a cluster or a role, whose own names differ.
SCOPED = ("iam/rolePolicy:", "eks/addon:", "eks/accessEntry:")


@cache
def both():
    """With every add-on, so that each component is there twice. Capture refuses a repeated URN."""
    config = config_of("prod")
    platform = load(stack_file.ours(config))
    return evaluated(lambda: [EksPlatform(name, platform) for name in ("east", "west")], config)


def test_two_platforms_share_no_name_on_aws():
    names = Counter(
        (resource.type, resource.inputs[key])
        for resource in both()
        for key in ("name", "creationToken", *["bucket"] * (resource.kind == "Bucket"))
        if key in resource.inputs and resource.type.startswith(("aws:", "eks:"))
        if not any(kind in resource.type for kind in SCOPED)
    )
    assert {kind.rpartition(":")[2] for kind, _ in names} >= {"Cluster", "Bucket", "Role", "Queue"}
    assert [name for name, count in names.items() if count > 1] == []


def test_each_platform_puts_its_objects_on_its_own_cluster():
    on_clusters = [r for r in both() if r.type.startswith("kubernetes:")]
    clusters = {
        (r.name[:4], both().by_urn[r.provider].inputs["clusterIdentifier"]) for r in on_clusters
    }
    assert sorted(name for name, _ in clusters) == ["east", "west"]
    assert len({cluster for _, cluster in clusters}) == 2
