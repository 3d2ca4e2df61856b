"""Karpenter: its rights, its nodes' identity, its interruption queue and its charts."""

from __future__ import annotations

import json

import pulumi
import pulumi_aws as aws

from gpuyard.components.aws import iam
from gpuyard.components.aws.ordering import after
from gpuyard.components.aws.site import Site
from gpuyard.components.objects import Manifest, release
from gpuyard.infra.versions import PINNED, Versions

NAMESPACE = "kube-system"
SERVICE_ACCOUNT = "karpenter"
CHARTS = "oci://public.ecr.aws/karpenter"
FEATURE_GATES = {"nodeOverlay": True, "nodeRepair": True, "reservedCapacity": True}
INTERRUPTIONS = {
    "source": ["aws.ec2", "aws.health"],
    "detail-type": [
        "AWS Health Event",
        "EC2 Capacity Reservation Instance Interruption Warning",
        "EC2 Instance Rebalance Recommendation",
        "EC2 Instance State-change Notification",
        "EC2 Spot Instance Interruption Warning",
    ],
}


class Karpenter(pulumi.ComponentResource):
    """The cluster needs the Pod Identity agent, DNS, and nodes that are not Karpenter's.

    Only the controller can end its instances, so make it depend on the cluster and the network,
    and each node class on it.
    """

    node_role: iam.Role
    instance_profile: pulumi.Output[str]

    def __init__(
        self,
        name: str,
        *,
        site: Site,
        cluster_name: pulumi.Input[str],
        replicas: int = 1,
        versions: Versions = PINNED,
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        super().__init__("gpuyard:index:Karpenter", name, None, opts)
        child = pulumi.ResourceOptions(parent=self)

        self.node_role = iam.node_role(self, f"{name}-node", site, "node")
        # With a profile of ours, the controller needs no right to change IAM.
        profile = aws.iam.InstanceProfile(
            name, name=site.name("node"), role=self.node_role.name, tags=site.tags, opts=child
        )
        entry = aws.eks.AccessEntry(
            name,
            cluster_name=cluster_name,
            principal_arn=self.node_role.arn,
            type="EC2_LINUX",
            tags=site.tags,
            opts=child,
        )
        self.instance_profile = after(site.name("node"), profile, entry)

        queue = site.name("interruptions")
        _, association = iam.pod_role(
            self,
            name,
            site,
            "karpenter",
            cluster_name=cluster_name,
            namespace=NAMESPACE,
            service_account=SERVICE_ACCOUNT,
            statements=[*launching(site, self.node_role.plain_arn), *looking(site, queue)],
        )
        # Helm never upgrades the CRDs that the controller's chart holds.
        crds = release(
            self,
            f"{name}-crd",
            chart=f"{CHARTS}/karpenter-crd",
            version=versions.karpenter,
            namespace=NAMESPACE,
            values={},
        )
        release(
            self,
            name,
            chart=f"{CHARTS}/karpenter",
            version=versions.karpenter,
            namespace=NAMESPACE,
            values=chart_values(site.cluster, queue, replicas),
            skip_crds=True,
            depends_on=[crds, association, profile, entry, self._queue(name, site, queue)],
        )
        self.register_outputs({"instance_profile": self.instance_profile})

    def _queue(self, name: str, site: Site, called: str) -> pulumi.Resource:
        child, arn = pulumi.ResourceOptions(parent=self), site.arn("sqs", called)
        queue = aws.sqs.Queue(
            name,
            name=called,
            message_retention_seconds=300,
            sqs_managed_sse_enabled=True,
            tags=site.tags,
            opts=child,
        )
        rule = aws.cloudwatch.EventRule(
            name, name=called, event_pattern=json.dumps(INTERRUPTIONS), tags=site.tags, opts=child
        )
        # A forged message would make Karpenter end a node.
        from_rule = iam.allow(
            "sqs:SendMessage",
            arn,
            ArnEquals={"aws:SourceArn": site.arn("events", f"rule/{called}")},
        ) | {"Principal": {"Service": "events.amazonaws.com"}}
        policy = aws.sqs.QueuePolicy(
            name,
            queue_url=queue.url,
            policy=iam.document([from_rule, iam.deny_plain_text("sqs:*", arn)]),
            opts=child,
        )
        return aws.cloudwatch.EventTarget(
            name, rule=rule.name, target_id="queue", arn=after(arn, policy), opts=child
        )


def chart_values(cluster: str, queue: str, replicas: int) -> Manifest:
    resources = {"requests": {"cpu": "500m", "memory": "1Gi"}, "limits": {"memory": "3Gi"}}
    return {
        "replicas": replicas,
        "serviceAccount": {"name": SERVICE_ACCOUNT},
        "controller": {"resources": resources},
        "settings": {
            "clusterName": cluster,
            "interruptionQueue": queue,
            "featureGates": FEATURE_GATES,
        },
    }


def launching(site: Site, node_role: str) -> list[iam.Statement]:
    """It may launch only what carries this cluster's tags, and change or end only that."""

    def ec2(kinds: str, account: str = "*") -> list[str]:
        return [site.arn("ec2", f"{kind}/*", account=account) for kind in kinds.split()]

    def tagged(how: str, **more: object) -> dict[str, dict[str, object]]:
        return {
            "StringEquals": {f"aws:{how}/kubernetes.io/cluster/{site.cluster}": "owned", **more},
            "StringLike": {f"aws:{how}/karpenter.sh/nodepool": "*"},
        }

    launch = "ec2:RunInstances ec2:CreateFleet"
    made = ec2("fleet instance launch-template network-interface spot-instances-request volume")
    named = {"aws:RequestTag/eks:eks-cluster-name": site.cluster}
    creating = {"ec2:CreateAction": ["CreateFleet", "CreateLaunchTemplate", "RunInstances"]}
    later_tags = {"aws:TagKeys": ["Name", "eks:eks-cluster-name", "karpenter.sh/nodeclaim"]}
    spot = "spot.amazonaws.com"
    return [
        iam.allow(
            launch,
            *ec2("image snapshot", account=""),
            *ec2("capacity-reservation placement-group security-group subnet"),
        ),
        iam.allow(launch, *ec2("launch-template"), **tagged("ResourceTag")),
        iam.allow(f"{launch} ec2:CreateLaunchTemplate", *made, **tagged("RequestTag", **named)),
        iam.allow("ec2:CreateTags", *made, **tagged("RequestTag", **named, **creating)),
        iam.allow(
            "ec2:CreateTags",
            *ec2("instance"),
            **tagged("ResourceTag"),
            StringEqualsIfExists=named,
            **{"ForAllValues:StringEquals": later_tags},
        ),
        iam.allow(
            "ec2:TerminateInstances ec2:DeleteLaunchTemplate",
            *ec2("instance launch-template"),
            **tagged("ResourceTag"),
        ),
        iam.allow(
            "iam:PassRole",
            node_role,
            StringEquals={"iam:PassedToService": f"ec2.{site.dns_suffix}"},
        ),
        # An account has one such role, and making it twice fails. With this right, EC2 makes it
        # at the first spot launch if it is missing, and no stack owns it.
        iam.allow(
            "iam:CreateServiceLinkedRole",
            site.arn("iam", f"role/aws-service-role/{spot}/AWSServiceRoleForEC2Spot"),
            StringEquals={"iam:AWSServiceName": spot},
        ),
    ]


def looking(site: Site, queue: str) -> list[iam.Statement]:
    described = """CapacityReservations Images InstanceStatus InstanceTypeOfferings InstanceTypes
        Instances LaunchTemplates PlacementGroups SecurityGroups SpotPriceHistory Subnets"""
    return [
        iam.allow(
            " ".join(f"ec2:Describe{what}" for what in described.split()),
            "*",
            StringEquals={"aws:RequestedRegion": site.region},
        ),
        iam.allow("ssm:GetParameter", site.arn("ssm", "parameter/aws/service/*", account="")),
        iam.allow("pricing:GetProducts iam:ListInstanceProfiles", "*"),
        # A node class's finalizer looks for profiles that the controller might have made.
        iam.allow("iam:GetInstanceProfile", site.arn("iam", "instance-profile/*")),
        iam.allow("eks:DescribeCluster", site.cluster_arn),
        iam.allow("sqs:DeleteMessage sqs:GetQueueUrl sqs:ReceiveMessage", site.arn("sqs", queue)),
    ]
