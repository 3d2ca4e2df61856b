"""Karpenter, Kueue and admission agree, whatever the pools and quotas."""

from hypothesis import assume, given, settings
from hypothesis import strategies as st

from gpuyard.infra import quantity
from gpuyard.infra.capacity import Share
from gpuyard.infra.model import SpecError
from gpuyard.infra.spec.loading import load

specs = st.fixed_dictionaries(
    {
        "pools": st.fixed_dictionaries(
            {
                "p": st.fixed_dictionaries(
                    {
                        "instanceTypes": st.lists(
                            st.sampled_from(["g5.xlarge", "g5.12xlarge", "g5.48xlarge"]), min_size=1
                        ),
                        "maxGpus": st.integers(8, 64),
                        "timeSlices": st.sampled_from([None, 2, 7]),
                    }
                )
            }
        ),
        "teams": st.dictionaries(
            st.sampled_from("abcde"),
            st.builds(
                lambda quota, limit: {"quota": {"p": quota}, "borrowLimit": limit},
                st.integers(0, 12),
                st.none() | st.integers(0, 9),
            ),
        ),
        "sharing": st.sampled_from([{}, {"nodes": True}, {"nodes": True, "idleQuota": True}]),
    }
)


@settings(derandomize=True, deadline=None, database=None)
@given(specs)
def test_quota_never_promises_more_than_nodes_can_give(values):
    try:
        platform = load(values)
    except SpecError:
        assume(False)
    allocation = platform.allocations["p"]
    maximum = values["pools"]["p"]["maxGpus"] * (values["pools"]["p"]["timeSlices"] or 1)
    shares = [platform.shares(team)["p"] for team in platform.teams.values()]

    assert sum(share.reserved for share in shares) + allocation.unreserved == maximum
    assert 0 <= allocation.spare <= maximum - sum(share.guarantee for share in shares)
    for share in shares:
        assert (
            share.guarantee <= allocation.ceiling(share) <= share.reserved + allocation.unreserved
        )
        assert Share.published(share.annotations("p")) == {"p": share}
        if not platform.sharing.nodes:
            assert (
                share.guarantee <= share.reserved < share.guarantee + allocation.pool.largest_node
            )
            assert share.reserved % allocation.pool.largest_node == 0


def test_spare_that_no_whole_node_fits_is_not_offered():
    pools = {"p": {"instanceTypes": "g5.12xlarge", "maxGpus": 10}}
    assert load({"pools": pools, "teams": {"t": {"quota": {"p": 3}}}}).allocations["p"].spare == 4


def test_quantities_are_spelled_as_the_api_server_stores_them():
    assert [quantity.count(n) for n in (0, 999, 1500, 10_000)] == ["0", "999", "1500", "10k"]
    assert [quantity.millis(n) for n in (250, 2000)] == ["250m", "2"]
    assert [quantity.mebibytes(n) for n in (512, 1024, 1024**2)] == ["512Mi", "1Gi", "1Ti"]
