"""Reading a stack file."""

import pytest

from gpuyard.infra import stack_file
from gpuyard.infra.model import SpecError
from gpuyard.infra.spec.loading import load

A10G = {"instanceTypes": ["g5.2xlarge", "g5.12xlarge"], "maxGpus": 16}
CPU = {"instanceTypes": "m7i.2xlarge", "maxCpus": 64}
ELSEWHERE = {"kubeconfig": "k", "kubernetes": "1.35"}


def problems(**values):
    with pytest.raises(SpecError) as caught:
        load({"pools": {"a10g": A10G, "cpu": CPU}} | values)
    return caught.value.problems


def pool(**fields):
    return {"pools": {"p": A10G | fields}}


def team(**fields):
    return {"teams": {"t": fields}}


@pytest.mark.parametrize(
    ("values", "path", "says"),
    [
        ({"team": {}}, "team", 'did you mean "teams"'),
        ({"pools": {}}, "pools", "at least 1"),
        ({"pools": ["a"]}, "pools", "should be a map"),
        ({"pools": {"a_b": A10G}}, "pools.a_b", "not a valid name in Kubernetes"),
        ({"pools": {"p": A10G, " P": A10G}}, "pools", "mean the same"),
        ({"teams": {"t" * 25: {}}}, "teams." + "t" * 25, "at most 24"),
        ({"teams": {f"t{n}": {} for n in range(501)}}, "teams", "more than 500"),
        ({"pools": {f"p{n}": A10G for n in range(65)}}, "pools", "more than 64"),
        (pool(maxGpu=1), "pools.p.maxGpu", 'did you mean "maxGpus"'),
        (pool(maxGpus=None), "pools.p", "maxGpus is missing"),
        (pool(maxGpus=True), "pools.p.maxGpus", "should be a number"),
        (pool(maxGpus=2.5), "pools.p.maxGpus", "integer"),
        (pool(maxGpus=3), "pools.p", "less than one g5.12xlarge; raise it to 4"),
        (pool(maxCpus=8), "pools.p", "maxCpus does not apply"),
        (pool(instanceTypes="g5.2xlarg"), "pools.p.instanceTypes[0]", 'mean "g5.2xlarge"'),
        (pool(instanceTypes=["g5.xlarge", "g6.xlarge"]), "pools.p.instanceTypes", "GPU models"),
        (pool(instanceTypes=["g5.xlarge", "m7i.large"]), "pools.p.instanceTypes", "GPU and CPU"),
        (pool(instanceTypes=["m7i.large", "m7g.large"]), "pools.p.instanceTypes", "architectures"),
        (pool(capacity="spott"), "pools.p.capacity[0]", 'did you mean "spot"'),
        (pool(capacity="reserved"), "pools.p", "capacityReservations"),
        (pool(idleTime=5), "pools.p.idleTime", "a number and a unit"),
        (pool(timeSlices=1), "pools.p.timeSlices", "equal to 2"),
        (pool(timeSlices=2, mps=2), "pools.p", "exclude each other"),
        (pool(mig="1g.10gb"), "pools.p", "no profiles are known for the a10g"),
        (pool(instanceTypes="p5.48xlarge", mig="1g.5gb"), "pools.p", "h100 has no profile"),
        (pool(efa=True, zone="us-west-2a"), "pools.p", "g5.2xlarge has no EFA"),
        (pool(instanceTypes="p5.48xlarge", efa=True), "pools.p", "add zone"),
        (pool(nodeLabels={"a": "b"}), "pools.p.nodeLabels", "existing cluster"),
        (pool() | {"existing": ELSEWHERE}, "pools.p.nodeLabels", "missing"),
        (team(quota={"a10": 1}), "teams.t.quota.a10", 'no such pool; did you mean "a10g"?'),
        (team(quota={"a10g": -1}), "teams.t.quota.a10g", "equal to 0"),
        (team(quota={"a10g": 17}), "pools.a10g.maxGpus", "raise maxGpus to 20"),
        (team(borrowLimit={"a10g": 1}), "teams.t.borrowLimit.a10g", "closed to this team"),
        (team(borrowLimit={"cpu": 1}), "teams.t.borrowLimit.cpu", "capped by quota"),
        (team(egress="0.0.0.0/0"), "teams.t.egress[0]", "instance metadata"),
        (team(egress={"ports": 80}), "teams.t.egress[0]", "cidr or namespace"),
        ({"sharing": {"idleQuota": True}}, "sharing.idleQuota", "may free no node"),
        (
            {"teams": {f"t{n}": {"quota": {"a10g": 1}} for n in range(5)}},
            "pools.a10g.maxGpus",
            "need 20 GPUs once rounded to whole nodes of 4",
        ),
    ],
)
def test_a_mistake_is_named_with_its_path_and_its_mend(values, path, says):
    (problem,) = problems(**values)
    assert problem.startswith(f"{path}: ")
    assert says in problem


def test_all_mistakes_are_listed_at_once_and_each_only_once():
    found = problems(
        pools={"a10g": A10G, "bad": A10G | {"maxGpus": "many"}},
        teams={"t": {"quota": {"a10g": 20, "bad": 1, "h100": 1}, "member": "x"}, "no good": {}},
        extra=1,
    )
    assert sorted(problem.partition(":")[0] for problem in found) == [
        "extra",
        "pools.a10g.maxGpus",
        "pools.bad.maxGpus",
        "teams.no good",
        "teams.t.member",
        "teams.t.quota.h100",
    ]


def test_a_file_as_people_type_it_means_what_a_clean_one_does(tmp_path):
    path = tmp_path / "Pulumi.dev.yaml"
    text = """\ufeffconfig:
      gpuyard:Pools:
        " A10G": {instance_types: " G5.2xlarge ", MaxGPUs: " 16", capacity: On Demand,
                  idleTime: 1 M}
      gpuyard:sharing: {nodes: "Yes "}
      gpuyard:teams:
        Vision: {quota: {A10g: "8"}, borrow-limit: "2", members: }
        Speech:
    """
    path.write_bytes(text.replace("\n", "\r\n").encode())
    assert load(stack_file.ours(stack_file.read(path))) == load(
        {
            "pools": {"a10g": {"instanceTypes": ["g5.2xlarge"], "maxGpus": 16, "idleTime": "60s"}},
            "sharing": {"nodes": True},
            "teams": {"vision": {"quota": {"a10g": 8}, "borrowLimit": 2}, "speech": {}},
        }
    )


@pytest.mark.parametrize(
    ("text", "says"),
    [
        ("config: {a: 1, a: 2}", 'repeats the key "a"'),
        ("config: [", "not valid YAML"),
        ("config:\n\ta: 1", r"f:2: not valid YAML.*'\\ta: 1'"),
        ("pools: {}", "no `config:` map"),
        ("#" * 2**21, "larger than 1 MiB"),
    ],
    ids=["repeated", "broken", "tab", "headless", "huge"],
)
def test_an_unreadable_file_says_why(tmp_path, text, says):
    (tmp_path / "f").write_text(text)
    with pytest.raises(SpecError, match=says):
        stack_file.read(tmp_path / "f")


def test_a_type_that_the_catalogue_lacks_can_be_described():
    described = {"name": "g9.2xlarge", "cpus": 8, "memoryGib": 32, "price": 2}
    described |= {"gpus": 1, "gpuModel": "x1", "maxPods": 58}
    (new, known) = (
        load(pool(instanceTypes=node)).pools["p"].instance_types[0]
        for node in (described, "g5.2xlarge")
    )
    assert (new.node_millicpus, new.node_mib) == (known.node_millicpus, known.node_mib)
