"""The EKS cluster, with what every pod needs of it."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from typing import Any

import pulumi
import pulumi_aws as aws
import pulumi_eks as eks
import pulumi_kubernetes as k8s

from gpuyard.components import objects
from gpuyard.components.aws.access import Access
from gpuyard.components.aws.deployer_address import DeployerAddress
from gpuyard.components.aws.ordering import after
from gpuyard.components.aws.site import Site
from gpuyard.components.aws.system_nodes import SystemNodes
from gpuyard.components.aws.vault import Vault
from gpuyard.infra import names
from gpuyard.infra.addresses import is_private
from gpuyard.infra.spec import aws as spec
from gpuyard.infra.versions import PINNED, Versions

CREATOR_TAG = f"{names.DOMAIN}/creator"
# By default a node holds a whole spare interface: 50 addresses on a large one, for a few pods.
CNI_ENV = {"MINIMUM_IP_TARGET": "16", "WARM_IP_TARGET": "4"}


class Cluster(pulumi.ComponentResource):
    """The control plane, access to it, system nodes, and the add-ons for network and identity.

    `members` is by Kubernetes group. Depend on the component for pods to be able to run.
    """

    name: pulumi.Output[str]
    creator: str
    """The ARN of the principal that made the cluster, which is for ever an administrator."""
    kubeconfig: pulumi.Output[str]
    provider: k8s.Provider
    security_group_id: pulumi.Output[str]

    def __init__(
        self,
        name: str,
        *,
        site: Site,
        vault: Vault,
        cluster: spec.Cluster,
        vpc_id: pulumi.Input[str],
        subnet_ids: Sequence[pulumi.Input[str]],
        members: Mapping[str, Sequence[str]] | None = None,
        versions: Versions = PINNED,
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        super().__init__("gpuyard:index:Cluster", name, None, opts)
        self._site, self._pinned = site, versions
        child = pulumi.ResourceOptions(parent=self)
        self.creator, first_subnets = self._origin()

        public = [
            DeployerAddress(name, opts=child).cidr if source == spec.DEPLOYER else source
            for source in sorted(set(cluster.api_access))
            if source == spec.DEPLOYER or not is_private(source)
        ]
        key = aws.kms.Key(
            name,
            description=f"Secrets of the cluster {site.cluster}",
            enable_key_rotation=True,
            tags=site.tags,
            opts=child,
        )
        # Left to EKS, the group would keep its logs for ever.
        group, days = f"/aws/eks/{site.cluster}/cluster", cluster.log_retention_days
        logs = vault.log_group("cluster logs", name, group, days=days, parent=self)
        control_plane = eks.Cluster(
            name,
            name=logs.apply(lambda _: site.cluster),
            version=versions.kubernetes,
            vpc_id=vpc_id,
            private_subnet_ids=first_subnets or subnet_ids,
            authentication_mode=eks.AuthenticationMode.API,
            skip_default_node_group=True,
            skip_default_security_groups=True,
            endpoint_private_access=True,
            endpoint_public_access=bool(public),
            public_access_cidrs=public or None,
            encryption_config_key_arn=key.arn,
            enabled_cluster_log_types=["api", "audit", "authenticator"],
            deletion_protection=cluster.protect,
            vpc_cni_options={
                "addon_version": self._addon_version("vpc-cni"),
                "enable_network_policy": True,
                "configuration_values": {"env": CNI_ENV},
            },
            kube_proxy_addon_options={"version": self._addon_version("kube-proxy")},
            # A tag cannot hold a comma, nor an ARN a space.
            cluster_tags={CREATOR_TAG: self.creator.replace(",", " ")},
            tags=site.tags,
            opts=pulumi.ResourceOptions(parent=self, protect=cluster.protect or None),
        )
        self.name = after(site.cluster, control_plane)
        self.kubeconfig = control_plane.kubeconfig_json
        self.security_group_id = control_plane.cluster_security_group_id

        access = Access(
            name,
            site=site,
            cluster_name=self.name,
            creator=self.creator,
            admins=cluster.admins,
            members=members,
            opts=child,
        )
        way_in = [*access.admins, *self._admit_private_ranges(name, cluster.api_access)]
        self.provider = objects.provider(
            name,
            self.kubeconfig,
            cluster=site.cluster,
            opts=pulumi.ResourceOptions(parent=self, depends_on=way_in),
        )
        nodes = SystemNodes(
            name,
            site=site,
            cluster_name=self.name,
            kubernetes=versions.kubernetes,
            subnet_ids=subnet_ids,
            node=cluster.system_node,
            count=cluster.system_nodes,
            opts=child,
        )
        # An add-on stays degraded until its pods run, so eks.Cluster's own CoreDNS would hang.
        for addon in ("coredns", "eks-node-monitoring-agent", "eks-pod-identity-agent"):
            self.addon(self, f"{name}-{addon}", addon, depends_on=[nodes])
        self.register_outputs({"name": self.name})

    def addon(
        self,
        parent: pulumi.Resource,
        name: str,
        addon: str,
        *,
        depends_on: Sequence[pulumi.Resource] = (),
        **arguments: Any,
    ) -> aws.eks.Addon:
        """Install an EKS add-on."""
        return aws.eks.Addon(
            name,
            cluster_name=self.name,
            addon_name=addon,
            addon_version=self._addon_version(addon),
            resolve_conflicts_on_create="OVERWRITE",
            resolve_conflicts_on_update="OVERWRITE",
            tags=self._site.tags,
            opts=pulumi.ResourceOptions(parent=parent, depends_on=list(depends_on)),
            **arguments,
        )

    def kubeconfig_as(self, role_arn: str, namespace: str) -> pulumi.Output[str]:
        """A kubeconfig with no secret in it, for whoever may assume a role."""
        site = self._site
        command = ["eks", "get-token", "--region", site.region, "--cluster-name", site.cluster]
        login = {
            "apiVersion": "client.authentication.k8s.io/v1beta1",
            "command": "aws",
            "args": [*command, "--role-arn", role_arn, "--output", "json"],
        }
        name = f"{site.cluster}/{namespace}"
        context = {"cluster": name, "user": name, "namespace": namespace}
        return pulumi.Output.unsecret(self.kubeconfig).apply(
            lambda text: json.dumps(
                {
                    "apiVersion": "v1",
                    "kind": "Config",
                    "clusters": [json.loads(text)["clusters"][0] | {"name": name}],
                    "users": [{"name": name, "user": {"exec": login}}],
                    "contexts": [{"name": name, "context": context}],
                    "current-context": name,
                }
            )
        )

    def _addon_version(self, addon: str) -> pulumi.Input[str]:
        """The default for the Kubernetes version. eks.Cluster would take the newest, each run."""
        if addon in self._pinned.eks_addons:
            return self._pinned.eks_addons[addon]
        return aws.eks.get_addon_version_output(
            addon_name=addon,
            kubernetes_version=self._pinned.kubernetes,
            most_recent=False,
            opts=pulumi.InvokeOptions(parent=self),
        ).version

    def _origin(self) -> tuple[str, list[str]]:
        """What EKS fixes at creation: the creator, and the control plane's zones.

        Taking today's caller for the creator would delete a colleague's entry under their feet.
        """
        opts, name = pulumi.InvokeOptions(parent=self), self._site.cluster
        if name in (aws.eks.get_clusters(opts=opts).names or []):
            found = aws.eks.get_cluster(name=name, opts=opts)
            if creator := (found.tags or {}).get(CREATOR_TAG):
                return creator.replace(" ", ","), sorted(found.vpc_config["subnet_ids"])
        caller = aws.get_caller_identity(opts=opts).arn
        return aws.iam.get_session_context(arn=caller, opts=opts).issuer_arn, []

    def _admit_private_ranges(self, name: str, sources: Sequence[str]) -> list[pulumi.Resource]:
        return [
            aws.vpc.SecurityGroupIngressRule(
                f"{name}-{source}",
                description="The Kubernetes API",
                security_group_id=self.security_group_id,
                cidr_ipv4=source,
                ip_protocol="tcp",
                from_port=443,
                to_port=443,
                tags=self._site.tags,
                opts=pulumi.ResourceOptions(parent=self),
            )
            for source in sorted(set(sources))
            if source != spec.DEPLOYER and is_private(source)
        ]
