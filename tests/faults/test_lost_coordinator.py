"""The coordinator is killed, or comes back on the wrong data."""

import os
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

import asyncmr
from support import commands
from support.gates import wait_at
from support.jobs import WordCount, assert_counted, gated, prose
from support.uploads import SlowUpload
from support.waiting import until

TEXT = prose(3000)


@pytest.fixture
def started(own):
    own.start()
    own.client.write("/in", TEXT, block_size=len(TEXT) // 6 + 1)
    return own


@pytest.mark.parametrize("passed", [0, 4, 6, 8], ids=lambda n: f"after {n} tasks")
@pytest.mark.parametrize("ends_meanwhile", [False, True])
def test_a_job_goes_on_and_no_task_runs_twice(started, gate, passed, ends_meanwhile):
    job = started.client.submit(gated(gate), "/in", "/out", reducers=3)
    for _ in range(passed):
        gate.next().release()
    held = [gate.next() for _ in range(min(3, 6 - passed if passed < 6 else 9 - passed))]
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(job.wait)
        started.kill("coordinator")
        for arrival in held * ends_meanwhile:
            arrival.release()
        started.restart("coordinator")
        gate.open()
        for arrival in held:
            arrival.release()

        assert waiting.result().id == job.id
    assert_counted(started.client, job, TEXT)
    assert len(gate.arrivals) == 6 + 3


def test_the_command_line_rides_it_out(started, gate):
    job = started.client.submit(gated(gate), "/in", "/out")
    command = [*commands.ASYNCMR, "job", "wait", job.id]
    environment = os.environ | started.env
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=environment) as waiting:
        assert "map" in waiting.stderr.readline()
        started.restart("coordinator")
        gate.open()

        assert "succeeded" in waiting.stderr.read()
    assert waiting.returncode == 0


def test_a_job_outlives_every_process(started, gate):
    job = started.client.submit(gated(gate, ["reduce"]), "/in", "/out", reducers=1)
    gate.next()
    started.restart("coordinator", "w1", "w2", "w3")
    gate.open()

    assert_counted(started.client, job, TEXT)


def test_a_retried_submission_starts_one_job(started):
    request = {"job": "wordcount", "input": ["/in"], "output": "/out"}
    first = started.http("POST", "/v1/jobs", request, {"Idempotency-Key": "k"})
    started.restart("coordinator")
    second = started.http("POST", "/v1/jobs", request, {"Idempotency-Key": "k"})

    assert first.json["id"] == second.json["id"]
    assert [job.id for job in started.client.jobs()] == [first.json["id"]]


def test_an_upload_that_it_had_not_acknowledged_leaves_nothing(started):
    before = sorted(started.leftovers())
    upload = SlowUpload(started, "/in?overwrite=true&block_size=2097152")
    upload.send(bytes(3 << 20))
    until(lambda: len(started.leftovers()) == len(before) + 6)
    started.restart("coordinator")

    assert started.client.read("/in") == TEXT
    until(lambda: sorted(started.leftovers()) == before)


def test_its_own_stall_is_no_workers_death(own):
    own.start("--worker-timeout", 1, workers=1)
    own.freeze("coordinator")
    own.wait_for_log("w1", "trying again")
    own.thaw("coordinator")
    until(lambda: own.log("w1").count("joined") == 2)

    assert "is dead" not in own.log("coordinator")


@pytest.mark.parametrize("kind", ["empty", "foreign"])
def test_on_another_clusters_directory_no_block_is_deleted(started, kind):
    replicas, home = started.replicas(), started.folder / "coordinator"
    started.kill("coordinator")
    home.rename(started.folder / "real")
    if kind == "foreign":
        started.spawn("other", "coordinator", "--data-dir", home, "--listen", "127.0.0.1:0")
        started.wait_for_log("other", "is up at")
        started.kill("other")
    started.restart("coordinator")
    until(lambda: len(started.client.cluster().warnings) == 3)
    started.client.fsck(purge=True)

    assert "Nothing was deleted" in started.cli("admin", "workers").stderr
    assert started.replicas() == replicas
    started.kill("coordinator")
    shutil.rmtree(home)
    (started.folder / "real").rename(home)
    started.restart("coordinator")
    assert started.client.read("/in") == TEXT


def test_on_an_old_directory_no_block_is_deleted_until_it_is_accepted(started):
    client, home = started.client, started.folder / "coordinator"
    started.kill("coordinator")
    shutil.copytree(home, started.folder / "old")
    started.restart("coordinator")
    client.write("/new", "written later")
    started.kill("coordinator")
    shutil.rmtree(home)
    (started.folder / "old").rename(home)
    replicas = started.replicas()
    started.restart("coordinator")
    started.wait_for("live", "w1", "w2", "w3")
    client.delete("/in", skip_trash=True)

    assert "older than what its workers have seen" in started.cli("fs", "fsck").stderr
    assert client.fsck().unknown_blocks == 1
    assert started.replicas() == replicas
    started.cli("fs", "fsck", "--purge")
    until(lambda: not started.replicas())


def test_a_directory_that_lost_its_metadata_is_not_started_afresh(own):
    own.start_coordinator()
    own.kill("coordinator")
    for path in own.folder.glob("coordinator/metadata*"):
        path.unlink()
    own.spawn("again", "coordinator", "--data-dir", "coordinator", "--listen", "127.0.0.1:0")

    assert "has lost its metadata.sqlite" in own.refusal("again")


def test_two_processes_cannot_share_a_directory(started):
    replicas = started.replicas()
    started.spawn("second", "coordinator", "--data-dir", "coordinator", "--listen", "127.0.0.1:0")
    started.spawn_worker("twin", "--data-dir", "w1")

    assert f"pid {started.processes['coordinator'].pid}" in started.refusal("second")
    assert f"pid {started.processes['w1'].pid}" in started.refusal("twin")
    started.kill("w1")
    started.spawn("mixed", "coordinator", "--data-dir", "w1", "--listen", "127.0.0.1:0")
    assert "a worker's data directory" in started.refusal("mixed")
    assert started.replicas() == replicas


def test_a_backup_taken_while_it_runs_can_be_restored(started, tmp_path):
    started.cli("admin", "backup", tmp_path / "backup")
    assert "exists" in started.cli("admin", "backup", tmp_path / "backup", status=1).stderr
    restore = "admin", "restore", tmp_path / "backup", "--data-dir", started.folder / "coordinator"
    assert "in use" in started.cli(*restore, status=1).stderr
    started.kill("coordinator")
    shutil.rmtree(started.folder / "coordinator")
    started.cli(*restore)
    started.restart("coordinator")

    assert started.client.read("/in") == TEXT
    assert dict(started.client.run("wordcount", "/in"))["w1"] == TEXT.split().count(b"w1")


def test_a_cut_backup_is_refused(started, tmp_path):
    started.client.backup(backup := tmp_path / "backup")
    backup.write_bytes(backup.read_bytes()[:-5000])
    refusal = started.cli("admin", "restore", backup, "--data-dir", tmp_path / "new", status=1)

    assert "not a whole backup" in refusal.stderr


@pytest.mark.parametrize("victim", ["coordinator", "worker"])
def test_a_loop_in_a_pipeline_goes_on_from_the_round_it_was_in(started, gate, victim):
    port = gate.port

    class AddOne(asyncmr.Job):
        reduce = asyncmr.aggregate.sum
        speculative = False

        def setup(self):
            if (self.context.round, self.context.phase) == (3, "map"):
                wait_at(port, self)

        def map(self, word, count):
            yield word, self.context.previous.get(word, count) + 1

    started.client.write("/words", "a b a")
    loop = asyncmr.Loop(AddOne, rounds=6, carry="matching")
    job = started.client.submit(asyncmr.Pipeline(WordCount, loop), "/words", "/sums")
    held = gate.next()
    started.restart(held.worker if victim == "worker" else victim)
    gate.open()
    held.release()
    job.wait()

    assert started.client.read("/sums") == b"a\t8\nb\t7\n"
    assert sum(len(task.attempts) - 1 for task in job.tasks()) == (victim == "worker")
