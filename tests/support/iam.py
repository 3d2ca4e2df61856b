"""A small IAM evaluator, for requests within one account. It raises on what it does not know.

account = Account(captured("prod"))
account.allows(role_arn, "s3:GetObject", "arn:aws:s3:::bucket/key")
account.may_assume(caller_arn, role_arn)
"""

import json
import re
from collections import defaultdict

# By resource type, the input that holds a document.
DOCUMENTS = {
    "aws:iam/role:Role": "assumeRolePolicy",
    "aws:iam/rolePolicy:RolePolicy": "policy",
    "aws:iam/policy:Policy": "policy",
    "aws:s3/bucketPolicy:BucketPolicy": "policy",
    "aws:sqs/queuePolicy:QueuePolicy": "policy",
    "aws:efs/fileSystemPolicy:FileSystemPolicy": "policy",
}


def listed(value):
    return value if isinstance(value, list) else [value]


def statements(resource):
    key = DOCUMENTS.get(resource.type)
    return json.loads(resource.inputs[key])["Statement"] if key else []


def like(pattern, text):
    expression = re.escape(pattern).replace(r"\*", ".*").replace(r"\?", ".")
    return bool(re.fullmatch(expression, text))


def holds(operator, wanted, value):
    if operator == "Null":
        return (value is None) == (wanted == ["true"])
    if operator.startswith("ForAllValues:"):
        return all(holds(operator.partition(":")[2], wanted, item) for item in value or [])
    if operator.endswith("IfExists"):
        return value is None or holds(operator.removesuffix("IfExists"), wanted, value)
    if operator == "StringNotEquals":
        return value not in wanted
    if operator in ("StringEquals", "Bool"):
        return value in wanted
    if operator in ("StringLike", "ArnLike", "ArnEquals"):
        return value is not None and any(like(pattern, value) for pattern in wanted)
    raise NotImplementedError(operator)


def names_caller(principal, caller):
    """A role stands for all of its sessions."""
    if principal == "*":
        return True
    named = [name for names in principal.values() for name in listed(names)]
    session = re.fullmatch(r"arn:[\w-]+:sts::(\d+):assumed-role/([^/]+)/.+", caller)
    role = session and rf"arn:[\w-]+:iam::{session[1]}:role/(.*/)?{re.escape(session[2])}"
    return any(name in (caller, "*") or (role and re.fullmatch(role, name)) for name in named)


def decide(policy, caller, action, resource, context):
    """Whether some statement allows the request, and none denies it."""
    effects = set()
    for statement in policy:
        assert set(statement) <= {"Sid", "Effect", "Action", "Resource", "Principal", "Condition"}
        if (
            any(like(pattern.lower(), action.lower()) for pattern in listed(statement["Action"]))
            and any(like(pattern, resource) for pattern in listed(statement.get("Resource", "*")))
            and names_caller(statement.get("Principal", "*"), caller)
            and all(
                holds(operator, listed(wanted), context.get(key))
                for operator, tests in statement.get("Condition", {}).items()
                for key, wanted in tests.items()
            )
        ):
            effects.add(statement["Effect"])
    return effects == {"Allow"}


class Account:
    """The roles and resource policies of a captured stack. `managed` is statements, by ARN."""

    def __init__(self, stack, managed=None):
        self.roles = {role.inputs["name"]: role for role in stack.of("iam/role:Role")}
        self.identity, self.on_resources = defaultdict(list), []
        for resource in stack:
            if resource.kind == "RolePolicy":
                self.identity[resource.inputs["role"]] += statements(resource)
            elif resource.kind == "RolePolicyAttachment":
                attached = (managed or {}).get(resource.inputs["policyArn"], [])
                self.identity[resource.inputs["role"]] += attached
            elif not resource.type.startswith("aws:iam/"):
                self.on_resources += statements(resource)

    def allows(self, caller, action, resource, *, tags=None, context=None):
        """`caller` is a role's ARN or a service. `tags` are the resource's."""
        name = caller.rpartition("/")[2]
        own = self.roles[name].inputs.get("tags", {}) if name in self.roles else {}
        context = {
            "aws:SecureTransport": "true",
            **{f"aws:PrincipalTag/{key}": value for key, value in own.items()},
            **{f"aws:ResourceTag/{key}": value for key, value in (tags or {}).items()},
            **(context or {}),
        }
        return decide(self.identity[name] + self.on_resources, caller, action, resource, context)

    def may_assume(self, caller, role, *, action="sts:AssumeRole", context=None):
        trust = statements(self.roles[role.rpartition("/")[2]])
        return decide(trust, caller, action, role, context or {})
