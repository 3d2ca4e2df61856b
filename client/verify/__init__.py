"""The promises, checked on a live cluster. `gpuyard verify` and the end-to-end tests run these."""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from gpuyard.client.cluster import Refused
from gpuyard.client.verify import isolation, scheduling
from gpuyard.client.verify.trial import Failed, NotApplicable, Trial

__all__ = ["CHECKS", "FREE", "Result", "Trial", "check"]

CHECKS: dict[str, Callable[[Trial], str]] = {
    "guards": scheduling.guards,
    "quota": scheduling.quota,
    "scale-from-zero": scheduling.scale_from_zero,
    "slice-packing": scheduling.slice_packing,
    "network": isolation.network,
    "metadata": isolation.metadata,
    "unrequested-gpus": isolation.unrequested_gpus,
}
# These launch no node.
FREE = ("guards", "quota")

Verdict = Literal["pass", "fail", "not applicable"]


@dataclass(frozen=True)
class Result:
    check: str
    verdict: Verdict
    detail: str
    seconds: float


def check(trial: Trial, name: str) -> Result:
    """Run one check, and delete what it made, however it ends."""
    began = time.monotonic()
    verdict: Verdict
    try:
        trial.settle()
        verdict, detail = "pass", CHECKS[name](trial)
    except NotApplicable as cause:
        verdict, detail = "not applicable", str(cause)
    except (Failed, Refused) as cause:
        verdict, detail = "fail", str(cause)
    finally:
        trial.clean_up()
    return Result(name, verdict, detail, round(time.monotonic() - began, 1))
