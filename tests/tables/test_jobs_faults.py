"""Jobs on tables while processes die and files are damaged."""

import math
import os
import signal
from contextlib import suppress

import psutil
import pytest

import asyncmr
from support import gates
from support.tables import stored_shards
from support.waiting import until

pytestmark = pytest.mark.slow
ROWS = [(number, {"value": f"{number:0100}"}) for number in range(400)]


class Numbers(asyncmr.Job):
    params = {"port": 0}

    def map(self, offset, line):
        yield from ROWS

    def cleanup(self):
        if self.params["port"] and gates.wait_at(self.params["port"], self) == "fail":
            raise ValueError("as told")


class Count(asyncmr.Job):
    reduce = asyncmr.aggregate.count

    def map(self, key, row):
        yield "rows", 1


def test_a_load_is_committed_once_across_killed_coordinators(own, gate):
    client = own.start(workers=2).client
    client.write("/one", b"\n")
    table = client.create_table("t", versions=5, region_size="8KiB")
    table.put(1, {"value": "old"})
    job = client.submit(Numbers, ["/one"], "table://t", params={"port": gate.port})
    arrival = gate.next()

    own.restart("coordinator")
    assert list(table.scan()) == [(1, {"value": "old"})]
    gate.open()
    arrival.release()
    job.wait()
    own.restart("coordinator")  # While the regions split and take in their files.

    assert list(table.scan()) == ROWS
    assert [value for _, value in table.history(1, "value")] == [ROWS[1][1]["value"], "old"]


def test_a_commit_that_is_cut_short_is_made_after_the_restart(own):
    client = own.start(workers=1).client
    table = client.create_table("t", versions=5)
    own.add_worker("w2")
    own.add_worker("w3")
    client.write("/one", b"\n")
    client.run(Count, "table://t")
    owner = owner_process(own, "w1")
    os.kill(owner, signal.SIGSTOP)  # So that the table cannot be paused for now.
    try:
        job = client.submit(Numbers, "/one", "table://t")

        def has_only_to_commit():
            tasks = own.http("GET", f"/v1/jobs/{job.id}/tasks").json["tasks"]
            return (tasks[-1]["kind"], tasks[-1]["state"]) == ("reduce", "succeeded")

        until(has_only_to_commit)
        own.restart("coordinator")
    finally:
        os.kill(owner, signal.SIGCONT)

    assert job.wait().state == "succeeded"
    assert list(table.scan()) == ROWS
    assert len(table.history(1, "value")) == 1


def owner_process(cluster, worker):
    children = psutil.Process(cluster.processes[worker].pid).children(recursive=True)
    [found] = [child.pid for child in children if "shard_host" in " ".join(child.cmdline())]
    return found


def test_a_job_that_fails_or_is_cancelled_leaves_nothing(own, gate):
    class FailsLate(Numbers):
        def cleanup(self):
            yield "z", {"a": bytes(7 << 20), "b": bytes(7 << 20)}
            yield "z", {"c": bytes(7 << 20)}

    # Its code stays for a retry, for as long as the job is listed.
    client = own.start("--history-time", 3, workers=1).client
    client.write("/one", b"\n")
    before = own.leftovers()

    with pytest.raises(asyncmr.JobFailed, match="row 'z'"):
        client.run(FailsLate, "/one", "table://t", reducers=3)
    job = client.submit(Numbers, "/one", "table://t", params={"port": gate.port})
    gate.next()
    job.cancel()

    assert client.tables() == []
    until(lambda: own.leftovers() == before)


def test_a_job_keeps_its_snapshot_when_the_table_is_gone(own, gate):
    class Held(Count):
        params = {"port": 0}

        def setup(self):
            gates.wait_at(self.params["port"], self)

    client = own.start(workers=1).client
    client.create_table("t", splits=[200]).put_many(ROWS)
    job = client.submit(Held, "table://t", "/out", params={"port": gate.port})
    client.drop_table("t")
    client.empty_trash()

    own.restart("coordinator")
    gate.open()
    job.wait()

    assert client.read("/out") == b"rows\t400\n"


def test_a_damaged_file_fails_the_job(own):
    client = own.start(workers=1).client
    client.write("/one", b"\n")
    client.run(Numbers, "/one", "table://t")
    assert dict(client.run(Count, "table://t")) == {"rows": 400}
    assert client.table("t").get(0)

    for replica in own.replicas():
        with suppress(FileNotFoundError):
            if b"rocksdb.block.based.table" in (data := replica.read_bytes()):
                replica.write_bytes(data[:1000] + bytes(100) + data[1100:])

    with pytest.raises(asyncmr.JobFailed, match="replica"):
        client.run(Count, "table://t")


def test_rows_that_a_job_deletes_give_their_space_back(own):
    class Noise(asyncmr.Job):
        def map(self, offset, line):
            yield from ((number, os.urandom(1000)) for number in range(2000))

    class Delete(asyncmr.Job):
        def map(self, key, row):
            yield key, None

    def stored_bytes():
        with suppress(FileNotFoundError):
            return sum(replica.stat().st_size for replica in own.replicas())
        return math.inf

    client = own.start(workers=1).client
    client.write("/one", b"\n")
    client.run(Noise, "/one", "table://t")
    assert stored_bytes() > 2_000_000

    client.run(Delete, "table://t", "table://t")

    assert list(client.table("t").scan()) == []
    until(lambda: stored_bytes() < 200_000)


def test_the_files_of_many_small_loads_are_merged(own):
    client = own.start(workers=1).client
    table = client.create_table("t")
    client.write("/lines", "".join(f"{number}\n" for number in range(3000)))

    client.run(asyncmr.Job, "/lines", "table://t", reducers=30)

    until(lambda: 0 < len(stored_shards(own)[0].files) < 10)
    assert len(list(table.scan())) == 3000
