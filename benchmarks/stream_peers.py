"""One continuous job on a peer, on two cores: stream_peers.py PEER JOB IN [OUT]

`running` prints each page's count whenever it changes, with the time, until it is killed.
`windows` and `python-windows` count each page's clicks by the minute, and print their seconds.
"""

import json
import os
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from logic import click

HERE = Path(__file__).parent
JSON, TSV = {"format": "json"}, {"format": "csv", "csv.field-delimiter": "\t"}
FLINK_TIME = "TO_TIMESTAMP_LTZ(CAST(`time` * 1000 AS BIGINT), 3)"
# Flink reads the files in no order, so its watermark must stay behind them all.
FLINK_WATERMARK = "ts - INTERVAL '2' DAY"


def show(counts):
    print("".join(f"{time.time()} {page} {count}\n" for page, count in counts), end="", flush=True)


def spark(job, source, target=None):
    from pyspark.sql import SparkSession, functions

    os.environ["PYSPARK_PYTHON"] = sys.executable
    settings = {
        "spark.master": "local[2]",
        "spark.ui.enabled": "false",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.driver.memory": "4g",
        "spark.sql.shuffle.partitions": "2",
        "spark.sql.streaming.noDataMicroBatches.enabled": str(job != "running"),
        # Above this many new files, it would start a job just to list them.
        "spark.sql.sources.parallelPartitionDiscovery.threshold": "100000",
    }
    session = SparkSession.builder.config(map=settings).getOrCreate()
    session.sparkContext.setLogLevel("ERROR")
    session.sparkContext.addPyFile(str(HERE / "logic.py"))
    columns = "page string, time double"

    def clicks(path):
        if job != "python-windows":
            return session.readStream.schema(columns).json(path)
        parsed = functions.udf(click, columns, useArrow=True)("value").alias("click")
        return session.readStream.text(path).select(parsed).select("click.*")

    def count_windows(path, output):
        timed = clicks(path).withColumn("at", functions.timestamp_seconds("time"))
        counts = timed.withWatermark("at", "10 seconds").groupBy(
            functions.window("at", "1 minute"), "page"
        )
        rows = counts.count().select("page", functions.unix_seconds("window.start"), "count")
        writer = rows.writeStream.format("csv").option("sep", "\t").trigger(availableNow=True)
        writer.option("checkpointLocation", tempfile.mkdtemp()).start(output).awaitTermination()

    if job == "running":
        writer = clicks(source).groupBy("page").count().writeStream.outputMode("update")
        writer = writer.option("checkpointLocation", tempfile.mkdtemp())
        writer.foreachBatch(lambda changed, _: show(changed.collect())).start().awaitTermination()
    timed_after_warming_up(count_windows, source, target)


def flink_tables(job):
    from pyflink.common import Configuration
    from pyflink.datastream import StreamExecutionEnvironment
    from pyflink.table import StreamTableEnvironment

    configuration = Configuration()
    for name, value in {
        "parallelism.default": "2",
        "rest.bind-address": "127.0.0.1",
        "jobmanager.bind-host": "127.0.0.1",
        "taskmanager.bind-host": "127.0.0.1",
        "taskmanager.memory.managed.size": "1g",
        "table.local-time-zone": "UTC",
        "pipeline.object-reuse": "true",
        "python.executable": sys.executable,
        "python.files": str(HERE / "logic.py"),
        "python.fn-execution.bundle.size": "100000",
        "execution.checkpointing.dir": f"file://{tempfile.mkdtemp()}",
        "execution.checkpointing.interval": "50 ms" if job == "running" else "10 s",
    }.items():
        configuration.set_string(name, value)
    streams = StreamExecutionEnvironment.get_execution_environment(configuration)
    return StreamTableEnvironment.create(streams)


def flink_files(tables, name, columns, path, options):
    options = {"connector": "filesystem", "path": path, **options}
    listed = ", ".join(f"'{option}' = '{value}'" for option, value in options.items())
    tables.execute_sql(f"CREATE TABLE {name} ({columns}) WITH ({listed})")


def flink_parsed_in_python(tables, path):
    import pandas
    from pyflink.table import Schema
    from pyflink.table.udf import udf

    def parse(lines):
        return pandas.DataFrame(map(click, lines), columns=["page", "time"])

    flink_files(tables, "lines", "line STRING", path, TSV | {"csv.disable-quote-character": "true"})
    function = udf(parse, result_type="ROW<page STRING, `time` DOUBLE>", func_type="pandas")
    lines = tables.from_path("lines")
    parsed = tables.to_data_stream(lines.map(function(lines.line)).alias("page", "time"))
    schema = Schema.new_builder().column_by_expression("ts", FLINK_TIME)
    return tables.from_data_stream(parsed, schema.watermark("ts", FLINK_WATERMARK).build())


def flink_running(source):
    """A file of changes is committed with each checkpoint. `collect` is far slower than that."""
    tables, output, counts = flink_tables("running"), Path(tempfile.mkdtemp()), Counter()
    watched = JSON | {"source.monitor-interval": "20 ms"}
    flink_files(tables, "clicks", "page STRING", source, watched)
    rolling = {f"sink.rolling-policy.{what}-interval": "20 ms" for what in ("rollover", "check")}
    changes = rolling | {"format": "debezium-json"}
    flink_files(tables, "counts", "page STRING, n BIGINT", output, changes)
    tables.execute_sql("INSERT INTO counts SELECT page, COUNT(*) FROM clicks GROUP BY page")
    while True:
        for path in output.glob("part-*"):
            rows = filter(None, (json.loads(line)["after"] for line in path.read_text().split()))
            counts |= Counter(changed := {row["page"]: row["n"] for row in rows})
            show((page, counts[page]) for page in changed)
            path.unlink()
        time.sleep(0.003)


def flink(job, source, target=None):
    def count_windows(path, output):
        tables = flink_tables(job)
        if job == "windows":
            timing = f"ts AS {FLINK_TIME}, WATERMARK FOR ts AS {FLINK_WATERMARK}"
            flink_files(tables, "clicks", f"page STRING, `time` DOUBLE, {timing}", path, JSON)
        else:
            tables.create_temporary_view("clicks", flink_parsed_in_python(tables, path))
        flink_files(tables, "counts", "page STRING, began BIGINT, n BIGINT", output, TSV)
        tables.execute_sql(
            "INSERT INTO counts SELECT page, "
            "UNIX_TIMESTAMP(DATE_FORMAT(window_start, 'yyyy-MM-dd HH:mm:ss')), COUNT(*) "
            "FROM TUMBLE(TABLE clicks, DESCRIPTOR(ts), INTERVAL '1' MINUTE) "
            "GROUP BY page, window_start, window_end"
        ).wait()

    if job == "running":
        flink_running(source)
    timed_after_warming_up(count_windows, source, target)


def duckdb(job, source, target):
    """It has no continuous jobs, so it reads all files as one query."""
    import duckdb

    def count_windows(path, output):
        os.mkdir(output)
        clicks = f"read_json('{path}/*', columns={{page: text, time: double}})"
        query = f"SELECT page, floor(time / 60)::BIGINT * 60, count(*) FROM {clicks} GROUP BY ALL"
        duckdb.sql(f"SET threads = 2; COPY ({query}) TO '{output}/part-0' (sep '\t', header false)")

    assert job == "windows"
    timed_after_warming_up(count_windows, source, target)


def timed_after_warming_up(run, source, target):
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "in").mkdir()
        Path(scratch, "in/first.json").write_bytes(min(Path(source).iterdir()).read_bytes())
        run(f"{scratch}/in", f"{scratch}/out")
    started = time.perf_counter()
    run(source, target)
    print(time.perf_counter() - started)


if __name__ == "__main__":
    {"spark": spark, "flink": flink, "duckdb": duckdb}[sys.argv[1]](*sys.argv[2:])
