"""The same jobs on a real standalone Spark master and worker."""

import json
import os
import re
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pyspark
import pytest

from support import commands
from support.examples import CASES, FOLDER
from support.ports import free_port
from support.waiting import until

HOME = Path(pyspark.__file__).parent


@pytest.fixture(scope="module")
def spark(tmp_path_factory):
    """Runs `asyncmr run` there."""
    folder, port = tmp_path_factory.mktemp("spark"), free_port()
    master = f"spark://127.0.0.1:{port}"
    (folder / "spark-defaults.conf").write_text(
        "spark.ui.enabled false\nspark.master.rest.enabled false\n"
    )
    env = {"SPARK_HOME": str(HOME), "SPARK_LOCAL_IP": "127.0.0.1", "SPARK_CONF_DIR": str(folder)}
    env |= {"PYSPARK_PYTHON": sys.executable, "SPARK_PUBLIC_DNS": "127.0.0.1"}
    servers = {
        "master.Master": ["--port", str(port)],
        "worker.Worker": ["--cores", "2", "--memory", "2g", "--work-dir", folder / "work", master],
    }
    with ExitStack() as stack:
        log = stack.enter_context((folder / "log").open("w"))
        for name, flags in servers.items():
            command = [HOME / "bin/spark-class", f"org.apache.spark.deploy.{name}"]
            command += ["--host", "127.0.0.1", "--webui-port", "0", *flags]
            process = subprocess.Popen(command, env=os.environ | env, stdout=log, stderr=log)
            stack.enter_context(process)
            stack.callback(process.terminate)
        until(lambda: "Successfully registered with master" in (folder / "log").read_text(), 120)

        def run(*words, **options):
            engine = "--engine", "spark", "--master", master
            return commands.asyncmr("run", *words, *engine, env=env, timeout=600, **options)

        yield run


def flags_of(case):
    named = case.inputs.items() if isinstance(case.inputs, dict) else []
    flags = [word for name, path in named for word in ("-I", f"{name}={path}")] or [
        "-i",
        case.inputs,
    ]
    for name, value in ({"reducers": 2} | case.options).items():
        flags += ["--file", *value] if name == "files" else [f"--{name.replace('_', '-')}", value]
    return flags


def records(folder):
    """Floats are rounded, since the engines may add them in another order."""
    lines = (line for path in folder.glob("part-*") for line in path.read_text().splitlines())
    return sorted(re.sub(r"\d+\.\d{9,}", lambda n: f"{float(n[0]):.8f}", line) for line in lines)


@pytest.mark.parametrize("name", CASES)
def test_an_example_gives_the_same_records_on_both_engines(spark, tmp_path, name):
    words = FOLDER / f"{name}.py", *flags_of(CASES[name](tmp_path))
    commands.asyncmr("run", *words, "-o", tmp_path / "own")
    spark(*words, "-o", tmp_path / "spark")

    assert records(tmp_path / "spark") == records(tmp_path / "own") != []
    assert not list(tmp_path.glob(".*"))


def test_order_counters_and_bad_records_carry_over(spark, tmp_path):
    (tmp_path / "in").write_bytes(b"".join(b"w%d\n" % (n * 7 % 500) for n in range(500)) + b"\xff")
    flags = (
        "-i",
        "in",
        "-o",
        "out",
        "-r",
        3,
        "--ordered",
        "--max-bad-records",
        1,
        "--split-size",
        999,
    )
    said = spark("wordcount", *flags, cwd=tmp_path).stderr
    words = "".join(path.read_text() for path in sorted(tmp_path.glob("out/part-*"))).split()[::2]

    assert words == sorted(f"w{n}" for n in range(500))
    assert "map_input_records=500" in said
    assert "not valid utf-8" in json.loads((tmp_path / "out/_rejects").read_text())["error"]


def test_a_failure_shows_the_users_traceback_and_leaves_nothing(spark, tmp_path):
    (tmp_path / "in").write_text("not a request")
    said = spark(FOLDER / "sessions.py", "-i", "in", "-o", "out", cwd=tmp_path, status=1).stderr

    assert 'File "sessions.py"' in said and "record 'not a request'" in said
    assert os.listdir(tmp_path) == ["in"]


@pytest.mark.parametrize(
    ("flag", "value"), [("queue", "q"), ("replication", 2), ("url", "127.0.0.1:9")]
)
def test_what_spark_cannot_honour_is_refused_by_name(spark, tmp_path, flag, value):
    said = spark("sort", "-i", "in", "-o", "out", f"--{flag}", value, cwd=tmp_path, status=2).stderr

    assert re.search(f"cannot honour.*{flag}", said)


def test_a_batch_job_with_a_side_directory_writes_partitions_that_spark_reads(spark, tmp_path):
    (tmp_path / "job.py").write_text(
        "import asyncmr\n"
        "class Totals(asyncmr.BatchJob, output_mode='partitions'):\n"
        "    group_by = partition_by = ['day']\n"
        "    reduce = {'total': ('n', 'sum')}\n"
        "    def setup(self): open('model/deep/file').close()\n"
    )
    (tmp_path / "model/deep").mkdir(parents=True)
    (tmp_path / "model/deep/file").touch()
    for days in ["a/b", "c", None, "a/b"], ["c"] * 4:
        pq.write_table(pa.table({"day": days, "n": [1, 2, 3, 4]}), tmp_path / "in")
        spark("job.py", "-i", "in", "-o", "out", "-r", 2, "--file", "model", cwd=tmp_path)

    script = (
        "from pyspark.sql import SparkSession as S\n"
        "session = S.builder.master('local').config('spark.ui.enabled', False).getOrCreate()\n"
        "print([tuple(row) for row in session.read.parquet('out').sort('total').collect()])"
    )
    env = os.environ | {"SPARK_LOCAL_IP": "127.0.0.1"}
    said = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, env=env, text=True)
    assert said.strip() == "[(3, None), (5, 'a/b'), (10, 'c')]"
