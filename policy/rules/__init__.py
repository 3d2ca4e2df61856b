"""Every rule of the pack, by subject."""

from gpuyard.policy.rule import Faults, Rule
from gpuyard.policy.rules import addons, agreement, aws, cost, iam, rbac, tenancy, training


def rules_decided(rule: Rule, reason: str, names: list[str]) -> Faults:
    """Every rule could see what it needs. Names each one that met an unknown value."""
    more = f" and {len(names) - 3} more" if len(names) > 3 else ""
    mend = (
        "preview again after the update, or use a plain value"
        if rule.across
        else "it is checked again before the resource is created"
    )
    later = f"; {mend}" if reason.endswith("until the update") else ""
    yield f"{rule.name} could not judge {', '.join(names[:3])}{more}: {reason}{later}"


UNDECIDED = Rule(rules_decided, kinds=(), options={}, across=True, level="advisory")

SUBJECTS = {
    subject: [it for module in modules for it in vars(module).values() if isinstance(it, Rule)]
    for subject, modules in {
        "Cost": [cost],
        "Training": [training],
        "Agreement": [agreement],
        "Tenancy": [tenancy, rbac],
        "AWS": [aws, iam],
        "Add-ons": [addons],
    }.items()
} | {"Unknown values": [UNDECIDED]}
RULES = [rule for rules in SUBJECTS.values() for rule in rules]
