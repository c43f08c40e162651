"""One job on one peer, on two cores: peers.py PEER CLOCK JOB OUT IN...

With the clock `job`, it warms the peer up, and prints the seconds that the job then takes.
"""

import os
import subprocess
import sys
import tempfile
import time
from functools import cache
from itertools import islice
from operator import add
from pathlib import Path

import msgspec
from logic import event, keyed, link, rank_of, span, tsv
from sql_peers import ROUNDS, dataframes, duckdb, spark_session

HERE = Path(__file__).parent
os.environ.update(PYSPARK_PYTHON=sys.executable, PYTHONPATH=str(HERE), SPARK_LOCAL_IP="127.0.0.1")


def rdds(job, target, source, *more):
    context = spark_session().sparkContext
    lines = context.textFile(source)
    match job:
        case "wordcount":
            result = lines.flatMap(lambda line: ((w, 1) for w in line.split())).reduceByKey(add, 2)
        case "group":
            result = lines.map(event).groupByKey(2).mapValues(span)
        case "jsonl":
            errors = lines.mapPartitions(parsed).filter(lambda request: request["status"] >= 500)
            result = errors.map(lambda request: (request["page"], 1)).reduceByKey(add, 2)
        case "join":
            result = lines.map(keyed).join(context.textFile(*more).map(keyed), 2).mapValues(tsv)
        case "pagerank":
            links = lines.map(link).groupByKey(2).mapValues(list).cache()
            ranks = links.mapValues(lambda _: 1.0)
            for _ in range(ROUNDS):
                shares = links.join(ranks, 2).flatMap(lambda pair: spread(*pair[1]))
                ranks = shares.reduceByKey(add, 2).mapValues(rank_of)
            result = ranks.mapValues("{:.4f}".format)
    result.map(tsv).saveAsTextFile(target)


def parsed(lines):
    """With the parser that asyncmr's `jsonl` format uses."""
    return map(msgspec.json.Decoder().decode, lines)


def spread(targets, rank):
    share = rank / len(targets)
    return ((target, share) for target in targets)


@cache
def dask_client():
    from distributed import Client

    return Client(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None)


def dask(job, target, source):
    import dask.bag

    assert job == "wordcount"
    dask_client()
    lines = dask.bag.read_text(source, blocksize="32MiB")
    lines.map(str.split).flatten().frequencies().map(tsv).to_textfiles(target + "/*.txt")


def hadoop(job, target, source):
    """Java jobs on the local runner that PySpark's jars bring. The JVM times its second run."""
    import pyspark

    classes, warm_up = Path(target).with_name("classes"), Path(target).with_name("warm-up")
    path = f"{Path(pyspark.__file__).parent}/jars/*:{classes}"
    compiler = ["javac", "-proc:none", "-cp", path, "-d", classes, HERE / "Jobs.java"]
    subprocess.run(compiler, check=True)
    java = ["java", "-Xmx4g", "-XX:+UseParallelGC", "-cp", path]
    subprocess.run([*java, "Jobs", job, source, warm_up, target], check=True)


def first_lines(source, folder):
    with open(source, "rb") as whole, open(path := Path(folder, Path(source).name), "wb") as head:
        head.writelines(islice(whole, 200_000))
    return str(path)


def main(peer, clock, job, target, *sources):
    if peer == "Hadoop":
        hadoop(job, target, *sources)
        return
    run = {"Spark RDDs": rdds, "Spark DataFrames": dataframes, "DuckDB": duckdb, "Dask": dask}[peer]
    if clock == "job":
        with tempfile.TemporaryDirectory() as scratch:
            # The time of RDDs goes to Python, which a longer warm-up would not make faster.
            inputs = [first_lines(each, scratch) for each in sources] if run is rdds else sources
            run(job, f"{scratch}/out", *inputs)
        os.sync()
    started = time.perf_counter()
    run(job, target, *sources)
    print(time.perf_counter() - started)


if __name__ == "__main__":
    main(*sys.argv[1:])
