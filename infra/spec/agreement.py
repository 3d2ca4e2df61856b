"""Checks across the parts of a stack file."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from itertools import combinations

from gpuyard.infra.model import suggest
from gpuyard.infra.spec import aws_checks, task_fit
from gpuyard.infra.spec.platform import Platform
from gpuyard.infra.spec.team import Team

# Kueue's limits on one queue: 64 flavors, of which GPU_HOST_FLAVOR is one, and 16 resource groups.
MAX_POOLS_PER_TEAM = 63
MAX_KINDS_OF_GPU = 15


def problems(platform: Platform, pools: Collection[str]) -> Iterator[str]:
    """`pools` also names those that could not be read, so that no one error is reported twice."""
    for name, team in platform.teams.items():
        yield from team_problems(platform, name, team, pools)
    yield from _guarantees_fit(platform)
    yield from task_fit.problems(platform, pools)
    yield from _lending_frees_room(platform)
    if not platform.existing:
        yield from aws_checks.problems(platform)
    yield from _pools_suit_the_target(platform)
    if len({p.resource for p in platform.pools.values() if p.has_gpus}) > MAX_KINDS_OF_GPU:
        yield f"pools: Kueue counts at most {MAX_KINDS_OF_GPU} kinds of GPU; use fewer MIG profiles"


def team_problems(
    platform: Platform, name: str, team: Team, pools: Collection[str]
) -> Iterator[str]:
    limits = {} if isinstance(team.borrow_limit, int) else team.borrow_limit
    for key, values in (("quota", team.quota), ("borrowLimit", limits)):
        for pool in values:
            if pool not in pools:
                yield f"teams.{name}.{key}.{pool}: no such pool; {suggest(pool, pools)}"
    for pool in sorted(limits.keys() & platform.pools.keys()):
        if not platform.pools[pool].has_gpus:
            yield f"teams.{name}.borrowLimit.{pool}: a CPU pool is capped by quota; move it there"
        elif pool not in team.quota:
            yield (
                f"teams.{name}.borrowLimit.{pool}: the pool is closed to this team; "
                f"add {pool}: 0 to its quota"
            )
    if len(platform.shares(team)) > MAX_POOLS_PER_TEAM:
        yield f"teams.{name}.quota: a team can use {MAX_POOLS_PER_TEAM} pools at most; remove one"


def _guarantees_fit(platform: Platform) -> Iterator[str]:
    for name, allocation in platform.allocations.items():
        if allocation.spare >= 0:
            continue
        pool = allocation.pool
        shares = {
            team: share
            for team, spec in platform.teams.items()
            if (share := platform.shares(spec).get(name)) and share.guarantee
        }
        total = sum(share.reserved or share.guarantee for share in shares.values())
        parts = [f"{team} {share.reserved or share.guarantee}" for team, share in shares.items()]
        rounded = any(share.reserved > share.guarantee for share in shares.values())
        yield (
            f"pools.{name}.maxGpus: guarantees need {total} {pool.unit}"
            + (f" once rounded to whole nodes of {pool.largest_node}" if rounded else "")
            + f" ({', '.join(parts[:8])}{', ...' * (len(parts) > 8)}), "
            f"but the pool holds {pool.usable(pool.maximum)}; raise maxGpus to "
            f"{pool.usable(total + pool.smallest_node - 1) // pool.units_per_gpu}, or lower a quota"
        )


def _lending_frees_room(platform: Platform) -> Iterator[str]:
    if not platform.sharing.idle_quota or platform.sharing.nodes:
        return
    for name, pool in platform.pools.items():
        # On an existing cluster only slices keep other teams off a node.
        keeps_others_off = pool.time_slices or pool.mps if platform.existing else pool.has_gpus
        if keeps_others_off and pool.largest_node > 1:
            yield (
                f"sharing.idleQuota: a node of pools.{name} holds {pool.largest_node} {pool.unit} "
                "for one team, so preempting a borrower's job may free no node for the owner; "
                "also set sharing.nodes, or use whole GPUs on single-GPU types"
            )


def _pools_suit_the_target(platform: Platform) -> Iterator[str]:
    labelled = {name: pool.node_labels for name, pool in platform.pools.items() if pool.node_labels}
    for name in platform.pools:
        if platform.existing and name not in labelled:
            yield f"pools.{name}.nodeLabels: missing; give the labels that this pool's nodes carry"
        if name in labelled and not platform.existing:
            yield f"pools.{name}.nodeLabels: only pools of an existing cluster have them; remove it"
    for (one, labels), (other, others) in combinations(labelled.items(), 2):
        if labels.items() <= others.items() or others.items() <= labels.items():
            yield f"pools.{other}.nodeLabels: overlaps pools.{one}; give each a label of its own"
