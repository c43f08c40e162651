"""What a release stored opens whole, with the jobs that it had not finished."""

import json
import tarfile
from pathlib import Path

import pytest
from stored.make_fixture import start_from

import asyncmr
from asyncmr.storage.data_directory import FORMAT
from asyncmr.storage.metadata.migrations import SCHEMA_VERSION

# The version of the metadata in each release's cluster.
RELEASES = {"format-1.tar.gz": 1, "release-0.2.0.tar.gz": 7}


def test_every_format_of_a_data_directory_has_a_stored_cluster():
    formats = set()
    for fixture in RELEASES:
        with tarfile.open(Path(__file__).with_name(fixture)) as tar:
            formats.add(json.load(tar.extractfile("coordinator/identity.json"))["format"])

    assert formats == set(range(1, FORMAT + 1))


@pytest.mark.parametrize(("fixture", "version"), RELEASES.items())
def test_a_stored_cluster_opens_and_goes_on(own, fixture, version):
    client = start_from(own, fixture)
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
    backup = own.folder / f"coordinator/before-upgrade-from-{version}.sqlite"
    assert backup.exists() == (version < SCHEMA_VERSION)
