"""What a pool's nodes do at boot."""

from __future__ import annotations

import json
import shlex

from gpuyard.infra.spec.pool import Pool

SCRIPT = "/usr/local/bin/prepare-gpus"
NODE_CONFIG = {
    "apiVersion": "node.eks.aws/v1alpha1",
    "kind": "NodeConfig",
    "spec": {"featureGates": {"FastImagePull": True}},
}
# The kubelet would start even after user data had failed. This way a node that could not be
# prepared never joins, and Karpenter ends it; and partitions come back after a reboot.
KUBELET_UNIT = f"""\
[Unit]
After=nvidia-persistenced.service nvidia-fabricmanager.service

[Service]
TimeoutStartSec=600
ExecStartPre={SCRIPT}
"""
# CUDA images set NVIDIA_VISIBLE_DEVICES=all, which would show them GPUs that they did not request.
CLOSE_BYPASS = """\
#!/bin/bash
set -euo pipefail
nvidia-ctk config --in-place --set accept-nvidia-visible-devices-envvar-when-unprivileged=false
"""
# The operator's MIG manager restarts the kubelet during boot, which leaves AL2023 NotReady.
# An A100 enters MIG mode only at a reset, which a virtual machine gets by rebooting.
PARTITION = """\
count() {{ nvidia-smi -L | grep -c "^ *$1 " || true; }}
wanted=$(($(count GPU) * {each}))
[ "$wanted" -gt 0 ]
[ "$(count MIG)" -ne "$wanted" ] || exit 0
nvidia-smi -mig 1 || true
if [[ "$(nvidia-smi --query-gpu=mig.mode.current --format=csv,noheader)" == *Disabled* ]]; then
  systemctl --no-block reboot
  exit 1
fi
nvidia-smi mig -cgi {profiles} -C
[ "$(count MIG)" -eq "$wanted" ]
"""


def user_data(pool: Pool) -> str:
    """A MIME archive, to which Karpenter adds its own NodeConfig."""
    parts = {"application/node.eks.aws": json.dumps(NODE_CONFIG)}
    if pool.has_gpus:
        parts['text/x-shellscript; charset="us-ascii"'] = _install(prepare_gpus(pool))
    head = 'MIME-Version: 1.0\nContent-Type: multipart/mixed; boundary="PART"\n\n'
    body = "".join(f"--PART\nContent-Type: {kind}\n\n{text}\n" for kind, text in parts.items())
    return f"{head}{body}--PART--\n"


def prepare_gpus(pool: Pool) -> str:
    if not pool.mig:
        return CLOSE_BYPASS
    profiles = shlex.quote(",".join([pool.mig] * pool.units_per_gpu))
    return CLOSE_BYPASS + PARTITION.format(each=pool.units_per_gpu, profiles=profiles)


def _install(script: str) -> str:
    return f"""\
#!/bin/bash
set -euo pipefail
install -D -m 644 /dev/stdin /etc/systemd/system/kubelet.service.d/prepare-gpus.conf <<'END'
{KUBELET_UNIT}END
install -D -m 755 /dev/stdin {SCRIPT} <<'END'
{script}END
systemctl daemon-reload
"""
