"""The SDK's operations on rows, on a real cluster."""

import asyncio
import enum
import math
import os
import sys
from collections import namedtuple
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from uuid import UUID

import numpy as np
import pandas as pd
import pytest

import asyncmr
from asyncmr.base import limits
from support import commands
from support.cluster import TOKEN
from support.waiting import until


def test_put_sets_some_cells_and_keeps_the_others(table):
    table.put("ann", {"city": "Oslo", "visits": 1})
    table.put("ann", {"city": "Bergen"})

    assert table.get("ann") == {"city": "Bergen", "visits": 1}
    assert table.get("ann", columns=["visits", "age"]) == {"visits": 1}
    assert table.get("ann", columns=["age"]) is None
    assert table.get_many(["bob", "ann"]) == [None, {"city": "Bergen", "visits": 1}]


def test_delete_takes_a_row_or_some_of_its_cells(table):
    table.put_many({"ann": {"a": 1, "b": 2}, "bob": {"a": 1}, "cy": {"a": 1}})

    table.delete("ann", columns=["a"])
    table.delete("bob", columns=["a"])
    table.delete("cy", columns=[])
    table.delete("nobody")

    assert list(table.scan()) == [("ann", {"b": 2}), ("cy", {"a": 1})]


def test_a_change_that_expects_other_cells_is_refused(table):
    table.put("ann", {"city": "Oslo", "score": math.nan}, expect={"city": None})

    with pytest.raises(asyncmr.Conflict, match="row 'ann': the cell 'city' is 'Oslo', and None"):
        table.put("ann", {"city": "Rome"}, expect={"city": None})
    with pytest.raises(asyncmr.Conflict, match="'age' is missing"):
        table.delete("ann", expect={"age": 3})
    assert table.get("ann")["city"] == "Oslo"
    table.delete("ann", expect={"city": "Oslo", "score": math.nan})
    assert table.get("ann") is None


def test_concurrent_increments_each_count_once(table):
    with ThreadPoolExecutor(8) as pool:
        sums = list(pool.map(lambda _: table.increment("page", "views"), range(200)))

    assert sorted(sums) == list(range(1, 201))
    assert table.increment("page", "views", np.int64(1 << 62)) == (1 << 62) + 200
    assert table.increment("page", "views", 1 << 70) == (1 << 70) + (1 << 62) + 200


@pytest.mark.parametrize("value", ["1", None, True, Decimal(1)])
def test_only_a_number_of_a_fitting_type_is_incremented(table, value):
    table.put("k", {"n": value})

    with pytest.raises(asyncmr.Conflict, match="cannot be added"):
        table.increment("k", "n", 0.5)


def test_a_cell_keeps_its_newest_versions(new_table):
    table = new_table(versions=2, families={"long": {"versions": 3}})
    for number in range(4):
        table.put("k", {"a": number, "long:a": number})

    assert [value for _, value in table.history("k", "a")] == [3, 2]
    times, values = zip(*table.history("k", "long:a"), strict=True)
    assert values == (3, 2, 1)
    assert times[0] > times[1] > times[2] > table.info().created
    assert table.get("k") == {"a": 3, "long:a": 3}
    assert table.history("k", "other") == table.history("nobody", "a") == []


def test_an_expired_cell_is_gone_for_every_operation(new_table):
    table = new_table(families={"brief": {"ttl": 0.3}})
    table.put_many({"both": {"brief:n": 5, "kept": 1}, "only": {"brief:n": 5}})

    until(lambda: table.get("only") is None)

    assert list(table.scan()) == [("both", {"kept": 1})]
    assert table.history("both", "brief:n") == []
    table.put("only", {"x": 1}, expect={"brief:n": None})
    assert table.increment("both", "brief:n") == 1


KEYS = [
    *(None, -math.inf, -(1 << 70), False, 1.0, Decimal("1.1"), 2.5, 300),
    *("", "a", "a\0", "é", b"", b"\xff"),
    *(date(2024, 1, 2), datetime(2024, 1, 2), datetime(2024, 1, 2, tzinfo=UTC), UUID(int=1)),
    *((), (1,), (1, "a"), (1.5,), ("a", Decimal("0.1")), ("a", (2,)), ("a\0",)),
]


def test_keys_of_every_type_come_back_in_order(new_table):
    table = new_table(splits=[Decimal("1.1"), "a", (1, "a")])
    table.put_many((key, {"n": n}) for n, key in reversed(list(enumerate(KEYS))))

    assert repr([key for key, _ in table.scan()]) == repr(KEYS)
    assert [key for key, _ in table.scan(reverse=True)] == KEYS[::-1]
    assert table.get(np.int8(1)) == table.get(True) == {"n": KEYS.index(1)}
    assert [region.start for region in table.info().regions[2:]] == ["a", (1, "a")]
    assert [key for key, _ in table.scan(prefix=(1,))] == [(1,), (1, "a")]
    assert [key for key, _ in table.scan(prefix=("a",))] == KEYS[-3:-1]
    assert [key for key, _ in table.scan(prefix="a")] == ["a", "a\0"]
    assert [key for key, _ in table.scan(prefix=b"\xff")] == [b"\xff"]


def test_scans_agree_with_a_sorted_list_across_regions_and_pages(new_table):
    table = new_table(splits=[1000, 1001, 4000])
    table.put_many((n, {"n": n, "odd": 1} if n % 2 else {"n": n}) for n in range(6000))

    for start, stop in (None, None), (999, 1002), (1000, 4000), (4000, None), (7, 7), (9, 2):
        for limit in None, 0, 1, 2500:
            for reverse in False, True:
                expected = list(range(6000)[start:stop])[:: -1 if reverse else 1][:limit]
                found = table.scan(start=start, stop=stop, limit=limit, reverse=reverse)
                assert [key for key, _ in found] == expected
    assert list(table.scan(columns=["odd"], limit=2)) == [(1, {"odd": 1}), (3, {"odd": 1})]


def test_values_keep_their_types(table):
    cells = {str(n): value for n, value in enumerate([*KEYS, [1, (2,)], {(1, 2): {3: "\ud800"}}])}

    table.put("k", cells)

    assert repr(table.get("k")) == repr(cells)


def test_values_from_numpy_and_pandas_are_stored_as_python_values(table):
    frame = pd.DataFrame({"n": [1], "at": pd.to_datetime(["2024-01-02"]), "gap": [pd.NA]})
    others = {
        "vector": np.arange(2, dtype="float32"),
        "day": np.datetime64("2024-01-02"),
        "pair": namedtuple("Pair", "a b")(np.bool_(True), np.str_("b")),
        "member": enum.Enum("Colour", {"RED": "red"}, type=str).RED,
    }

    table.put_many([*frame.iterrows(), (1, others)])

    assert repr([row for _, row in table.scan()]) == repr(
        [
            {"n": 1, "at": datetime(2024, 1, 2), "gap": None},
            {"vector": [0.0, 1.0], "day": date(2024, 1, 2), "pair": (True, "b"), "member": "red"},
        ]
    )


@pytest.mark.parametrize(
    ("key", "cells", "reason"),
    [
        ("k", {"a": {1}}, "type set cannot be stored"),
        ("k", {"a": pd.Timestamp(1)}, "nanoseconds"),
        ("k", {1: 1}, "name must be text"),
        ("k", {"\ud800": 1}, "name must be text"),
        ("k", {}, "at least one cell"),
        ("k", [1], "a dict of cells"),
        ([1], {"a": 1}, "a key cannot be of type list"),
        ("k" * limits.ROW_KEY_BYTES, {"a": 1}, "key is past the limit"),
        ("k", {"a": bytes(limits.CELL_BYTES)}, "cell 'a' is past the limit"),
        ("k", dict.fromkeys("abc", bytes(6 << 20)), "row would be past the limit"),
    ],
    ids=range(10),
)
def test_a_bad_row_is_refused(client, key, cells, reason):
    with pytest.raises(asyncmr.InvalidRequest, match=reason):
        client.table("never-asked").put(key, cells)


def test_a_row_cannot_grow_past_its_limit(table):
    large = os.urandom(6 << 20)
    table.put("k", {"a": large, "b": large})

    with pytest.raises(asyncmr.TooLarge, match="row 'k'"):
        table.put_many([("other", {"c": 1}), ("k", {"c": large})])

    assert table.get_many(["k", "k", "other"]) == [{"a": large, "b": large}] * 2 + [{"c": 1}]


def test_put_many_may_read_from_the_same_client(new_table):
    source, target = new_table(), new_table()
    source.put_many((n % 12_000, {"n": n}) for n in range(13_000))

    target.put_many(source.scan())

    assert target.get_many([0, 11_999]) == [{"n": 12_000}, {"n": 11_999}]


def test_a_dropped_table_is_gone_at_once_and_can_be_restored(client, table):
    table.put("k", {"a": 1})

    client.drop_table(table.name)

    with pytest.raises(asyncmr.NotFound, match=f"no table {table.name}"):
        table.get("k")
    assert table.name not in [listed.name for listed in client.tables()]
    assert client.create_table(table.name).get("k") is None
    with pytest.raises(asyncmr.AlreadyExists):
        client.create_table(table.name)
    client.restore_table(table.name)
    assert table.get("k") == {"a": 1}


def test_a_scan_fails_if_its_table_is_replaced(client, table):
    table.put_many((n, {"n": n}) for n in range(500))
    next(rows := table.scan())

    client.drop_table(table.name)
    client.create_table(table.name)

    with pytest.raises(asyncmr.Conflict, match="replaced during the scan"):
        list(rows)


async def test_the_asynchronous_client_does_the_same(cluster, table):
    async with asyncmr.AsyncClient(cluster.url, TOKEN) as client:
        same = client.table(table.name)
        await same.put_many([("a", {"n": 0}), ("b", {"n": 0})])
        await asyncio.gather(*(same.increment("a", "n") for _ in range(50)))

        assert [pair async for pair in same.scan()] == [("a", {"n": 50}), ("b", {"n": 0})]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"families": {"a:": {"ttl": 1}}}, "has no colon"),
        ({"ttl": object()}, "ttl cannot be"),
        ({"ttl": np.timedelta64(5)}, "ttl cannot be"),
        ({"ttl": np.timedelta64("NaT", "s")}, "ttl cannot be"),
        ({"ttl": np.timedelta64(1, "M")}, "ttl cannot be .* from weeks to nanoseconds"),
        ({"families": {"f": {"ttl": np.timedelta64("NaT", "s")}}}, "ttl cannot be"),
        ({"ttl": np.timedelta64(2**62 + 1, "s")}, "<=.*ttl"),
        ({"ttl": np.timedelta64(2**61 + 1, "8s")}, "<=.*ttl"),
        ({"splits": [None]}, "cannot be split at None"),
    ],
)
def test_settings_that_would_mislead_are_refused(new_table, settings, message):
    with pytest.raises(asyncmr.InvalidRequest, match=message):
        new_table(**settings)


@pytest.mark.parametrize(("count", "unit"), [(2, "m"), (120 * 10**9, "ns"), (12 * 10**9, "10ns")])
def test_durations_count_as_their_seconds(new_table, count, unit):
    two_minutes = np.timedelta64(count, unit)
    table = new_table(ttl=timedelta(hours=1), families={"f": {"ttl": two_minutes}})

    assert (table.info().ttl, table.info().families["f"].ttl) == (3600, 120)
    assert repr(table) == f"<Table {table.name}>"


async def test_the_async_client_copies_a_table(cluster, new_table):
    source, copy = new_table(), new_table()
    source.put_many(rows := [(number, {"n": number}) for number in range(450)])

    async with asyncmr.AsyncClient(cluster.url, TOKEN) as client:
        await client.table(copy.name).put_many(client.table(source.name).scan())

    assert list(copy.scan()) == rows


def test_a_handle_refuses_to_work_after_a_fork(cluster, table):
    script = f"""
import os, asyncmr
table = asyncmr.Client({cluster.url!r}, {TOKEN!r}).table({table.name!r})
table.put("k", {{"n": 1}})
if not os.fork():
    try:
        table.get("k")
    except RuntimeError as error:
        print(error, flush=True)
    os._exit(0)
os.wait()
print(table.get("k"))
"""
    printed = commands.run([sys.executable, "-c", script]).stdout

    assert "after a fork" in printed and printed.endswith("{'n': 1}\n")
