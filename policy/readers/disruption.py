"""What Karpenter may do to a NodePool's nodes."""

from gpuyard.policy.resources import Resource, at


def never(pool: Resource, reason: str) -> bool:
    """Whether a budget stops disruption for this reason at all hours."""
    return any(
        str(at(budget, "nodes", "10%")) in ("0", "0%")
        and reason in (budget.get("reasons") or [reason])
        and not budget.get("schedule")
        for budget in pool.get("spec.disruption.budgets", [])
    )
