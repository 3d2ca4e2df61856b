"""The VPC."""

from __future__ import annotations

from collections.abc import Mapping
from ipaddress import IPv4Network

import pulumi
import pulumi_aws as aws

from gpuyard.components.aws import iam
from gpuyard.components.aws.site import Site
from gpuyard.components.aws.vault import Vault
from gpuyard.infra.model import SpecError, suggest
from gpuyard.infra.spec import aws as spec

# EKS refuses a cluster with a subnet in one of these.
ZONES_WITHOUT_EKS = ["cac1-az3", "use1-az3", "usw1-az2"]
ANYWHERE = "0.0.0.0/0"


class Network(pulumi.ComponentResource):
    """A private subnet in each zone, NAT, an S3 endpoint and flow logs; or an existing VPC.

    `needed_zones` must be among its zones, and is keyed by who needs each, for the error.
    Depend on the component, and not only on its IDs, for its routes to outlive your nodes.
    """

    vpc_id: pulumi.Input[str]
    subnets: dict[str, list[pulumi.Input[str]]]
    """The private subnets' IDs, by zone."""
    ranges: list[str]
    """Every range of the VPC."""

    def __init__(
        self,
        name: str,
        *,
        site: Site,
        vault: Vault,
        network: spec.Network,
        log_days: int = 90,
        needed_zones: Mapping[str, str] | None = None,
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        super().__init__("gpuyard:index:Network", name, None, opts)
        self.subnets = {}
        if network.vpc_id:
            self._look_up(network.vpc_id, network.subnet_ids)
        zones = list(self.subnets) or self._zones(network)
        if absent := {path: z for path, z in (needed_zones or {}).items() if z not in zones}:
            key = "subnetIds" if network.vpc_id else "zones"
            raise SpecError(
                f"{path}: the network has no subnet in {zone}; "
                f"choose from {', '.join(zones)}, or add it to network.{key}"
                for path, zone in absent.items()
            )
        if not network.vpc_id:
            self._create(name, site, network, zones)
            self._log_flows(name, site, vault, log_days)
        self.register_outputs({"vpc_id": self.vpc_id, "subnet_ids": self.subnet_ids()})

    def subnet_ids(self, zone: str | None = None) -> list[pulumi.Input[str]]:
        """The private subnets of one zone, or of all."""
        return [id_ for z, ids in self.subnets.items() if zone in (None, z) for id_ in ids]

    def _look_up(self, vpc_id: str, subnet_ids: list[str]) -> None:
        opts = pulumi.InvokeOptions(parent=self)
        blocks = aws.ec2.get_vpc(id=vpc_id, opts=opts).cidr_block_associations
        self.vpc_id, self.ranges = vpc_id, [block["cidr_block"] for block in blocks]
        for subnet_id in sorted(set(subnet_ids)):
            subnet = aws.ec2.get_subnet(id=subnet_id, vpc_id=vpc_id, opts=opts)
            self.subnets.setdefault(subnet.availability_zone, []).append(subnet_id)

    def _zones(self, network: spec.Network) -> list[str]:
        usable = aws.get_availability_zones(
            exclude_zone_ids=ZONES_WITHOUT_EKS,
            filters=[{"name": "opt-in-status", "values": ["opt-in-not-required"]}],
            opts=pulumi.InvokeOptions(parent=self),
        ).names
        if isinstance(network.zones, int):
            return sorted(usable)[: network.zones]
        if unknown := [zone for zone in network.zones if zone not in usable]:
            raise SpecError(
                f"network.zones: EKS has no {zone} here; {suggest(zone, usable)}"
                for zone in unknown
            )
        return network.zones

    def _create(self, name: str, site: Site, network: spec.Network, zones: list[str]) -> None:
        child = pulumi.ResourceOptions(parent=self)
        vpc = aws.ec2.Vpc(
            name,
            cidr_block=network.cidr,
            enable_dns_hostnames=True,
            tags=site.named_tags(),
            opts=child,
        )
        self.vpc_id, self.ranges = vpc.id, [network.cidr]
        gateway = aws.ec2.InternetGateway(name, vpc_id=vpc.id, tags=site.named_tags(), opts=child)

        def table(key: str, **target: pulumi.Output[str]) -> aws.ec2.RouteTable:
            # A route of its own, unlike an inline one, leaves routes that others add alone.
            created = aws.ec2.RouteTable(
                f"{name}-{key}", vpc_id=vpc.id, tags=site.named_tags(key), opts=child
            )
            aws.ec2.Route(
                f"{name}-{key}",
                route_table_id=created.id,
                destination_cidr_block=ANYWHERE,
                gateway_id=target.get("gateway"),
                nat_gateway_id=target.get("nat"),
                opts=child,
            )
            return created

        def subnet(kind: str, zone: str, routes: aws.ec2.RouteTable) -> pulumi.Output[str]:
            created = aws.ec2.Subnet(
                f"{name}-{kind}-{zone}",
                vpc_id=vpc.id,
                availability_zone=zone,
                cidr_block=subnet_ranges(network.cidr, zone)[kind],
                tags=site.named_tags(kind, zone),
                opts=child,
            )
            routed = aws.ec2.RouteTableAssociation(
                f"{name}-{kind}-{zone}", subnet_id=created.id, route_table_id=routes.id, opts=child
            )
            # A subnet is of no use, to NAT or to nodes, before it has its routes.
            return routed.urn.apply(lambda _: created.id)

        public, nats, tables = table("public", gateway=gateway.id), {}, []
        for zone in zones[: network.nat_gateways]:
            tags = site.named_tags(zone)
            address = aws.ec2.Eip(f"{name}-{zone}", domain="vpc", tags=tags, opts=child)
            nats[zone] = aws.ec2.NatGateway(
                f"{name}-{zone}",
                allocation_id=address.allocation_id,
                subnet_id=subnet("public", zone, public),
                tags=tags,
                opts=pulumi.ResourceOptions(parent=self, depends_on=[gateway]),
            )
        for zone in zones:
            tables.append(table(zone, nat=nats.get(zone, nats[zones[0]]).id))
            self.subnets[zone] = [subnet("private", zone, tables[-1])]
        # Datasets and image layers would otherwise pay NAT's price for each gigabyte.
        aws.ec2.VpcEndpoint(
            f"{name}-s3",
            vpc_id=vpc.id,
            service_name=f"com.amazonaws.{site.region}.s3",
            vpc_endpoint_type="Gateway",
            route_table_ids=[routes.id for routes in tables],
            tags=site.named_tags("s3"),
            opts=child,
        )

    def _log_flows(self, name: str, site: Site, vault: Vault, days: int) -> None:
        group = f"/gpuyard/{site.cluster}/vpc-flows"
        arn = site.arn("logs", f"log-group:{group}")
        created = vault.log_group("network logs", name, group, days=days, parent=self)
        writer = iam.role(
            self,
            name,
            site,
            "flow-logs",
            trust=iam.trust_service(
                "vpc-flow-logs.amazonaws.com", StringEquals={"aws:SourceAccount": site.account}
            ),
            statements=[
                iam.allow(
                    "logs:CreateLogStream logs:DescribeLogStreams logs:PutLogEvents", f"{arn}:*"
                ),
                iam.allow("logs:DescribeLogGroups", "*"),
            ],
        )
        aws.ec2.FlowLog(
            name,
            vpc_id=self.vpc_id,
            traffic_type="ALL",
            log_destination=created.apply(lambda _: arn),
            iam_role_arn=writer.arn,
            tags=site.named_tags(),
            opts=pulumi.ResourceOptions(parent=self),
        )


def subnet_ranges(cidr: str, zone: str) -> dict[str, str]:
    """By the zone's letter, so that adding a zone moves no subnet. The last eighth is for NAT."""
    *private, rest = IPv4Network(cidr).subnets(prefixlen_diff=3)
    public = list(rest.subnets(prefixlen_diff=3))
    nth = ord(zone[-1]) - ord("a")
    return {"private": str(private[nth]), "public": str(public[nth])}
