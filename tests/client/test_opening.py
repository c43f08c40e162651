"""`open` as a file that can seek, and `records`."""

import gzip
import io
import os
import subprocess
import sys
from random import Random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import asyncmr
from support.cluster import TOKEN

DATA = Random(0).randbytes(3 << 20)


def test_seeking_is_as_in_a_local_file(client, home):
    client.write(f"{home}/f", DATA, block_size="1MiB")
    random, local = Random(1), io.BytesIO(DATA)
    with client.open(f"{home}/f", start=5) as file:
        assert file.tell() == 5
        for _ in range(30):
            target, whence = random.randrange(len(DATA) + 100_000), random.randrange(3)
            offset = target - (0, file.tell(), len(DATA))[whence]
            assert file.seek(offset, whence) == local.seek(target)
            assert file.read(size := random.choice([1, 5000, 1 << 20])) == local.read(size)


def test_a_seek_never_lands_in_another_version(client, home):
    client.write(f"{home}/f", DATA)
    with client.open(f"{home}/f", start=2 << 20) as file:
        client.write(f"{home}/f", DATA[::-1], overwrite=True)
        file.seek(0)
        with pytest.raises(asyncmr.Conflict, match="was replaced"):
            file.read(1)


def test_pyarrow_reads_parquet_through_it_and_nothing_is_said_at_exit(cluster, client, home):
    pq.write_table(pa.table({"n": [1, 2], "noise": [DATA * 4, DATA[::-1]]}), file := io.BytesIO())
    client.write(f"{home}/f", file.getvalue())
    script = f"""
import asyncmr, pyarrow.parquet as pq
with asyncmr.Client() as client:
    print(pq.read_table(client.open("{home}/f"), columns=["n"])["n"].to_pylist())
    outlives = client.open("{home}/f")
    with client.open("{home}/f") as file:
        file.read(1)
outlives.close()
never_closed = asyncmr.Client().open("{home}/f")
"""
    environment = os.environ | {"ASYNCMR_URL": cluster.url, "ASYNCMR_TOKEN": TOKEN}
    ended = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True)
    assert (ended.stdout, ended.stderr, ended.returncode) == (b"[1, 2]\n", b"", 0)


async def test_records_are_what_map_gets(cluster, client, home, table):
    client.write(f"{home}/in/a.gz", gzip.compress(b"title\nk;v\n1;2\n"))
    client.write(f"{home}/in/b/c", "title\nk;v\r\n3;4\r\n")
    client.write(f"{home}/in/_hidden", "x")
    client.write(f"{home}/in/empty.gz", "")
    options = {"input_format": "csv", "skip_rows": 1}
    expected = list(client.run(asyncmr.Job, f"{home}/in", **options))

    assert len(expected) == 2 and list(client.records(f"{home}/in", **options)) == expected
    async with asyncmr.AsyncClient(cluster.url, TOKEN) as other:
        assert [pair async for pair in other.records(f"{home}/i*", **options)] == expected
    table.put("key", {"a": 1})
    assert list(client.records(f"table://{table.name}")) == [("key", {"a": 1})]
    with pytest.raises(asyncmr.NotFound):
        next(client.records(f"{home}/none"))
