"""Runs a command on one message of a worker's queue: python worker.py COMMAND [ARGUMENT...]

The command reads the message from its standard input. The message is deleted only once the
command has succeeded, so any other end, even a lost node, leaves it for another job.
"""

import os
import signal
import subprocess
import sys
import tempfile

import boto3

# Renewed while the command runs. After a crash, the message is back within this time.
LEASE_SECONDS = int(os.environ.get("LEASE_SECONDS", "120"))
WAIT_SECONDS = int(os.environ.get("WAIT_SECONDS", "20"))


def main() -> int:
    sqs, queue = boto3.client("sqs"), os.environ["QUEUE_URL"]
    answer = sqs.receive_message(
        QueueUrl=queue, WaitTimeSeconds=WAIT_SECONDS, VisibilityTimeout=LEASE_SECONDS
    )
    if not answer.get("Messages"):
        print("no message: another job took it")
        return 0
    [message] = answer["Messages"]
    receipt = {"QueueUrl": queue, "ReceiptHandle": message["ReceiptHandle"]}

    with tempfile.TemporaryFile() as body:
        body.write(message["Body"].encode())
        body.seek(0)
        command = subprocess.Popen(sys.argv[1:], stdin=body)

    # A command that is told to stop may exit with 0, and yet not have finished.
    interrupted = False

    def stop(*_: object) -> None:
        nonlocal interrupted
        interrupted = True
        command.terminate()

    signal.signal(signal.SIGTERM, stop)
    while command.returncode is None:
        try:
            command.wait(timeout=LEASE_SECONDS / 4)
        except subprocess.TimeoutExpired:
            sqs.change_message_visibility(**receipt, VisibilityTimeout=LEASE_SECONDS)

    if command.returncode or interrupted:
        sqs.change_message_visibility(**receipt, VisibilityTimeout=0)
        return 1
    sqs.delete_message(**receipt)
    return 0


if __name__ == "__main__":
    sys.exit(main())
