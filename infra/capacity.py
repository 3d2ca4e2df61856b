"""How a pool is divided. Karpenter's limits, Kueue's quotas and admission all derive from this.

Every figure is in the pool's own unit: GPUs, slices or vCPUs.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Self

from gpuyard.infra import names
from gpuyard.infra.model import Model
from gpuyard.infra.spec.pool import Pool

# What a container requests when it says nothing.
DEFAULT_MILLICPUS = 250
DEFAULT_MIB = 512


@dataclass(frozen=True)
class Share:
    """One team's part of one pool. It depends on no other team."""

    guarantee: int = 0
    reserved: int = 0
    """The limit of its own NodePool: the guarantee in whole nodes, unless nodes are pooled."""
    borrow_limit: int | None = None

    def annotations(self, pool: str) -> dict[str, str]:
        """The share, as the team's namespace publishes it."""
        values = {
            names.QUOTA_PREFIX: self.guarantee,
            names.RESERVED_PREFIX: self.reserved,
            names.BORROW_LIMIT_PREFIX: self.borrow_limit,
        }
        return {prefix + pool: str(n) for prefix, n in values.items() if n is not None}

    @classmethod
    def published(cls, annotations: Mapping[str, str]) -> dict[str, Self]:
        """A team's shares by pool, read back from its namespace."""
        pools = [k.partition("/")[2] for k in annotations if k.startswith(names.QUOTA_PREFIX)]
        limits = {p: annotations.get(names.BORROW_LIMIT_PREFIX + p) for p in pools}
        return {
            pool: cls(
                int(annotations[names.QUOTA_PREFIX + pool]),
                int(annotations[names.RESERVED_PREFIX + pool]),
                None if limit is None else int(limit),
            )
            for pool, limit in limits.items()
        }


class Allocation(Model):
    """A pool, and what is left of it after every guarantee."""

    pool: Pool
    spare: int
    """What belongs to no team, as far as nodes can deliver it. The cohort's own quota."""
    unreserved: int
    """The limit of the NodePool that every team launches from. With theirs, the pool's maximum."""
    lent: bool = False
    """Whether idle guarantees can be borrowed too."""

    def ceiling(self, share: Share) -> int:
        """The most that a team can hold at once."""
        most = self.pool.usable(self.unreserved) if self.lent else share.guarantee + self.spare
        if share.borrow_limit is None:
            return most
        return min(most, share.guarantee + share.borrow_limit)


def whole_nodes(pool: Pool, units: int) -> int:
    """Round up to nodes of the pool's largest type."""
    return -(-units // pool.largest_node) * pool.largest_node


def allocate(pool: Pool, shares: Iterable[Share], *, lent: bool = False) -> Allocation:
    """Divide a pool. The spare is negative where the guarantees do not fit."""
    shares = list(shares)
    unreserved = pool.maximum - sum(share.reserved for share in shares)
    pooled = sum(share.guarantee for share in shares if not share.reserved)
    spare = pool.usable(unreserved) - pooled
    return Allocation(pool=pool, spare=spare, unreserved=unreserved, lent=lent)


def cheapest_first(pools: Mapping[str, Pool]) -> list[str]:
    """The order in which Kueue tries pools: by what the smallest job costs there."""
    prices = {name: p.instance_types[0].price / p.units_per_gpu for name, p in pools.items()}
    return sorted(pools, key=lambda name: (prices[name], name))
