"""A platform in figures: what `gpuyard plan` reports of a spec."""

from __future__ import annotations

from dataclasses import dataclass

from gpuyard.infra import cost
from gpuyard.infra.catalogue import PRICES_DATE, PRICES_REGION
from gpuyard.infra.cost import Quota
from gpuyard.infra.jobs import fair_part
from gpuyard.infra.spec.platform import Platform
from gpuyard.infra.spec.pool import Pool


@dataclass(frozen=True)
class Fit:
    """What can go with each GPU or slice of one instance type, if all are to be used."""

    instance_type: str
    units: int
    cpus: float
    memory_gib: float
    hourly: float


@dataclass(frozen=True)
class PoolRow:
    name: str
    unit: str
    maximum: int
    guaranteed: int
    spare: int
    capacity: list[str]
    worst_hourly: float
    fits: list[Fit]


@dataclass(frozen=True)
class ShareRow:
    team: str
    pool: str
    unit: str
    guarantee: int
    ceiling: int


@dataclass(frozen=True)
class Cost:
    """Dollars. Idle is zero where the cluster is not this stack's."""

    idle_hourly: float
    idle_monthly: float
    worst_hourly: float
    worst_monthly: float
    idle_parts: dict[str, float]
    prices_region: str = PRICES_REGION
    prices_date: str = PRICES_DATE


@dataclass(frozen=True)
class Summary:
    pools: list[PoolRow]
    teams: list[ShareRow]
    cost: Cost
    vcpu_quotas: list[Quota]


def summarise(platform: Platform, *, on_aws: bool) -> Summary:
    allocations = platform.allocations
    teams = [
        ShareRow(name, key, allocations[key].pool.unit, s.guarantee, allocations[key].ceiling(s))
        for name, team in sorted(platform.teams.items())
        for key, s in sorted(platform.shares(team).items())
    ]
    pools = [
        PoolRow(
            name=name,
            unit=pool.unit,
            maximum=pool.maximum,
            guaranteed=sum(row.guarantee for row in teams if row.pool == name),
            spare=allocations[name].spare,
            capacity=list(pool.capacity),
            worst_hourly=round(cost.at_maximum(pool), 4),
            fits=_fits(pool),
        )
        for name, pool in sorted(platform.pools.items())
    ]
    parts = cost.idle(platform) if on_aws else {}
    idle = sum(parts.values())
    worst = idle + sum(map(cost.at_maximum, platform.pools.values()))
    bill = Cost(
        idle_hourly=round(idle, 4),
        idle_monthly=round(idle * cost.HOURS_A_MONTH, 2),
        worst_hourly=round(worst, 4),
        worst_monthly=round(worst * cost.HOURS_A_MONTH, 2),
        idle_parts={what: round(dollars, 4) for what, dollars in parts.items()},
    )
    return Summary(pools, teams, bill, cost.vcpu_quotas(platform) if on_aws else [])


def _fits(pool: Pool) -> list[Fit]:
    """Rounded down, so that a request for what is shown does fit."""
    fits = []
    for node in pool.instance_types if pool.has_gpus else ():
        millicpus, mib = fair_part(pool, [node])
        units, gib = pool.units(node), mib * 10 // 1024 / 10
        fits.append(Fit(node.name, units, millicpus // 100 / 10, gib, round(node.price / units, 4)))
    return fits
