"""One pass of the janitor. It runs in a stock Python image, so it uses the standard library only.

Karpenter has no initialisation timeout, and never removes a node that has not initialised.
Kueue requeues a job whose pods do not start, and cannot tell a bad image from a shortage of nodes.
"""

import argparse
import json
import ssl
import time
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Any
from urllib.error import HTTPError
from urllib.request import HTTPSHandler, ProxyHandler, Request, build_opener

Object = dict[str, Any]

PULL_FAILURES = {"ErrImagePull", "ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull"}


class Api:
    def __init__(self, server: str, credentials: Path) -> None:
        trust = ssl.create_default_context(cafile=credentials / "ca.crt")
        # Python 3.13 demands key identifiers, which older clusters' certificates lack.
        trust.verify_flags &= ~ssl.VERIFY_X509_STRICT
        self.server = server
        self.opener = build_opener(HTTPSHandler(context=trust), ProxyHandler({}))
        self.headers = {
            "Authorization": f"Bearer {(credentials / 'token').read_text()}",
            "Content-Type": "application/merge-patch+json",
        }

    def call(self, method: str, path: str, body: Object | None = None) -> Any:
        """The answer, or nothing where the object has gone or its kind is not installed."""
        data = json.dumps(body).encode() if body else None
        request = Request(self.server + path, data, self.headers, method=method)
        try:
            with self.opener.open(request, timeout=60) as response:
                return json.load(response)
        except HTTPError as error:
            if error.code != 404:
                raise
            return {}


def age(timestamp: str) -> float:
    return (datetime.now(UTC) - datetime.fromisoformat(timestamp)).total_seconds()


def stuck_claims(claims: list[Object], limit: int) -> Iterator[str]:
    for claim in claims:
        conditions = claim.get("status", {}).get("conditions") or []
        done = any(c["type"] == "Initialized" and c["status"] == "True" for c in conditions)
        if not done and age(claim["metadata"]["creationTimestamp"]) > limit:
            yield claim["metadata"]["name"]


def stuck_jobs(pods: list[Object], pool_label: str, limit: int) -> Iterator[tuple[str, str]]:
    """The path of each team's Job that cannot pull an image, with the reason."""
    for pod in pods:
        meta, status = pod["metadata"], pod["status"]
        jobs = [
            owner["name"] for owner in meta.get("ownerReferences", []) if owner["kind"] == "Job"
        ]
        queued = any(t.get("key") == pool_label for t in pod["spec"].get("tolerations", []))
        if not (jobs and queued and "startTime" in status and age(status["startTime"]) > limit):
            continue
        for container in status.get("initContainerStatuses", []) + status.get(
            "containerStatuses", []
        ):
            waiting = container["state"].get("waiting", {})
            if waiting.get("reason") in PULL_FAILURES:
                cause = waiting.get("message", waiting["reason"])
                yield (
                    f"/apis/batch/v1/namespaces/{meta['namespace']}/jobs/{jobs[0]}",
                    f"cannot pull {container['image']}: {cause}",
                )


def sweep(api: Api, args: argparse.Namespace) -> None:
    path = "/apis/karpenter.sh/v1/nodeclaims"
    claims = api.call("GET", f"{path}?labelSelector={args.pool_label}").get("items", [])
    for name in stuck_claims(claims, args.node_seconds):
        print(f"deleting NodeClaim {name}: it never initialised", flush=True)
        api.call("DELETE", f"{path}/{name}")

    pods = api.call("GET", "/api/v1/pods?fieldSelector=status.phase=Pending")["items"]
    for job, reason in dict(stuck_jobs(pods, args.pool_label, args.image_seconds)).items():
        print(f"failing {job}: {reason}", flush=True)
        # A deadline in the past fails the Job, so that whatever waits for it moves on.
        stop = {"activeDeadlineSeconds": 1}
        api.call(
            "PATCH", job, {"metadata": {"annotations": {args.annotation: reason}}, "spec": stop}
        )


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--server", default="https://kubernetes.default.svc")
    parser.add_argument(
        "--credentials", type=Path, default="/var/run/secrets/kubernetes.io/serviceaccount"
    )
    parser.add_argument("--node-seconds", type=int, required=True)
    parser.add_argument("--image-seconds", type=int, required=True)
    parser.add_argument("--pool-label", required=True)
    parser.add_argument("--annotation", required=True)
    parser.add_argument("--every", type=int, help="repeat after so many seconds, without a CronJob")
    args = parser.parse_args()
    api = Api(args.server, args.credentials)
    while args.every:
        time.sleep(args.every)
        try:
            sweep(api, args)
        except OSError as error:
            print(error, flush=True)
    sweep(api, args)


if __name__ == "__main__":
    main()
