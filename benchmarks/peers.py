"""One job on one peer, on two cores: peers.py PEER JOB OUT IN...

Prints the seconds that the job took on a cluster that was up and warm.
"""

import json
import subprocess
import sys
import tempfile
import time
from operator import add
from pathlib import Path

from logic import event, keyed, link, rank_of, span, tsv

HERE = Path(__file__).parent


def spark(job, target, source, *more):
    from pyspark import SparkConf, SparkContext

    conf = SparkConf().setMaster("local[2]").set("spark.ui.enabled", "false")
    conf.set("spark.driver.host", "127.0.0.1").set("spark.driver.bindAddress", "127.0.0.1")
    context = SparkContext(conf=conf, pyFiles=[str(HERE / "logic.py")])
    context.setLogLevel("ERROR")
    context.parallelize(range(2), 2).map(lambda n: (n, n)).reduceByKey(add).count()
    started = time.perf_counter()
    lines = context.textFile(source)
    match job:
        case "wordcount":
            result = lines.flatMap(lambda line: ((w, 1) for w in line.split())).reduceByKey(add, 2)
        case "group":
            result = lines.map(event).groupByKey(2).mapValues(span)
        case "jsonl":
            errors = lines.map(json.loads).filter(lambda request: request["status"] >= 500)
            result = errors.map(lambda request: (request["page"], 1)).reduceByKey(add, 2)
        case "join":
            result = lines.map(keyed).join(context.textFile(*more).map(keyed), 2).mapValues(tsv)
        case "pagerank":
            links = lines.map(link).groupByKey(2).mapValues(list).cache()
            ranks = links.mapValues(lambda _: 1.0)
            for _ in range(10):
                shares = links.join(ranks, 2).flatMap(lambda pair: spread(*pair[1]))
                ranks = shares.reduceByKey(add, 2).mapValues(rank_of)
            result = ranks.mapValues("{:.4f}".format)
    result.map(tsv).saveAsTextFile(target)
    return started, time.perf_counter()


def spread(targets, rank):
    share = rank / len(targets)
    return ((target, share) for target in targets)


def dask(job, target, source):
    import dask.bag
    from distributed import Client

    assert job == "wordcount"
    with Client(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None):
        with tempfile.TemporaryDirectory() as scratch:  # Its workers import what the job needs.
            words = dask.bag.from_sequence(["a b"], 2).map(str.split).flatten()
            words.frequencies().map(tsv).to_textfiles(scratch + "/*.txt")
        started = time.perf_counter()
        lines = dask.bag.read_text(source, blocksize="32MiB")
        lines.map(str.split).flatten().frequencies().map(tsv).to_textfiles(target + "/*.txt")
        return started, time.perf_counter()


def hadoop(job, target, source):
    """Java jobs on the local runner that PySpark's jars bring, with the start of the JVM."""
    import pyspark

    classes = Path(target).with_name("classes")
    path = f"{Path(pyspark.__file__).parent}/jars/*:{classes}"
    if not classes.exists():
        compiler = ["javac", "-proc:none", "-cp", path, "-d", classes, HERE / "Jobs.java"]
        subprocess.run(compiler, check=True)
    started = time.perf_counter()
    java = ["java", "-Xmx4g", "-XX:+UseParallelGC", "-cp", path]
    subprocess.run([*java, "Jobs", job, source, target], check=True)
    return started, time.perf_counter()


if __name__ == "__main__":
    started, ended = {"spark": spark, "dask": dask, "hadoop": hadoop}[sys.argv[1]](*sys.argv[2:])
    print(ended - started)
