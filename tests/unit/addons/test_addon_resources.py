import json
from fnmatch import fnmatchcase

import pytest

from tests.support.addons import REPOSITORY, on_aws, within
from tests.support.stacks import captured

COMPONENTS = ("Schedules", "Workers", "ArgoCd", "Monitoring", "JobSet", "MetricsServer")


def values(chart, stack=None):
    return (stack or on_aws()).one("Release", chart).inputs["values"]


def test_add_ons_are_off_unless_asked_for():
    assert not [kind for kind in COMPONENTS if within(captured("dev"), kind)]
    assert all(within(on_aws(), kind) for kind in COMPONENTS)


def test_a_schedule_has_its_zone_no_overlap_and_a_deadline():
    schedule = {
        "cron": " 30 2 * * MON-FRI",
        "timeZone": "europe/berlin",
        "image": "trainer",
        "command": "echo '$(HOME) and $$'",
        "secrets": "wandb",
        "pool": "shared",
        "time": "90m",
        "priority": "Low",
    }
    stack = captured("local", {"teams.speech.schedules": {"Nightly": schedule}})
    cron_job = stack.one("CronJob", "nightly", "team-speech")
    spec = cron_job.inputs["spec"]
    [container] = spec["jobTemplate"]["spec"]["template"]["spec"]["containers"]
    assert (spec["schedule"], spec["timeZone"]) == ("30 2 * * mon-fri", "Europe/Berlin")
    assert spec["concurrencyPolicy"] == "Forbid"
    assert spec["jobTemplate"]["spec"]["activeDeadlineSeconds"] == 5400
    assert spec["jobTemplate"]["metadata"]["labels"] == {"kueue.x-k8s.io/priority-class": "low"}
    assert container["command"] == ["echo", "$$(HOME) and $$$"]
    assert container["envFrom"] == [{"secretRef": {"name": "wandb"}}]
    assert container["resources"]["limits"] == {"nvidia.com/gpu.shared": "1"}
    assert stack.one("LocalQueue", namespace="team-speech").urn in stack.outliving(cron_job)


def test_a_schedule_mounts_the_claims_that_its_team_has():
    pod = on_aws().one("CronJob", "retrain").inputs["spec"]["jobTemplate"]["spec"]["template"]
    claims = [v["persistentVolumeClaim"] for v in pod["spec"]["volumes"] if "emptyDir" not in v]
    made = on_aws().of("PersistentVolumeClaim", namespace="team-vision")
    assert {c["claimName"] for c in claims} == {c.inputs["metadata"]["name"] for c in made} != set()


def queues():
    return {r.inputs["name"]: r for r in within(on_aws(), "Workers") if r.kind == "Queue"}


def test_a_workers_messages_outlive_failures_and_the_worker():
    [queue] = [q for name, q in queues().items() if name.endswith("_vision_embed")]
    redrive = json.loads(queue.inputs["redrivePolicy"])
    assert redrive["maxReceiveCount"] == 5
    assert redrive["deadLetterTargetArn"].endswith(f":{queue.inputs['name']}_dead")
    assert queue.inputs["visibilityTimeoutSeconds"] == 20 * 60
    assert [(q.retain, q.inputs["sqsManagedSseEnabled"]) for q in queues().values()] == [
        (True, True)
    ] * 4


@pytest.mark.parametrize(("team", "most"), [("vision", 2), ("speech", 4)])
def test_each_message_starts_one_job_on_the_teams_own_queue(team, most):
    scaled = on_aws().one("ScaledJob", "embed", f"team-{team}")
    spec = scaled.inputs["spec"]
    [trigger] = spec["triggers"]
    [container] = spec["jobTargetRef"]["template"]["spec"]["containers"]
    assert trigger["metadata"]["queueURL"].endswith(f"_{team}_embed")
    assert trigger["metadata"]["queueLength"] == "1"
    assert {"name": "QUEUE_URL", "value": trigger["metadata"]["queueURL"]} in container["env"]
    assert (spec.get("minReplicaCount", 0), spec["maxReplicaCount"]) == (0, most)
    assert spec["rollout"] == {"strategy": "gradual"}
    assert on_aws().one("Release", "keda").urn in on_aws().outliving(scaled)


def test_a_team_reaches_its_own_queues_and_keda_only_counts():
    def reach(policy):
        [statement] = json.loads(policy.inputs["policy"])["Statement"]
        pattern = statement["Resource"][0].rpartition(":")[2]
        teams = {name.split("_")[1] for name in queues() if fnmatchcase(name, pattern)}
        return teams, statement["Action"]

    policies = [r for r in within(on_aws(), "Workers") if r.kind == "RolePolicy"]
    [keda] = [policy for policy in policies if "keda" in policy.inputs["role"]]
    assert reach(keda) == ({"vision", "speech"}, ["sqs:GetQueueAttributes"])
    for team in ("vision", "speech"):
        own = [reach(policy) for policy in policies if team in policy.inputs["role"]]
        assert [teams for teams, _ in own] == [{team}, {team}]
        assert all({"sqs:SendMessage", "sqs:DeleteMessage"} <= set(verbs) for _, verbs in own)


def test_gitops_is_confined_to_the_teams_repository_namespace_and_kinds():
    project, app = (on_aws().one(kind).inputs["spec"] for kind in ("AppProject", "Application"))
    assert app["source"] == {"repoURL": REPOSITORY, "targetRevision": "main", "path": "deploy"}
    assert project["sourceRepos"] == [REPOSITORY]
    assert project["destinations"] == [app["destination"]]
    assert app["destination"]["namespace"] == "team-vision"
    assert not project["clusterResourceWhitelist"]
    assert not app["syncPolicy"]["automated"]["prune"]

    rules = (
        on_aws().one("rbac.authorization.k8s.io/v1:Role", "member", "team-vision").inputs["rules"]
    )
    writable = {
        (group, resource)
        for rule in rules
        for group in rule["apiGroups"]
        for resource in rule["resources"]
        if "create" in rule["verbs"] and "/" not in resource
    }
    allowed = project["namespaceResourceWhitelist"]
    assert {(kind["group"], f"{kind['kind'].lower()}s") for kind in allowed} == writable


def test_argo_cd_writes_nothing_as_itself_and_has_no_admin():
    argo = values("argo-cd")
    assert argo["configs"]["cm"]["application.sync.impersonation.enabled"]
    assert not argo["configs"]["cm"]["admin.enabled"]
    for part in ("controller", "server"):
        role = argo[part]["clusterRoleRules"]
        assert role["enabled"]
        assert {verb for rule in role["rules"] for verb in rule["verbs"]} <= {
            "get",
            "list",
            "watch",
        }


def test_settings_reach_their_charts_and_objects():
    receivers = {"alertmanager": {"config": {"receivers": [{"name": "us"}]}}}
    stack = on_aws(
        **{
            "addons.monitoring": {"retention": "2d", "diskGib": "10", "values": receivers},
            "teams.vision.gitops.prune": True,
            "sharing": {"nodes": True},
        }
    )
    chart = values("kube-prometheus-stack", stack)
    prometheus = chart["prometheus"]["prometheusSpec"]
    assert (prometheus["retention"], prometheus["retentionSize"]) == ("172800s", "8192MiB")
    assert chart["alertmanager"] == receivers["alertmanager"]
    assert "password" not in json.dumps(chart).lower()
    assert stack.one("Application").inputs["spec"]["syncPolicy"]["automated"]["prune"]
    assert "kube_node_labels" not in json.dumps(stack.one("PrometheusRule").inputs)


def test_scrapes_look_where_the_controllers_are():
    for monitor, chart in {
        "dcgm": "gpu-operator",
        "kueue": "kueue",
        "karpenter": "karpenter",
    }.items():
        spec = on_aws().one("ServiceMonitor", monitor).inputs["spec"]
        release = on_aws().one("Release", chart)
        assert spec["namespaceSelector"]["matchNames"] == [release.inputs["namespace"]]
