import gzip
import io
import json
from random import Random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import asyncmr

NOISE = "".join(f"lost {Random(n).random()}\n" for n in range(20_000))
CUT_SHORT = gzip.compress(NOISE.encode())[:-5000]


@pytest.mark.parametrize("job", ["wordcount", asyncmr.StreamingJob("sed 's/$/\t1/'")])
def test_no_record_of_a_file_that_fails_halfway_is_used(client, home, job):
    client.write(f"{home}/in/a.gz", CUT_SHORT)
    client.write(f"{home}/in/b", "kept\n")
    result = client.run(job, f"{home}/in", f"{home}/out", max_bad_files=1)

    assert client.read(f"{home}/out") == b"kept\t1\n"
    assert json.loads(client.read(f"{home}/out/_rejects"))["file"] == f"{home}/in/a.gz"
    assert result.counters["job"]["bad_files"] == 1


def test_one_too_many_fails_the_job_and_is_named(client, home):
    for name in "ab":
        client.write(f"{home}/in/{name}.gz", CUT_SHORT)
    with pytest.raises(asyncmr.JobFailed, match=r"(?s)more than 1 files .*in/a\.gz"):
        client.run("wordcount", f"{home}/in", max_bad_files=1)
    assert len(client.run("wordcount", f"{home}/in", max_bad_files=2).rejects) == 2


def test_parquet_that_is_cut_or_damaged_in_a_late_row_group(client, home):
    pq.write_table(pa.table({"n": range(4000)}), file := io.BytesIO(), row_group_size=1000)
    good = file.getvalue()
    at = pq.read_metadata(file).row_group(3).column(0).dictionary_page_offset
    for name, data in {
        "a": good,
        "b": good[:-9],
        "c": good[:at] + bytes(99) + good[at + 99 :],
    }.items():
        client.write(f"{home}/in/{name}", data)

    result = client.run(asyncmr.BatchJob, f"{home}/in", max_bad_files=2, split_size=8000)
    assert [row["n"] for _, row in result] == list(range(4000))
    assert [reject["file"][-1] for reject in result.rejects] == ["b", "c"]


def test_a_file_within_max_bad_records_is_still_read(client, home):
    client.write(f"{home}/in/a", "1\nbad\n")
    client.write(f"{home}/in/b", "2\nbad\nbad\n")
    options = {"input_format": "jsonl", "max_bad_records": 1, "max_bad_files": 1}
    result = client.run(asyncmr.Job, f"{home}/in", **options)
    assert ([value for _, value in result], len(result.rejects)) == ([1], 2)
