from tests.support.cli import Person
from tests.support.yard import job, until


def reasons(person):
    return {name: job["reason"] or job["stage"] for name, job in person.jobs().items()}


def test_status_gives_usage_each_place_in_line_and_why(yard):
    yard.deploy()
    vision, speech = Person(yard, "vision"), Person(yard, "speech")
    vision.submit("low", "--gpus 4 --nodes 2 --priority low")
    speech.submit("theirs", "--gpus 4 --nodes 2")
    until(lambda: len(yard.running()) == 4)
    for name in ("first", "second"):
        vision.submit(name, "--gpus 4")
    until(lambda: reasons(vision) == {"first": "running", "second": "running", "low": "preempted"})
    vision.submit("third", "--gpus 1")
    speech.submit("more", "--gpus 1")
    vision("run -d --name typo --image no-such-image")
    until(lambda: reasons(vision).items() >= {"third": "quota", "typo": "image"}.items())

    jobs = vision.jobs()
    assert [(name, job["place"]) for name, job in jobs.items() if job["place"]] == [
        ("third", 1),
        ("low", 2),
    ]
    assert jobs["third"]["why"] == "waiting for quota: other teams hold the spare of a10g"
    assert "holds 8 of its 8 GPUs in a10g" in speech.jobs()["more"]["why"]
    rows = [line.split() for line in speech("status").stdout.splitlines()]
    assert ["a10g", "GPUs", "8", "0", "8", "8"] in rows
    assert ["more", "queued", "#1", "1", "GPU"] in [row[:5] for row in rows]


def test_status_tells_a_full_pool_from_a_lack_of_capacity(yard):
    yard.deploy()
    vision, speech = Person(yard, "vision"), Person(yard, "speech")
    # The ninth slice takes the spare's only node, though Kueue has three slices of it left.
    vision.submit("nine", "--slice --nodes 9")
    until(lambda: len(yard.running()) == 9)
    speech.submit("five", "--slice --nodes 5")
    nowhere = {"topology.kubernetes.io/zone": "us-west-2z"}
    yard.submit("speech", job("sold-out", gpus=1, nodeSelector=nowhere))
    until(lambda: reasons(speech) == {"five": "pool-full", "sold-out": "no-capacity"})
