"""What a release stored opens whole, with the jobs that it had not finished."""

import pytest
from stored.make_fixture import start_from

import asyncmr
from asyncmr.storage.data_directory import FORMAT


@pytest.mark.parametrize("version", range(1, FORMAT + 1))
def test_a_stored_cluster_opens_and_goes_on(own, version):
    client = start_from(own, f"format-{version}.tar.gz")
    jobs = {status.name: client.job(status.id) for status in client.jobs()}
    for job in jobs.values():
        job.wait()
    client.restore("/deleted")

    assert client.read("/text/é").decode() == "a bb a\n" * 400
    assert (client.read("/deleted"), client.ls("/empty")) == (b"in the trash", [])
    assert dict(client.run(asyncmr.Job, "/ended", input_format="msgpack")) == {"a": 800, "bb": 400}
    assert jobs["ended"].tasks()[-1].attempts[0].worker == "w1"
    assert client.read("/running") == b"a\t1\t400.0\nbb\t2\t200.0\n"
    assert client.read("/queued") == b"bb\t\n"
    assert client.fsck().healthy
    assert (own.folder / f"coordinator/before-upgrade-from-{version}.sqlite").exists()
