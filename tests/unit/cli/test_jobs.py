import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpuyard.cli.options import gibibytes
from gpuyard.client.submit import name_for
from gpuyard.infra import jobs
from gpuyard.infra.catalogue import catalogue
from gpuyard.infra.model import SpecError
from gpuyard.infra.spec.addons import Schedule
from gpuyard.infra.spec.loading import load
from gpuyard.infra.spec.work import Work

POOLS = {
    "cpu": {"instanceTypes": ["m7i.2xlarge", "m7i.4xlarge"], "maxCpus": 64},
    "a10g": {"instanceTypes": ["g5.2xlarge", "g5.12xlarge"], "maxGpus": 8},
    "arm": {"instanceTypes": ["g5g.2xlarge"], "maxGpus": 8},
    "h100": {"instanceTypes": ["p5.48xlarge"], "maxGpus": 8},
    "shared": {"instanceTypes": ["g4dn.2xlarge"], "maxGpus": 2, "timeSlices": 4},
}
quickly = settings(derandomize=True, max_examples=60, deadline=None)


def place(pools=POOLS, nodes=1, closed=("h100",), **work):
    quota = {name: 0 for name in pools if name not in ("cpu", *closed)}
    platform = load({"pools": pools, "teams": {"a": {"quota": quota}}})
    shares = platform.shares(platform.teams["a"])
    return jobs.place(Work.parse({"image": "x", **work}), platform.allocations, shares, nodes)


@pytest.mark.parametrize(
    ("work", "node", "units"),
    [
        ({}, "m7i.2xlarge", 0),
        ({"cpus": 10}, "m7i.4xlarge", 0),
        ({"gpus": 1}, "g5.2xlarge", 1),
        ({"gpus": 1, "memoryGib": 64}, "g5.12xlarge", 1),
        ({"gpus": 2}, "g5.12xlarge", 2),
        ({"slice": True}, "g4dn.2xlarge", 1),
        ({"pool": " ARM "}, "g5g.2xlarge", 1),
    ],
)
def test_work_gets_the_cheapest_node_that_holds_it(work, node, units):
    placement = place(**work)
    assert (placement.node.name, placement.units) == (node, units)


@pytest.mark.parametrize(
    ("work", "says"),
    [
        ({"gpus": 8}, "fits no node .* a10g g5.12xlarge holds 4 GPUs"),
        ({"gpus": 4, "nodes": 3}, r"can ever hold \(8 GPUs in a10g\)"),
        ({"pool": "h100"}, 'no pool "h100" is open to the team'),
        ({"pool": "a10g", "slice": True}, "the pool a10g offers no slices"),
    ],
)
def test_work_that_could_never_run_is_refused_with_what_would(work, says):
    with pytest.raises(SpecError, match=says):
        place(**work)


@quickly
@given(st.sampled_from([n for n in catalogue().values() if n.gpus]), st.sampled_from([None, 3, 8]))
def test_default_requests_fill_a_node_and_strand_no_gpu(node, slices):
    pools = {"p": {"instanceTypes": [node.name], "maxGpus": 8, "timeSlices": slices}}
    one, count = place(pools, pool="p"), node.gpus * (slices or 1)
    assert node.free_millicpus - count < one.millicpus * count <= node.free_millicpus
    assert node.free_mib - count < one.mib * count <= node.free_mib


def test_a_pod_that_may_use_mps_stays_in_its_pool_and_leaves_dev_shm_to_it():
    pools = POOLS | {"mps": {"instanceTypes": ["g4dn.xlarge"], "maxGpus": 2, "mps": 4}}
    pod = jobs.pod_template(Work(image="x"), place(pools, slice=True))["spec"]
    assert pod["nodeSelector"] == {"gpuyard.dev/pool": "mps"}
    assert "volumes" not in pod


@quickly
@given(st.text("$()A ", max_size=12))
def test_a_command_reaches_the_container_as_it_was_typed(word):
    def as_the_kubelet_does(text):
        return re.sub(r"\$\$|\$\(A\)", lambda m: "$" if m[0] == "$$" else "expanded", text)

    work = Work.parse({"image": "x", "command": [word], "env": {"A": word}})
    [container] = jobs.pod_template(work, place())["spec"]["containers"]
    assert as_the_kubelet_does(container["command"][0]) == word
    assert as_the_kubelet_does(container["env"][0]["value"]) == word


def test_a_command_line_is_split_unless_it_needs_a_shell():
    line = """sh -c 'a && echo "$B"' """
    assert Work(image="x", command=line).command == ["sh", "-c", 'a && echo "$B"']
    with pytest.raises(SpecError, match="no shell reads this line"):
        Work.parse({"image": "x", "command": "pip install a && python b.py"})


@pytest.mark.parametrize(
    "line", ["60 * * * *", "* * * * 7", "5-1 * * * *", "*/0 * * * *", "0 0 30 2 *"]
)
def test_a_cron_line_that_would_be_refused_or_never_run_is_refused(line):
    with pytest.raises(SpecError, match="cron: "):
        Schedule.parse({"image": "x", "cron": line})


@pytest.mark.parametrize("size", ["32", "32G", "32Gi", "32 GB", "32gib", "32768Mi"])
def test_memory_is_read_as_people_type_it(size):
    assert gibibytes(size) == 32


@pytest.mark.parametrize(
    ("work", "stem"),
    [
        ({"image": "x", "command": ["python", "src/2_Fine_Tune.py"]}, "fine-tune"),
        ({"image": "r.example.com:5000/ml/pytorch:2.9"}, "pytorch"),
        ({"image": "123"}, "job"),
    ],
)
def test_a_job_is_named_after_its_script_or_image(work, stem):
    assert re.fullmatch(rf"{stem}-\w{{5}}", name_for(Work.parse(work)))
