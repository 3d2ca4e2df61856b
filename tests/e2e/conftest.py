import os

import pytest

from gpuyard.sandbox.box import Sandbox
from gpuyard.sandbox.settings import Settings
from tests.support.yard import Yard

os.environ |= {"AWS_EC2_METADATA_DISABLED": "true", "PULUMI_SKIP_UPDATE_CHECK": "true"}


@pytest.fixture(scope="session")
def shared_yard(tmp_path_factory):
    box = Sandbox(tmp_path_factory.mktemp("sandbox"), Settings(janitor_seconds=20))
    yield Yard(box)
    box.cluster.processes.stop(*box.cluster.processes.names())


@pytest.fixture
def yard(shared_yard):
    """The one sandbox, with no work and no node. Begin with `yard.deploy(...)`."""
    yield shared_yard
    if shared_yard.box.controllers.running:
        shared_yard.clear()
