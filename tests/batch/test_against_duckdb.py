"""Grouping gives DuckDB's answers, however the rows are divided, and with little memory too."""

import uuid
from datetime import date
from decimal import Decimal
from random import Random

import duckdb
import pyarrow as pa
import pytest

from support.batches import job

NAN, INF = float("nan"), float("inf")
# Each type has few values, so that groups have several rows. Sums of the floats are exact.
COLUMNS = {
    "small": (pa.int8(), [-128, -1, 0, 127]),
    "large": (pa.int64(), [-(1 << 50), 0, 7, 1 << 50]),
    "unsigned": (pa.uint64(), [0, 1, 1 << 53]),
    "real": (pa.float64(), [NAN, -NAN, 0.0, -0.0, 1.5, -2.25, INF, -INF]),
    "single": (pa.float32(), [NAN, 0.5, -4.0]),
    "money": (pa.decimal128(12, 2), [Decimal("0.01"), Decimal("-9999999999.99")]),
    "wide": (pa.decimal128(32, 10), [Decimal("1" * 20 + ".0000000001"), Decimal(-3)]),
    "flag": (pa.bool_(), [True, False]),
    "text": (pa.string(), ["", "a", "A", "a\0b", "é", "a" * 40]),
    "long_text": (pa.large_string(), ["x", "y"]),
    "coded": (pa.dictionary(pa.int8(), pa.string()), ["red", "green", "blue"]),
    "blob": (pa.binary(), [b"", b"\xff", b"\x00"]),
    "id": (pa.binary(16), [uuid.UUID(int=n).bytes for n in (1, 1 << 127)]),
    "nanos": (pa.timestamp("ns"), [1, 2, 1_700_000_000_123_456_789]),
    "day": (pa.date32(), [date(1, 1, 1), date(2024, 2, 29)]),
}
NESTED = {
    "tags": (pa.list_(pa.string()), [[], ["a", None], ["b"]]),
    "point": (pa.struct({"x": pa.int32(), "y": pa.list_(pa.float64())}), [{"x": 1, "y": [2.0]}]),
    "lookup": (pa.map_(pa.string(), pa.int64()), [[], [("k", 1)]]),
}
SUMMED = ["small", "large", "unsigned", "real", "single", "money", "wide"]
SQL = {"mean": "avg({})", "count_distinct": "count(DISTINCT {})"}


def random_table(random, rows):
    def column(kind, values):
        drawn = random.choices([*values, None], k=rows)
        if pa.types.is_dictionary(kind):
            return pa.array(drawn, kind.value_type).dictionary_encode().cast(kind)
        return pa.array(drawn, kind)

    return pa.table({name: column(*how) for name, how in (COLUMNS | NESTED).items()})


def random_case(seed):
    random = Random(seed)
    tables = [random_table(random, random.choice([0, 1, 40, 900])) for _ in range(3)]
    options = {
        "reducers": random.choice([1, 3]),
        "memory": random.choice(["64KiB", "256KiB", "64MiB"]),
        "split_size": random.choice([1 << 14, 1 << 30]),
        "ordered": random.random() < 0.4,
    }
    return random, tables, random.sample(list(COLUMNS), random.choice([1, 1, 2, 4])), options


def differences(ours, theirs, **tables):
    with duckdb.connect() as database:
        for name, table in tables.items():
            database.register(name, table)
        both = f"(({ours}) EXCEPT ALL ({theirs})) UNION ALL (({theirs}) EXCEPT ALL ({ours}))"
        return database.sql(both).to_arrow_table().to_pylist()


def check_sorted(table, keys):
    numbered = table.select(keys).append_column("n", pa.array(range(len(table)), pa.int64()))
    order = duckdb.from_arrow(numbered).order(", ".join([*keys, "n"])).select("n").fetchall()
    assert order == [(n,) for n in range(len(table))]


@pytest.mark.parametrize("seed", range(40))
def test_declared_aggregates(run, seed):
    random, tables, keys, options = random_case(seed)
    choices = [(column, function) for column in SUMMED for function in ("sum", "mean")]
    choices += [(c, function) for c in COLUMNS for function in ("min", "max", "count_distinct")]
    choices += [(column, "count") for column in [*COLUMNS, *NESTED, None, None, None]]
    if seed % 4 == 0:  # Keys that are grouped without a hash table.
        keys, quick = ["small"], {"small", "large", "real", "single", "tags", None}
        choices = [(c, f) for c, f in choices if c in quick and f != "count_distinct"]
    declared = {f"r{n}": how for n, how in enumerate(random.sample(choices, random.randint(0, 8)))}

    found = run(job(group_by=keys, reduce=declared), *tables, **options).table

    def rounded(expression, function):
        return f"({expression})::FLOAT" if function == "mean" else expression

    ours = [rounded(name, function) for name, (_, function) in declared.items()]
    theirs = [rounded(SQL.get(f, f + "({})").format(c or "*"), f) for c, f in declared.values()]
    assert found.schema.names == [*keys, *declared]
    assert not differences(
        f"SELECT {', '.join(keys + ours)} FROM found",
        f"SELECT {', '.join(keys + theirs)} FROM given GROUP BY {', '.join(keys)}",
        found=found,
        given=pa.concat_tables(tables),
    )
    if options["ordered"]:
        check_sorted(found, keys)


@pytest.mark.parametrize("seed", range(100, 120))
def test_a_reduce_method_gets_every_row_once_in_whole_sorted_groups(run, seed):
    _, tables, keys, options = random_case(seed)
    calls = []

    def reduce(self, table):
        calls.append(table)
        yield table

    options["memory"] = options["memory"].replace("64KiB", "512KiB").replace("256", "1024")
    finished = run(job(group_by=keys, reduce=reduce), *tables, **options)

    given, by = pa.concat_tables(tables), ", ".join(keys)
    groups = [len(duckdb.from_arrow(table).select(by).distinct()) for table in [given, *calls]]
    assert groups[0] == sum(groups[1:]) == finished.counters.get("reduce_input_groups", 0)
    for table in [*calls, *[finished.table for _ in calls[:1] if options["ordered"]]]:
        check_sorted(table, keys)
    if len(given):
        assert not differences("FROM found", "FROM given", found=finished.table, given=given)


def test_a_map_only_job_keeps_every_type_and_value(run):
    given = random_table(Random(0), 500)
    found = run(job(batch_rows=64), given).table

    assert [str(kind) for kind in found.schema.types if "dictionary" not in str(kind)] == [
        str(kind).replace("item:", "element:").replace("int64>", "int64 ('lookup')>")
        for kind in given.schema.types
        if "dictionary" not in str(kind)
    ]
    assert not differences("FROM found", "FROM given", found=found, given=given)
