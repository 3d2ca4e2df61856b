"""The AWS resources of dev and prod, judged by the provider that pulumi-aws wraps."""

import json
import shutil
import subprocess
import sys

import pytest

from tests.support.stacks import ROOT

TOOLS = ROOT.parent / "shared/tools"
# What neither stack file shows: a private endpoint, a reservation, and the longest names.
UNUSUAL = {
    "gpuyard:cluster": {"name": "c" * 24, "apiAccess": "10.200.0.0/16"},
    "gpuyard:pools": {
        "p" * 24: {
            "instanceTypes": "p5.48xlarge",
            "maxGpus": 8,
            "efa": True,
            "zone": "us-west-2a",
            "capacity": "reserved",
            "capacityReservations": "cr-0123abcd",
        }
    },
    "gpuyard:teams": {
        "t" * 24: {"fileSystem": True, "grants": "arn:aws:iam::aws:policy/AmazonS3ReadOnlyAccess"},
        "0": {},
        "a--b": {},
    },
}


@pytest.mark.skipif(not TOOLS.is_dir(), reason="../shared/tools is absent")
@pytest.mark.skipif(not shutil.which("micromamba"), reason="the check needs micromamba")
@pytest.mark.parametrize(("stack", "overrides"), [("dev", {}), ("prod", {}), ("dev", UNUSUAL)])
def test_the_provider_accepts_every_argument(stack, overrides):
    def run(tool, *arguments, **options):
        command = [sys.executable, TOOLS / tool, *arguments]
        done = subprocess.run(command, capture_output=True, text=True, **options)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    report = run("check_aws.py", input=run("capture.py", ROOT, stack, json.dumps(overrides)))
    assert report.endswith(" 0 errors; not checked: []\n"), report
