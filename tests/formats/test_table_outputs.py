"""The parts of an output are one table, to other tools and when they are joined."""

import gzip
import io
import tarfile

import duckdb
import pandas
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import asyncmr

ABSENT = "absent"


class Rows(asyncmr.Job):
    """Each of the given rows in a part of its own."""

    params = {"rows": []}

    def map(self, offset, line):
        yield from enumerate(self.params["rows"])

    def partition(self, index, reducers):
        return index

    def reduce(self, index, rows):
        yield None, next(rows)


class Copy(asyncmr.Job):
    def map(self, key, row):
        yield None, row


@pytest.fixture
def write(client, home):
    def write_rows(rows, output=f"{home}/out", job=Rows, **options):
        options = {"reducers": len(rows), "params": {"rows": rows}} | options
        return client.run(job, f"{home}/in", output, **options)

    client.write(f"{home}/in", "x")
    return write_rows


@pytest.mark.parametrize("place", ["cluster", "local"])
@pytest.mark.parametrize("first", [ABSENT, None, 8])
@pytest.mark.slow
def test_parquet_parts_have_one_schema(client, home, write, tmp_path, first, place):
    rows = [{"n": 0} | ({} if first == ABSENT else {"price": first}), {"n": 1, "price": 9.6}]
    output = f"{home}/out" if place == "cluster" else f"file:{tmp_path}/out"
    result = write(rows, output, output_format="parquet")
    if place == "cluster":
        client.download(output, tmp_path / "out", merge=False)
    parts = sorted((tmp_path / "out").glob("part-*"))
    expected = [(0, None if first == ABSENT else first), (1, 9.6)]

    assert duckdb.read_parquet(list(map(str, parts))).fetchall() == expected
    assert pandas.read_parquet(tmp_path / "out")["price"][1] == 9.6
    assert result.counters["job"]["output_bytes"] == sum(part.stat().st_size for part in parts)


def test_parts_that_cannot_be_one_table_are_refused_by_column(client, home, write):
    with pytest.raises(asyncmr.JobFailed, match="cannot be one table: the column 'a' has both"):
        write([{"a": 1}, {"a": "x"}], output_format="parquet")

    assert not client.exists(f"{home}/out")


def test_rows_carry_the_columns_of_their_subdirectories(client, home, write):
    class ByRegion(Rows):
        def subdirectory(self, key, row):
            return f"region={row.pop('region')}"

    write(
        [{"region": "eu", "n": 1}, {"region": "us", "n": 2.5}],
        job=ByRegion,
        output_format="parquet",
    )
    rows = [row for _, row in client.run(Copy, f"{home}/out", input_format="parquet")]

    assert rows == [{"n": 1, "region": "eu"}, {"n": 2.5, "region": "us"}]


@pytest.mark.parametrize("pack", [gzip.compress, bytes])
def test_parquet_named_gz_is_read_however_it_was_compressed(client, home, pack):
    pq.write_table(pa.table({"a": [1]}), file := io.BytesIO(), compression="gzip")
    client.write(f"{home}/s.parquet.gz", pack(file.getvalue()))

    assert list(client.run(Copy, home, input_format="parquet")) == [(None, {"a": 1})]


def test_every_csv_part_can_be_read(client, home, write):
    write([{"a": 1}], output_format="csv", reducers=2)
    parts = client.glob(f"{home}/out/part-*")

    assert [len(pandas.read_csv(io.BytesIO(client.read(part)))) for part in parts] == [1]


@pytest.mark.parametrize("codec", ["none", "gzip"])
@pytest.mark.slow
def test_csv_parts_are_joined_under_one_header(cluster, client, home, write, tmp_path, codec):
    write(
        [{"a": 1, "b\n": 2}, {"b\n": 4, "a": 3}, {"c": "é"}], output_format="csv", compression=codec
    )
    table, output = 'a,"b\n",c\r\n1,2,\r\n3,4,\r\n,,é\r\n'.encode(), f"{home}/out"
    cluster.cli("fs", "getmerge", f"{output}/part-*", tmp_path / "merged")
    joined = client.read(output)

    assert (gzip.decompress(joined) if codec == "gzip" else joined) == table
    assert cluster.http("GET", f"/v1/files{output}").body == joined
    assert (tmp_path / "merged").read_bytes() == joined
    assert b"".join(client.read(output, start=at, size=5) for at in range(0, 200, 5)) == joined
    assert cluster.cli("fs", "text", output, text=False).stdout == table
    for part in client.glob(f"{output}/part-*"):
        found = pandas.read_csv(
            io.BytesIO(client.read(part)), compression=codec.replace("none", "infer")
        )
        assert found.shape == (1, 3)


def test_large_csv_parts_are_joined_on_the_direct_route_too(client, home, write):
    class Large(Rows):
        def reduce(self, index, rows):
            yield None, {"a": str(index) * (3 << 20)}

    write([0, 1], job=Large, output_format="csv")

    assert client.read(f"{home}/out").split() == [b"a", b"0" * (3 << 20), b"1" * (3 << 20)]


@pytest.mark.slow
def test_parquet_parts_are_never_joined(cluster, client, home, write, tmp_path):
    write([{"a": 1}], f"{home}/one", output_format="parquet")
    write([{"a": 1}, {"a": 2}], output_format="parquet")

    assert pandas.read_parquet(io.BytesIO(client.read(f"{home}/one"))).shape == (1, 1)
    with pytest.raises(asyncmr.Conflict, match="asyncmr fs get"):
        client.read(f"{home}/out")
    for source in f"{home}/out", f"{home}/out/part-*":
        assert (
            "do not join" in cluster.cli("fs", "getmerge", source, tmp_path / "f", status=1).stderr
        )
    assert list(tmp_path.iterdir()) == []


def test_stdout_gets_one_table(cluster, client, home):
    client.write(f"{home}/f", "a b c d e f")
    run = "run", "wordcount", "-i", home, "--output-format"

    assert "give the job an output" in cluster.cli(*run, "parquet", status=1).stderr
    assert cluster.cli(*run, "csv", "-r", 2).stdout.count("key,value") == 1


def test_a_doubtful_delimiter_is_a_warning_of_the_job(client, home):
    client.write(f"{home}/f", "p,q\n8,9\n")

    [warning] = client.run(Copy, home, input_format="tsv").status.warnings

    assert warning.startswith(f"{home}/f is read as one column")


def test_a_compressed_archive_is_refused_as_one(client, home):
    with tarfile.open(fileobj=(file := io.BytesIO()), mode="w:gz") as archive:
        archive.add(__file__, "a.txt")
    client.write(f"{home}/a.tar.gz", file.getvalue())

    with pytest.raises(asyncmr.JobFailed, match="is a tar archive"):
        client.run("wordcount", home)


@pytest.mark.parametrize("place", ["cluster", "local"])
def test_a_glob_reaches_every_depth_and_counts_what_it_skips(client, home, tmp_path, place):
    for name in "a.log", "x/b.log", "x/y/c.log", "x/_d.log", "x/.e.log", "x/f.txt":
        (path := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(path.stem)
    client.upload(tmp_path, home)

    result = client.run(
        "wordcount", f"{home if place == 'cluster' else f'file:{tmp_path}'}/**/*.log"
    )

    assert dict(result) == {"a": 1, "b": 1, "c": 1}
    assert result.counters["job"]["hidden_files_skipped"] == 2
    assert ".e.log is not read" in result.status.warnings[0]
