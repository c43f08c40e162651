"""A file's first records, as the status page gets them."""

import io
import os
import random

import pyarrow
import pyarrow.parquet
import pytest

from asyncmr import formats
from asyncmr.base import compression, limits


def preview(cluster, path):
    return cluster.http("GET", f"/internal/page/preview{path}")


def packed(data, codec):
    with compression.open_compressed(out := io.BytesIO(), codec, "wb") as file:
        file.write(data)
    return out.getvalue()


@pytest.mark.parametrize("suffix", [".zst", ".bz2", ".xz", ".GZ", ".deflate"])
def test_compressed_text_has_the_records_that_a_job_reads(cluster, client, home, suffix):
    text = "".join(f"línea {number}\n" for number in range(60)).encode()
    client.write(path := f"{home}/in{suffix}", packed(text, compression.codec_of(suffix)))

    found = preview(cluster, path).json

    assert found["records"] == [[str(at), line] for at, line in client.records(path)][:50]
    assert (found["format"], found["has_more"], found["problem"]) == ("text", True, None)


def test_msgpack_is_read_without_unpickling(cluster, client, home, tmp_path):
    class MakesADirectory:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    pairs = [(("a", 1), {"n": (1 << 63) + 1}), ("b", MakesADirectory())]
    formats.Msgpack().write(file := io.BytesIO(), iter(pairs))
    client.write(f"{home}/part-00000", file.getvalue())

    plain, pickled = preview(cluster, f"{home}/part-00000").json["records"]

    assert plain == ["('a', 1)", "{'n': 9223372036854775809}"]
    assert pickled[1].startswith("<a pickled value of")
    assert not (tmp_path / "ran").exists()


def test_parquet_is_read_across_blocks(cluster, client, home):
    table = pyarrow.table(
        {"n": range(5000), "noise": [random.randbytes(40).hex() for _ in range(5000)]}
    )
    pyarrow.parquet.write_table(table, file := io.BytesIO())
    client.write(f"{home}/day=1/part", file.getvalue(), block_size=100_000)

    found = preview(cluster, f"{home}/day=1/part").json

    expected = client.records(f"{home}/day=1/part", input_format="parquet")
    assert found["records"] == [[repr(key), repr(row)] for key, row in expected][:50]


def test_a_bad_record_is_reported_after_those_before_it(cluster, client, home):
    client.write(f"{home}/a.jsonl", f'"{"x" * 2998}"\nnot json\n')

    found = preview(cluster, f"{home}/a.jsonl").json

    assert [value[-30:] for _, value in found["records"]] == ["xxxxxx … 1,000 more characters"]
    assert "not one whole JSON value" in found["problem"]
    assert preview(cluster, home).message == f"{home} is a directory"
    assert "unknown format" in preview(cluster, f"{home}/a.jsonl?format=avro").message


def test_a_file_that_unpacks_without_end_is_given_up(cluster, client, home):
    client.write(f"{home}/a.zst", packed(b"x" * 16 * limits.MIB, "zstd") * 1000)

    found = preview(cluster, f"{home}/a.zst").json

    assert found["records"] == []
    assert "longer than the limit" in found["problem"]
