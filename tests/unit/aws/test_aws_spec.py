"""What the stack file may say about AWS, and what it is told when it is wrong."""

import pytest

from gpuyard.infra.model import SpecError
from gpuyard.infra.spec import aws_checks
from gpuyard.infra.spec.loading import load
from tests.support.eks import IAM, ONE_POOL

SSO = "AWSReservedSSO_Research_0123456789abcdef"
STS = "arn:aws:sts::111122223333:assumed-role"


def read(**values):
    platform = load({"pools": ONE_POOL, **values})
    if problems := list(aws_checks.problems(platform)):
        raise SpecError(problems)
    return platform


def refusal(**values):
    with pytest.raises(SpecError) as raised:
        read(**values)
    (problem,) = raised.value.problems
    return problem


@pytest.mark.parametrize(
    "arn",
    [
        f"{IAM}:role/Vision",
        f"{IAM}:user/staff/a.b@example.com",
        f"{IAM}:role/aws-reserved/sso.amazonaws.com/eu-west-1/{SSO}",
        f"{STS}/{SSO}/a.b@example.com",
        "arn:aws-us-gov:iam::210987654321:role/vision",
    ],
)
def test_members_keep_the_case_of_their_names_alone(arn):
    head, _, rest = arn.partition("/")
    team = read(teams={"a": {"members": f" {head.upper()}/{rest} "}}).teams["a"]
    assert team.members == [arn]


@pytest.mark.parametrize(
    ("arn", "mend"),
    [
        ("vision", "give arn:aws:iam::ACCOUNT:role/NAME"),
        (f"{IAM}:root", "give arn:aws:iam::ACCOUNT:role/NAME"),
        (f"{IAM}:group/vision", "give arn:aws:iam::ACCOUNT:role/NAME"),
        (f"{IAM}:role/*", "give arn:aws:iam::ACCOUNT:role/NAME"),
        (f"{IAM}:role/{'x' * 65}", "give arn:aws:iam::ACCOUNT:role/NAME"),
        ("arn:aws:iam::1111:role/vision", "give arn:aws:iam::ACCOUNT:role/NAME"),
        (f"{IAM}:role/aws-service-role/eks.amazonaws.com/X", "give a role that people assume"),
        (f"{IAM}:role/{SSO}", f"aws iam get-role --role-name {SSO}"),
        (f"{STS}/{SSO}", "aws sts get-caller-identity"),
    ],
)
def test_a_member_that_eks_would_reject_is_refused(arn, mend):
    problem = refusal(teams={"a": {"members": [arn]}})
    assert problem.startswith("teams.a.members[0]: ")
    assert mend in problem


def team(**keys):
    return {"teams": {"a": keys}}


def two_teams(**cluster):
    return {"teams": {"a": {}, "b": {}}, "cluster": cluster}


VPC = {"vpcId": "vpc-0123abcd", "subnetIds": ["subnet-0123abc0", "subnet-0123abc1"]}
VOLUME = "vol-0123abcd"


@pytest.mark.parametrize(
    ("values", "path", "mend"),
    [
        ({"cluster": {"admins": f"{STS}/x/bob"}}, "cluster.admins[0]", "its role's ARN"),
        ({"cluster": {"apiAccess": "office"}}, "cluster.apiAccess[0]", "IPv4 address or range"),
        ({"cluster": {"systemNodeType": "g5.xlarge"}}, "cluster.systemNodeType", "m7i.xlarge"),
        ({"cluster": {"systemNodes": 1}}, "cluster.systemNodes", "2"),
        ({"cluster": {"logRetentionDays": 10}}, "cluster.logRetentionDays", "7, 14"),
        ({"cluster": {"tags": {"gpuyard.dev/owner": "x"}}}, "cluster.tags", "another key"),
        ({"cluster": {"tags": {"a": "{{ x }}"}}}, "cluster.tags.a", "letters"),
        ({"network": {"cidr": "8.8.0.0/16"}}, "network.cidr", "private range"),
        ({"network": {"cidr": "10.0.0.0/24"}}, "network.cidr", "/16 to /20"),
        ({"network": {"zones": 1}}, "network.zones", "two to six"),
        ({"network": {"zones": "us-west-2a"}}, "network.zones", "list two"),
        ({"network": {"zones": ["us-west-2a", "US-WEST-2A"]}}, "network.zones", "two to six"),
        ({"network": {"vpcId": "vpc-0123abcd"}}, "network", "two or more subnetIds"),
        ({"network": VPC | {"nat": "per-zone"}}, "network", "nat would have no effect"),
        (team(grants="datasets"), "teams.a.grants[0]", "s3://BUCKET"),
        (team(grants="s3://*"), "teams.a.grants[0].bucket", "BUCKET/FOLDER"),
        (team(grants="s3://abc/${aws:userid}"), "teams.a.grants[0].bucket", "BUCKET/FOLDER"),
        (team(grants={"repository": "x/a,x/b"}), "teams.a.grants[0].repository", "base/pytorch"),
        (team(grants={"repository": "ab", "write": True}), "teams.a.grants[0]", "remove them"),
        (team(grants={"repository": "ab", "bucket": "abc"}), "teams.a.grants[0]", "give one"),
        (team(grants=[f"s3://data{n}" for n in range(11)]), "teams.a.grants", "gather some"),
        (team(members=[f"{IAM}:user/{n:040}" for n in range(30)]), "teams.a.members", "a role"),
        (two_teams(formerNames={"aa": "c"}), "cluster.formerNames.aa", 'did you mean "a"'),
        (two_teams(formerNames={"a": "b"}), "cluster.formerNames.a", "one of them"),
        (two_teams(formerNames={"a": "c", "b": "c"}), "cluster.formerNames.b", "one of them"),
        (
            two_teams(restoredVolumes={"a": {"data": VOLUME}}),
            "cluster.restoredVolumes.a.data",
            "another name",
        ),
        (
            two_teams(restoredVolumes={"a": {"x": VOLUME}, "b": {"x": VOLUME}}),
            "cluster.restoredVolumes.b.x",
            "one claim",
        ),
        ({"versions": {"eksAddons": {"cordns": "v1"}}}, "versions.eksAddons.cordns", '"coredns"'),
        ({"versions": {"ami": "bottlerocket@latest"}}, "versions.ami", "al2023@"),
    ],
)
def test_a_mistake_is_told_with_its_path_and_its_mend(values, path, mend):
    problem = refusal(**values)
    assert problem.startswith(f"{path}: ")
    assert mend in problem


def test_values_mean_the_same_however_they_are_typed():
    tidy = read(
        cluster={"apiAccess": ["deployer", "8.8.8.8/32"], "systemNodes": 3, "tags": {"a": "1"}},
        network={"zones": 2, "nat": "per-zone"},
        **team(grants=[{"bucket": "data/Raw"}, {"policy": f"{IAM}:policy/X"}]),
    )
    typed = read(
        cluster={"api_access": [" Deployer", "8.8.8.8"], "systemNodes": "3", "tags": {"a": 1}},
        network={"zones": " 2", "nat": "Per Zone"},
        **team(grants=[" S3://Data/Raw/ ", f"{IAM}:policy/X "]),
    )
    assert typed == tidy
