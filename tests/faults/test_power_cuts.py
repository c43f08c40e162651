"""A power cut leaves the files that were not synced empty, or full of zeros."""

import fcntl
import os

import pytest

import asyncmr
from asyncmr.base import durable
from support.gates import wait_at

HARMS = {
    "emptied": lambda data: b"",
    "zeroed but for their ends": lambda data: bytes(len(data) - 24) + data[-24:],
}


@pytest.mark.parametrize("harm", HARMS)
def test_what_a_job_left_on_a_worker_is_fetched_or_built_again(own, gate, tmp_path, harm):
    port = gate.port

    class Weigh(asyncmr.Job):
        reducers = 1

        def map(self, offset, line):
            yield "total", 1

        def reduce(self, key, ones):
            self.context.status = "waiting"
            wait_at(port, self)
            with open("weight") as side:
                yield key, sum(ones) * len(side.read())

    own.start(workers=1).client.write("/in", "a\n" * 20)
    (tmp_path / "weight").write_text("w" * 50)
    job = own.client.submit(Weigh, "/in", "/out", split_size=2, files=[tmp_path / "weight"])
    reducer = gate.next()
    own.kill("w1")
    reducer.wait_for_death()
    for path in own.folder.glob("w1/jobs/**/*"):
        if path.is_file() and not path.is_symlink() and path.stat().st_size >= 24:
            path.chmod(0o600)
            path.write_bytes(HARMS[harm](path.read_bytes()))
    scratch = [path for path in own.folder.glob(f"w1/jobs/*/{job.id}*") if path.is_dir()]
    own.restart("w1")

    assert scratch and not any(path.exists() for path in scratch)
    gate.open()
    job.wait(timeout=60)
    assert own.client.read("/out") == b"total\t1000\n"


def test_where_fsync_stops_at_the_drives_cache_a_full_sync_is_asked_for(monkeypatch, tmp_path):
    asked = []
    monkeypatch.setattr(fcntl, "F_FULLFSYNC", 51, raising=False)
    monkeypatch.setattr(fcntl, "fcntl", lambda descriptor, command: asked.append(command))
    monkeypatch.delattr(os, "fsync")

    durable.write(tmp_path / "f", b"a")

    assert asked == [51, 51]
