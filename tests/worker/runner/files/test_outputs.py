"""An output is this job's and whole, or the job says that it is not."""

import shutil

import fsspec
import pytest

import asyncmr
from asyncmr.wire.api import JobRequest
from asyncmr.wire.tasks import JobSpec, Written
from asyncmr.worker.runner.files import external


def staged(output, job_id, data):
    destination = external.destination(
        JobSpec(job_id, JobRequest(job="sort", input=["/in"]), output, [], [], 0.0)
    )
    destination.prepare(True, [])
    with destination.create("attempt", written := Written("part-00000", 0)) as file:
        file.write(data)
    return destination, [written]


@pytest.mark.parametrize("scheme", ["file:", "memory:/"])
def test_publishing_twice_is_harmless_but_lost_parts_are_no_success(tmp_path, scheme):
    first, files = staged(output := f"{scheme}{tmp_path}/out", "first", b"old")
    first.publish(files, True)
    first.publish(files, True)
    second, files = staged(output, "second", b"newer")
    second.discard()

    with pytest.raises(asyncmr.Conflict, match="removed while it ran"):
        second.publish(files, True)
    with fsspec.open(f"{output}/part-00000") as part:
        assert part.read() == b"old"


def test_parts_are_kept_when_a_store_fails_after_losing_the_old_output(tmp_path):
    destination, files = staged(f"memory:/{tmp_path}/out", "job", b"new")
    unreadable = Written("part-00001", 1, staged=f"memory:/{tmp_path}/gone")

    with pytest.raises(FileNotFoundError) as raised:
        destination.publish([unreadable, *files], True)
    destination.discard()

    assert f"kept in memory:/{tmp_path}/.asyncmr-job" in raised.value.__notes__[0]
    with fsspec.open(files[0].staged) as part:
        assert part.read() == b"new"


@pytest.mark.parametrize("name", ["part-list.xlsx", "part-00000.bak"])
def test_overwrite_spares_a_file_that_only_looks_like_a_part(client, tmp_path, name):
    (tmp_path / "in").write_text("a")
    job = "wordcount", f"file:{tmp_path}/in", f"file:{tmp_path}/out"
    client.run(*job, compression="gzip")
    client.run(*job, overwrite=True)
    shutil.copy(tmp_path / "in", tmp_path / "out" / name)

    with pytest.raises(asyncmr.Error, match=f"no job wrote .*{name}"):
        client.run(*job, overwrite=True)
    assert (tmp_path / "out" / name).read_text() == "a"
