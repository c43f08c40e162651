"""Today's data tools, on the gateway."""

import random
import re
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Barrier

import pytest

from support import commands
from support.cluster import TOKEN

pytestmark = pytest.mark.slow


@pytest.fixture
def options(endpoint):
    """As Polars and deltalake take them."""
    keys = {"aws_access_key_id": "admin", "aws_secret_access_key": TOKEN}
    return keys | {
        "aws_endpoint_url": endpoint,
        "aws_region": "us-east-1",
        "aws_allow_http": "true",
    }


def test_s3fs(endpoint, client, home):
    import s3fs

    files = s3fs.S3FileSystem(key="admin", secret=TOKEN, endpoint_url=endpoint)
    top = home[1:]
    data = random.Random(1).randbytes(11 << 20)
    with files.open(f"{top}/a/large", "wb", block_size=5 << 20) as file:
        file.write(data)
    with files.open(f"{top}/a/large", "ab") as file:
        file.write(b"more")
    files.pipe(f"{top}/a/deep/small", b"x")
    files.copy(f"{top}/a", f"{top}/b", recursive=True)
    files.rm(f"{top}/a", recursive=True)

    assert files.find(top) == [f"{top}/b/deep/small", f"{top}/b/large"]
    assert files.cat_file(f"{top}/b/large", start=-5) == data[-1:] + b"more"
    assert client.read(f"{home}/b/large") == data + b"more"
    files.rm(f"{top}/b", recursive=True)
    assert client.ls(home) == []


def test_pyarrow(endpoint, home):
    import pyarrow as pa
    import pyarrow.parquet as pq
    from pyarrow.fs import FileSelector, S3FileSystem

    files = S3FileSystem(
        access_key="admin", secret_key=TOKEN, endpoint_override=endpoint, region="us-east-1"
    )
    table, path = pa.table({"n": range(1000), "day": ["a", "b"] * 500}), f"{home[1:]}/sales"
    pq.write_to_dataset(table, path, partition_cols=["day"], filesystem=files)

    assert pq.read_table(path, filesystem=files).sort_by("n").to_pydict() == table.to_pydict()
    files.delete_dir(path)
    assert files.get_file_info(FileSelector(home[1:], recursive=True)) == []


def test_the_manuals_sql_over_a_jobs_output(options, cluster, home):
    manual = (Path(__file__).parents[2] / "docs/s3.md").read_text()
    code = re.search("```python\n(.*?)```", manual, re.DOTALL)[1].replace("/logs", home)
    env = cluster.env | {name.upper(): value for name, value in options.items()}

    assert commands.run([sys.executable, "-c", code], env=env).stdout == "[('/a', 50)]\n"


def test_two_delta_writers_lose_no_commit(options, home):
    import pyarrow as pa
    from deltalake import DeltaTable, write_deltalake

    url, together = f"s3:/{home}/delta", Barrier(2)

    def append(first):
        for number in range(first, first + 5):
            together.wait(60)
            write_deltalake(url, pa.table({"n": [number]}), mode="append", storage_options=options)

    write_deltalake(url, pa.table({"n": [0]}), storage_options=options)
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(append, [1, 6]))
    table = DeltaTable(url, storage_options=options)

    assert table.version() == 10
    assert sorted(table.to_pyarrow_table(engine="datafusion")["n"].to_pylist()) == list(range(11))


@pytest.mark.skipif(not shutil.which("rclone"), reason="needs rclone")
def test_rclone(endpoint, client, home, tmp_path):
    settings = {"TYPE": "s3", "PROVIDER": "Other", "ENDPOINT": endpoint, "UPLOAD_CUTOFF": "5M"}
    settings |= {"ACCESS_KEY_ID": "admin", "SECRET_ACCESS_KEY": TOKEN}
    env = {f"RCLONE_CONFIG_HERE_{name}": value for name, value in settings.items()}
    tree, remote = tmp_path / "tree", f"here:{home[1:]}"

    def rclone(*words):
        commands.run(["env", "-u", "AWS_CA_BUNDLE", "rclone", "--retries=1", *words], env=env)

    (tree / "d").mkdir(parents=True)
    for name, size in {"d/large é": 11 << 20, "small": 5, "gone": 0}.items():
        (tree / name).write_bytes(random.Random(size).randbytes(size))
    rclone("sync", tree, remote)
    (tree / "gone").unlink()
    rclone("sync", tree, remote)
    client.write(f"{home}/by the SDK", b"x")
    rclone("sync", remote, tmp_path / "back")
    (tree / "by the SDK").write_bytes(b"x")

    rclone("check", tree, remote)
    commands.run(["diff", "-r", tree, tmp_path / "back"])
