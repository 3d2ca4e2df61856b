"""What depends on the real engine: taking retained data back, and the deployer's address."""

import json
import shlex
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from tests.support.previews import Project
from tests.support.stacks import ROOT

STORAGE = """
import pulumi
from gpuyard.components.aws.site import Site
from gpuyard.components.aws.team_storage import TeamStorage
from gpuyard.components.aws.vault import Vault

site = Site.look_up("yard")
vault = Vault(site)
for team in pulumi.Config().require("teams").split():
    TeamStorage(team, site=site, vault=vault, team=team)
pulumi.export("retained", vault.lines())
"""
ADDRESS = """
import pulumi
from gpuyard.components.aws.deployer_address import DeployerAddress

pulumi.export("cidr", DeployerAddress("yard", service=pulumi.Config().require("service")).cidr)
"""


class Stack:
    def __init__(self, folder, program):
        self.project, self.account = Project(folder), folder / "account.json"
        (folder / "__main__.py").write_text(program)
        self.account.write_text("{}")
        self.project.env["AWS_STAND_IN_FILE"] = str(self.account)
        (plugin,) = folder.glob("home/plugins/*/pulumi-resource-aws")
        command = shlex.join([sys.executable, "-m", "tests.support.remembering_aws"])
        plugin.write_text(f"#!/bin/sh\ncd {shlex.quote(str(ROOT))} && exec {command}\n")

    def run(self, *arguments, **config):
        if config:
            self.project.configure("test", {f"gpuyard:{k}": v for k, v in config.items()})
        done = self.project.pulumi(*arguments, "--stack", "test")
        assert done.returncode == 0, done.stdout
        return done.stdout

    def up(self, *options, **config):
        self.run("up", "--yes", *options, **config)
        return json.loads(self.run("stack", "output", "--json"))


def test_a_removed_team_and_a_destroyed_stack_get_their_data_back(tmp_path):
    stack = Stack(tmp_path, STORAGE)
    outputs = stack.up("--skip-preview", teams="vision speech")
    data = json.loads(stack.account.read_text())
    assert len(outputs["retained"]) == 8

    def intact(now):
        return now == outputs and json.loads(stack.account.read_text()) == data

    assert intact(stack.up("--skip-preview", "--expect-no-changes"))
    assert intact(stack.up("--skip-preview", teams="vision"))
    assert intact(stack.up("--skip-preview", teams="vision speech"))
    stack.run("destroy", "--yes", "--skip-preview")
    assert intact(stack.up())
    assert intact(stack.up("--skip-preview", "--expect-no-changes"))


@pytest.fixture
def service():
    """Tells the address in its `answer`, and counts the questions."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.asked += 1
            self.send_response(200)
            self.end_headers()
            self.wfile.write(server.answer)

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.asked, server.url = 0, f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever).start()
        yield server
        server.shutdown()


def test_the_endpoint_follows_the_deployers_address(tmp_path, service):
    stack = Stack(tmp_path, ADDRESS)
    stack.run("preview", service=service.url)
    assert service.asked == 0

    service.answer = b"198.51.100.7\n"
    assert stack.up("--skip-preview") == {"cidr": "198.51.100.7/32"}
    stack.run("preview", "--expect-no-changes")
    service.answer = b"198.51.100.8\n"
    assert stack.up("--skip-preview") == {"cidr": "198.51.100.8/32"}

    service.answer = b"<html>Sign in to this network</html>"
    failed = stack.project.pulumi("preview", "--stack", "test")
    assert failed.returncode != 0
    assert 'list ranges in place of "deployer"' in failed.stdout
