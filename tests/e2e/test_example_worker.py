"""examples/worker/worker.py, against a mock of SQS."""

import json
import os
import subprocess
import sys

import boto3
import pytest
from moto.server import ThreadedMotoServer

from tests.support.addons import EXAMPLES
from tests.support.yard import stays, until

LEASE = 2
# Says that it has started, and then works until it is told to stop, when it exits with 0.
SLOW = """
import os, signal, sys, time
signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
print(os.getpid(), flush=True)
time.sleep(60)
"""


class Queue:
    def __init__(self, endpoint, name):
        self.sqs = boto3.client(
            "sqs",
            "us-west-2",
            endpoint_url=endpoint,
            aws_access_key_id="x",
            aws_secret_access_key="x",
        )
        self.dead = self.sqs.create_queue(QueueName=f"{name}_dead")["QueueUrl"]
        redrive = {
            "deadLetterTargetArn": self.attributes(self.dead)["QueueArn"],
            "maxReceiveCount": 2,
        }
        settings = {"RedrivePolicy": json.dumps(redrive), "VisibilityTimeout": "3600"}
        self.url = self.sqs.create_queue(QueueName=name, Attributes=settings)["QueueUrl"]
        self.env = {
            "PATH": os.environ["PATH"],
            "AWS_ACCESS_KEY_ID": "x",
            "AWS_SECRET_ACCESS_KEY": "x",
            "AWS_DEFAULT_REGION": "us-west-2",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_ENDPOINT_URL": endpoint,
            "QUEUE_URL": self.url,
            "LEASE_SECONDS": str(LEASE),
            "WAIT_SECONDS": "0",
        }
        self.sqs.send_message(QueueUrl=self.url, MessageBody="naïve; $(text)")

    def attributes(self, url):
        return self.sqs.get_queue_attributes(QueueUrl=url, AttributeNames=["All"])["Attributes"]

    def counts(self, url=None):
        """Messages waiting, and in work."""
        found = self.attributes(url or self.url)
        return tuple(int(found[f"ApproximateNumberOfMessages{k}"]) for k in ("", "NotVisible"))

    def work(self, program):
        command = [sys.executable, EXAMPLES / "worker" / "worker.py", sys.executable, "-c", program]
        return subprocess.Popen(command, env=self.env, stdout=subprocess.PIPE, encoding="utf-8")


@pytest.fixture(scope="module")
def endpoint():
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    yield "http://{}:{}".format(*server.get_host_and_port())
    server.stop()


@pytest.fixture
def queue(endpoint, request):
    return Queue(endpoint, request.node.name[:70])


def test_a_message_is_deleted_once_its_command_succeeds(queue):
    worker = queue.work("import sys; sys.stdout.buffer.write(sys.stdin.buffer.read())")
    assert (worker.communicate()[0], worker.returncode) == ("naïve; $(text)", 0)
    assert queue.counts() == queue.counts(queue.dead) == (0, 0)
    assert queue.work("raise SystemExit(1)").wait() == 0


def test_a_failing_message_comes_back_and_ends_among_the_dead_letters(queue):
    for _ in range(2):
        assert queue.work("raise SystemExit(3)").wait() == 1
        assert queue.counts() == (1, 0)
    queue.work("").wait()
    [message] = queue.sqs.receive_message(QueueUrl=queue.dead)["Messages"]
    assert message["Body"] == "naïve; $(text)"


def test_a_long_job_keeps_its_message_and_returns_it_when_stopped(queue):
    worker = queue.work(SLOW)
    worker.stdout.readline()
    stays(lambda: queue.counts() == (0, 1), seconds=2 * LEASE)
    worker.terminate()
    assert worker.wait() == 1
    assert queue.counts() == (1, 0)


def test_a_killed_job_loses_no_message(queue):
    worker = queue.work(SLOW)
    command = int(worker.stdout.readline())
    worker.kill()
    os.kill(command, 9)
    worker.wait()
    until(lambda: queue.counts() == (1, 0), seconds=30)
