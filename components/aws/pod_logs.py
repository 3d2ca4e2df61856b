"""Ships each team's pod logs to its log group, since a node's own go with it."""

from __future__ import annotations

import pulumi

from gpuyard.components.aws import iam
from gpuyard.components.aws.site import Site, digest
from gpuyard.components.objects import Manifest, create, manifest
from gpuyard.infra import names
from gpuyard.infra.versions import PINNED, Versions

NAME, NAMESPACE = "pod-logs", "kube-system"
# The kubelet names these files. Nothing that a pod prints or is annotated with picks the group.
LOG_FILE = r"^/var/log/pods/(?<namespace>[^_/]+)_(?<pod>[^_/]+)_[^/]+/(?<container>[^/]+)/[^/]+$"


def log_group(site: Site, namespace: str) -> str:
    return f"/gpuyard/{site.cluster}/{namespace}"


class PodLogs(pulumi.ComponentResource):
    """Fluent Bit on every pool node. A stream is named `<pod>.<container>`, and holds plain lines.

    AWS's chart for it would give every team's node `nodes/proxy`. This needs no Kubernetes rights.
    """

    def __init__(
        self,
        name: str,
        *,
        site: Site,
        cluster_name: pulumi.Input[str],
        versions: Versions = PINNED,
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        super().__init__("gpuyard:index:PodLogs", name, None, opts)
        groups = site.arn("logs", f"log-group:{log_group(site, names.NAMESPACE_PREFIX)}*")
        _, association = iam.pod_role(
            self,
            name,
            site,
            NAME,
            cluster_name=cluster_name,
            namespace=NAMESPACE,
            service_account=NAME,
            statements=[iam.allow("logs:CreateLogStream logs:PutLogEvents", groups)],
        )
        files = configuration(site)
        needs = [
            create(self, name, manifest("v1", "ServiceAccount", NAME, NAMESPACE)),
            create(self, name, manifest("v1", "ConfigMap", NAME, NAMESPACE, data=files)),
        ]
        body = daemon_set(versions.fluent_bit_image, digest(str(files), 16))
        create(self, name, body, depends_on=[association, *needs])
        self.register_outputs({})


def configuration(site: Site) -> dict[str, str]:
    def section(kind: str, **keys: object) -> str:
        return f"[{kind}]\n" + "".join(f"    {key} {value}\n" for key, value in keys.items())

    main = [
        section("SERVICE", flush=2, grace=20, parsers_file="/config/parsers.conf"),
        section(
            "INPUT",
            name="tail",
            # A tag for each file, so that a batch that fails holds no other pod's lines.
            tag="pods.*",
            path=f"/var/log/pods/{names.NAMESPACE_PREFIX}*/*/*.log",
            path_key="file",
            # A short job can be over before its file is noticed.
            read_from_head="on",
            refresh_interval=2,
            db="/state/tail.db",
            mem_buf_limit="32MB",
            buffer_max_size="256k",
            skip_long_lines="on",
            **{"multiline.parser": "cri"},
        ),
        section(
            "FILTER", name="parser", match="*", key_name="file", parser="file", reserve_data="on"
        ),
        section(
            "OUTPUT",
            name="cloudwatch_logs",
            match="*",
            region=site.region,
            log_group_template=log_group(site, "$namespace"),
            log_stream_template="$pod.$container",
            # Required, though used only where a template fails.
            log_group_name=log_group(site, "unmatched"),
            log_stream_prefix="unmatched.",
            log_key="log",
            retry_limit=10,
        ),
    ]
    parser = section("PARSER", name="file", format="regex", regex=LOG_FILE)
    return {"fluent-bit.conf": "".join(main), "parsers.conf": parser}


def daemon_set(image: str, checksum: str) -> Manifest:
    state = {"path": f"/run/{NAME}", "type": "DirectoryOrCreate"}
    volumes = {
        "/config": {"name": "config", "configMap": {"name": NAME}},
        "/state": {"name": "state", "hostPath": state},
        "/var/log/pods": {"name": "logs", "hostPath": {"path": "/var/log/pods"}},
    }
    container = {
        "name": "fluent-bit",
        "image": image,
        "command": ["/fluent-bit/bin/fluent-bit", "-c", "/config/fluent-bit.conf"],
        "resources": {"requests": {"cpu": "25m", "memory": "50Mi"}, "limits": {"memory": "256Mi"}},
        "securityContext": {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}},
        "volumeMounts": [
            {"name": volume["name"], "mountPath": path, "readOnly": path != "/state"}
            for path, volume in volumes.items()
        ],
    }
    on_pools = {"matchExpressions": [{"key": names.POOL_LABEL, "operator": "Exists"}]}
    required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [on_pools]}}
    labels = {"app.kubernetes.io/name": NAME}
    template = {
        "metadata": {"labels": labels, "annotations": {f"{names.DOMAIN}/config": checksum}},
        "spec": {
            "serviceAccountName": NAME,
            "automountServiceAccountToken": False,
            "priorityClassName": "system-node-critical",
            "affinity": {"nodeAffinity": required},
            "tolerations": [{"operator": "Exists"}],
            "containers": [container],
            "volumes": list(volumes.values()),
        },
    }
    return manifest(
        "apps/v1",
        "DaemonSet",
        NAME,
        NAMESPACE,
        # Nodes come and go, so "ready on every node" may never hold.
        annotations={"pulumi.com/skipAwait": "true"},
        spec={"selector": {"matchLabels": labels}, "template": template},
    )
