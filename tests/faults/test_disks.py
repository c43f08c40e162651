"""Disks fill up or fail, and uploads break off."""

import random
from contextlib import suppress

import pytest

import asyncmr
from support.disks import can_mount, on_small_disk
from support.jobs import WordCount, assert_counted, gated, prose
from support.uploads import SlowUpload
from support.waiting import until

DATA = random.Random(0).randbytes(8 << 20)


class Inflate(asyncmr.Job):
    reducers = 1

    def map(self, offset, line):
        yield offset, bytes(4 << 20)

    def reduce(self, offset, blobs):
        yield None, sum(map(len, blobs))


@can_mount
def test_writes_and_tasks_move_off_a_full_disk(own):
    own.start(workers=2)
    own.add_worker("small", prefix=on_small_disk("small", "2m"))
    own.client.write("/big", DATA)
    own.client.write("/lines", ("x" * 1023 + "\n") * 6, block_size=1024)
    job = own.client.submit(Inflate, "/lines", "/out")
    job.wait()

    assert own.holders("/big") == [{"w1", "w2"}]
    assert own.client.read("/big") == DATA
    assert own.client.read("/out") == b"4194304\n" * 6
    failures = [a for task in job.tasks() for a in task.attempts if a.state == "failed"]
    assert {attempt.worker for attempt in failures} == {"small"}


@can_mount
def test_when_all_are_full_the_error_says_so_and_the_space_comes_back(own):
    own.start_coordinator()
    for name in "w1", "w2":
        own.add_worker(name, prefix=on_small_disk(name, "3m"))
    own.client.write("/line", "x\n")

    def fits():
        with suppress(asyncmr.NoSpace):
            own.client.write("/fits", DATA[: 2 << 20])
        return own.client.exists("/fits")

    with pytest.raises(asyncmr.JobFailed, match=r"(?i)no space left") as failure:
        own.client.run(Inflate, "/line", "/out")
    assert failure.value.status.error.code == "no_space"
    with pytest.raises(asyncmr.NoSpace, match="no space left"):
        own.client.write("/big", DATA, block_size="1MiB")
    assert own.curl("/v1/files/big", "-T", "-", input=DATA, text=False).stdout.count(b"no_space")
    assert [entry.name for entry in own.client.ls("/")] == ["line"]
    until(lambda: all(worker.free_bytes > 2.5 * 2**20 for worker in own.workers().values()))
    until(fits)  # That figure may be from before the uploads.


def test_a_worker_uses_all_its_disks_and_outlives_one(own, gate):
    own.start(workers=1)
    own.add_worker("two", "--data-dir", "left", "--data-dir", "right")
    text = prose(3000)
    own.client.write("/in", text, block_size=len(text) // 8 + 1)
    stored = [len(list(own.folder.glob(f"{d}/blocks/*/*"))) for d in ("left", "right")]
    assert all(stored) and sum(stored) == 8  # Small blocks go in batches, so not four and four.
    job = own.client.submit(gated(gate, ["reduce"]), "/in", "/out", reducers=4)
    held = gate.next(), gate.next()
    (own.folder / "left").rename(own.folder / ".unplugged")
    gate.open()
    for arrival in held:
        arrival.release()

    assert_counted(own.client, job, text)
    until(lambda: "left has failed" in str(own.workers()["two"].warnings))
    until(lambda: own.holders("/in") == [{"w1", "two"}] * 8)
    own.kill("w1")
    own.wait_for("away", "w1")
    assert_counted(own.client, own.client.submit(WordCount, "/in", "/again"), text, "/again")


def test_a_worker_starts_without_a_disk_that_has_failed(own):
    own.start_coordinator()
    (own.folder / "broken").write_text("not a directory")
    own.add_worker("two", "--data-dir", "broken", "--data-dir", "good")
    own.client.write("/file", "kept")

    assert "broken" in own.workers()["two"].warnings[0]
    assert own.client.read("/file") == b"kept"


@pytest.mark.parametrize("overwrites", [False, True])
def test_an_upload_that_breaks_off_changes_nothing(own, overwrites):
    own.start()
    if overwrites:
        own.client.write("/file", "old")
    before = own.leftovers()
    upload = SlowUpload(own, "/file?overwrite=true&block_size=2097152")
    upload.send(DATA[: 3 << 20])
    until(lambda: len(own.leftovers()) == len(before) + 6)
    upload.hang_up()

    until(lambda: own.leftovers() == before)
    assert own.client.read("/") == (b"old" if overwrites else b"")
    assert own.client.exists("/file") == overwrites
