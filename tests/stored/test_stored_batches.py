"""Batch jobs go on from the Arrow data that an earlier version left between their tasks."""

import pyarrow.parquet
import pytest
from stored.make_fixture import start_from


@pytest.mark.parametrize("version", [1])
def test_stored_batch_jobs_go_on(own, tmp_path, version):
    client = start_from(own, f"batches-{version}.tar.gz")
    jobs = {status.name: client.job(status.id) for status in client.jobs()}

    assert set(jobs) == {"map", "reduce"}
    for name, job in jobs.items():
        job.wait()
        client.download(f"/{name}", tmp_path / name, merge=False)
        rows = pyarrow.parquet.read_table(tmp_path / name).to_pylist()
        totals = sorted((row["day"], row["shop"], row["cents"]) for row in rows)
        assert totals == [("mon", "a", 100), ("mon", "é", 200), ("tue", "a", 300)]
        # The tasks before the held one did not run again, so their stored data was read.
        held = {"map": -2, "reduce": -1}[name]
        assert {len(task.attempts) for task in job.tasks()[:held]} == {1}
