"""The compared jobs on Spark DataFrames and DuckDB, which run no Python for a record."""

import os

ROUNDS = 10
# Each job's inputs, as their separator and columns. They are the tables `a` and `b`.
_LINES, _EVENTS = ("\x01", {"line": "string"}), ("\t", {"u": "string", "t": "long", "p": "string"})
_INPUTS = {
    "wordcount": [_LINES],
    "group": [_EVENTS],
    "sort": [("\t", {"k": "string", "v": "string"})],
    "jsonl": [(None, {"page": "string", "status": "int"})],
    "join": [("\t", {"u": "string", "name": "string", "country": "string"}), _EVENTS],
    "pagerank": [(" ", {"source": "int", "target": "int"})],
}
_SHARED = {
    "sort": "SELECT * FROM a ORDER BY k",
    "jsonl": "SELECT page, count(*) FROM a WHERE status >= 500 GROUP BY page",
    "join": "SELECT * FROM a JOIN b USING (u)",
    "pagerank": "SELECT page, printf('%.4f', rank) FROM ranks",
}
_COUNT_WORDS = "SELECT w, count(*) FROM (SELECT {}(split(line, ' ')) w FROM a) GROUP BY w"
_LINKS = "SELECT *, 1e0 / count(*) OVER (PARTITION BY source) AS share FROM a"
_FIRST_RANKS = "SELECT DISTINCT source AS page, 1e0 AS rank FROM links"
_NEXT_RANKS = """SELECT target AS page, 0.15 + 0.85 * sum(rank * share) AS rank
                 FROM links JOIN ranks ON source = page GROUP BY target"""


def spark_session():
    from pyspark.sql import SparkSession

    settings = {
        "ui.enabled": "false",
        "driver.host": "127.0.0.1",
        "driver.bindAddress": "127.0.0.1",
        "driver.memory": "4g",
        "python.worker.memory": "2g",
        "sql.shuffle.partitions": "2",
        "sql.autoBroadcastJoinThreshold": "64m",
    }
    builder = SparkSession.builder.master("local[2]")
    session = builder.config(map={f"spark.{k}": v for k, v in settings.items()}).getOrCreate()
    session.sparkContext.setLogLevel("ERROR")
    return session


def dataframes(job, target, *sources):
    session = spark_session()
    if job == "sort":  # As whole lines, which spares it the parsing.
        session.read.text(*sources).orderBy("value").write.text(target)
        return
    for name, source, (separator, columns) in zip("ab", sources, _INPUTS[job], strict=False):
        read = session.read.schema(", ".join(map(" ".join, columns.items())))
        if len(columns) == 1:
            table = read.text(source)
        else:
            table = read.csv(source, sep=separator) if separator else read.json(source)
        table.createOrReplaceTempView(name)
    if job == "pagerank":
        for name, query in _ranking():
            session.sql(query).localCheckpoint().createOrReplaceTempView(name)
    own = {
        "wordcount": _COUNT_WORDS.format("explode"),
        "group": """SELECT u, concat(sort_array(collect_list(t))[int(count(*) / 2)], ' ',
                    size(collect_set(p))) FROM a GROUP BY u""",
    }
    session.sql((_SHARED | own)[job]).write.csv(target, sep="\t")


def duckdb(job, target, *sources):
    import duckdb

    database = duckdb.connect(config={"threads": 2, "preserve_insertion_order": job == "sort"})
    for name, source, (separator, columns) in zip("ab", sources, _INPUTS[job], strict=False):
        reader = f"read_json('{source}', format='newline_delimited'"
        if separator:
            reader = f"read_csv('{source}', delim='{separator}', header=false, quote=''"
        database.sql(f"CREATE VIEW {name} AS FROM {reader}, auto_detect=false, columns={columns})")
    if job == "pagerank":
        for name, query in _ranking():
            database.sql(f"CREATE OR REPLACE TABLE {name} AS {query}")
    own = {
        "wordcount": _COUNT_WORDS.format("unnest"),
        "group": """SELECT u, list_sort(list(t))[count(*) // 2 + 1] || ' ' || count(DISTINCT p)
                    FROM a GROUP BY u""",
    }
    os.mkdir(target)
    form = "delimiter '\t', header false, quote ''"
    database.sql(f"COPY ({(_SHARED | own)[job]}) TO '{target}/part' ({form})")


def _ranking():
    return [("links", _LINKS), ("ranks", _FIRST_RANKS), *[("ranks", _NEXT_RANKS)] * ROUNDS]
