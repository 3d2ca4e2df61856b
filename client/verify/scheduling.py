"""The checks that simulated nodes can show too."""

from __future__ import annotations

from gpuyard.client.cluster import Object, Refused, condition, holds, path
from gpuyard.client.status import status
from gpuyard.client.team import Team
from gpuyard.client.verify import guard_cases
from gpuyard.client.verify.trial import Failed, NotApplicable, Spot, Trial
from gpuyard.infra import names
from gpuyard.infra.model import seconds

MOST_JOBS = 200


def _refusal(team: Team, body: Object) -> str:
    try:
        team.create(body, dry_run=True)
    except Refused as error:
        return str(error)
    return ""


def guards(trial: Trial) -> str:
    """A member is refused each way out of the team, and allowed its harmless twin."""
    spot = trial.spot(lambda s: s.placement.pool.unit != "slices", "no team has CPUs or whole GPUs")
    template, team = trial.job(spot, ["true"])["spec"]["template"], spot.team
    # The cases bring volumes of their own.
    template["spec"].pop("volumes", None)
    template["spec"]["containers"][0].pop("volumeMounts", None)
    cases = guard_cases.cases(template, team.notes, karpenter=trial.karpenter)
    faults = []
    trial.tell(f"trying {len(cases)} cases as {team.name}")
    for case in cases:
        if case.says not in (said := _refusal(team, case.refused)):
            faults.append(
                f"{case.name} is {f'refused for another cause ({said})' if said else 'allowed'}"
            )
        if said := _refusal(team, case.allowed):
            faults.append(f"the harmless twin of {case.name} is refused ({said})")
    others = [other.namespace for other in trial.teams if other.name != team.name]
    for space in [*others[:1], "kube-system"]:
        try:
            team.cluster.get(path("configmaps", space), limit="1")
            faults.append(f"reading {space} is allowed")
        except Refused:
            pass
    if faults:
        raise Failed(
            f"as {team.name}, {'; '.join(faults[:3])}"
            + f" ({len(faults)} in all)" * (len(faults) > 3)
        )
    return f"{len(cases)} refusals as {team.name}, each with an allowed twin"


def _used(spot: Spot) -> bool:
    """From the jobs themselves: the queue's totals lag behind them."""
    return any(job.pool == spot.pool for job in status(spot.team).jobs)


def quota(trial: Trial) -> str:
    """A team gets its guarantee, no more than its ceiling, and a refusal of what could never run.

    The pods have a scheduling gate, so Kueue admits them and no node is launched.
    """

    def suits(spot: Spot) -> bool:
        # Claiming a guarantee that is lent out would preempt its borrowers.
        lent = spot.team.allocations[spot.pool].lent and any(
            _used(other) for other in trial.spots if other.pool == spot.pool
        )
        return (
            spot.placement.pool.has_gpus and spot.ceiling < MOST_JOBS and not (lent or _used(spot))
        )

    spot = trial.spot(suits, f"no team has an idle share of fewer than {MOST_JOBS} GPUs or slices")
    team, unit, count = spot.team, spot.placement.pool.unit, spot.ceiling + 1
    gates = [{"name": f"{names.DOMAIN}/verify"}]

    gang = trial.job(spot, ["true"])
    gang["spec"] |= {"parallelism": count, "completions": count}
    if not _refusal(team, gang):
        raise Failed(f"{team.name} may submit one job of {count} {unit}, which could never run")

    trial.tell(f"submitting {count} jobs as {team.name}")
    ours = {
        trial.create(team, trial.job(spot, ["true"], schedulingGates=gates)) for _ in range(count)
    }

    def settled() -> list[Object] | None:
        found = [
            workload
            for workload in team.items("workloads")
            if ours & {owner["name"] for owner in workload["metadata"].get("ownerReferences", ())}
        ]
        said = [condition(workload, "QuotaReserved").get("message", "") for workload in found]
        full = any("insufficient" in message for message in said)
        done = full or all(holds(workload, "QuotaReserved") for workload in found)
        return found if len(found) == count and done else None

    trial.until("the queue to fill", settled)
    admitted = sum(holds(w, "QuotaReserved") for w in trial.until("a second look", settled))
    seen = (
        f"{admitted} of {count} jobs admitted for {team.name} in {spot.pool}, "
        f"with {spot.guarantee} {unit} guaranteed and at most {spot.ceiling}"
    )
    if not spot.guarantee <= admitted <= spot.ceiling:
        raise Failed(seen)
    return seen


def _needs_karpenter(trial: Trial) -> None:
    if not trial.karpenter:
        raise NotApplicable("this cluster's nodes are not gpuyard's to launch")


def scale_from_zero(trial: Trial) -> str:
    """A job gets a GPU node of its own team, and the node goes when it has ended."""
    _needs_karpenter(trial)
    spot = trial.spot(
        lambda s: s.placement.pool.has_gpus and not (trial.nodes(s) or _used(s)),
        "no team has a GPU pool that is at zero now",
    )
    pod = trial.pod(spot.team, trial.create(spot.team, trial.job(spot, ["true"])), "Succeeded")
    where = path("nodes", name=pod["spec"]["nodeName"])
    labels = trial.admin.get(where)["metadata"]["labels"]
    if (owner := labels.get(names.TEAM_LABEL)) not in (spot.team.name, names.ALL_TEAMS):
        raise Failed(f"a job of {spot.team.name} ran on a node labelled for {owner}")

    def gone() -> bool:
        if _used(spot) and any(
            other["spec"].get("nodeName") == pod["spec"]["nodeName"]
            for other in spot.team.items("pods", fields="status.phase=Running")
        ):
            raise NotApplicable(f"{spot.team.name} has begun to use the node")
        return not trial.admin.find(where)

    trial.until("the empty node to go", gone, longer=seconds(spot.placement.pool.idle_time))
    kind = labels[names.INSTANCE_TYPE_LABEL]
    return f"one {kind} came for {spot.team.name} in {spot.pool}, and went"


def slice_packing(trial: Trial) -> str:
    """Slices fill one node before another is launched."""
    _needs_karpenter(trial)
    spot = trial.spot(
        lambda s: s.placement.pool.unit == "slices" and s.ceiling > 1 and not _used(s),
        "no team has an idle share of two slices or more",
    )
    team, each = spot.team, spot.placement.pool.units(spot.placement.node)
    count = min(2 * each, spot.guarantee if spot.guarantee > 1 else spot.ceiling)
    before = {node["metadata"]["name"] for node in trial.nodes(spot)}
    time = int(trial.patience)
    started = [
        trial.create(team, trial.job(spot, ["sleep", str(time)], seconds=time))
        for _ in range(count)
    ]
    hosts = {trial.pod(team, job, "Running")["spec"]["nodeName"] for job in started}
    # A node that was launched for nothing counts too.
    hosts |= {node["metadata"]["name"] for node in trial.nodes(spot)}
    launched, enough = len(hosts - before), -(-count // each)
    seen = f"{count} slices of {spot.pool}, {each} to a node, launched {launched}"
    if launched > enough:
        raise Failed(f"{seen} where {enough} would do")
    return seen
