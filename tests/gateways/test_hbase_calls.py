"""The HBase gateway's calls, through happybase and through Thrift itself."""

import re
import socket
import struct
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import happybase
import pytest
from Hbase_thrift import AlreadyExists, IllegalArgument, Mutation, TAppend
from Hbase_thrift import IOError as HBaseError


def test_the_manual_runs(port, client):
    manual = (Path(__file__).parents[2] / "docs/hbase.md").read_text()

    exec(re.search(r"```python\n(.*?)```", manual, re.DOTALL)[1].replace("9090", str(port)), {})

    assert client.table("pages").get("home") == {"info:title": b"Welcome", "info:views": 1}
    client.drop_table("pages")


def test_a_table_is_made_disabled_and_deleted(hbase, name):
    hbase.create_table(name, {"a": {"max_versions": 5, "time_to_live": 60, "compression": "gz"}})
    table = hbase.table(name)
    family = table.families()[b"a"]

    assert (family["max_versions"], family["time_to_live"]) == (5, 60)
    assert name.encode() in hbase.tables() and len(table.regions()) == 1
    with pytest.raises(AlreadyExists):
        hbase.create_table(name, {"a": {}})
    with pytest.raises(HBaseError, match="TableNotDisabled"):
        hbase.delete_table(name)
    hbase.disable_table(name)
    with pytest.raises(HBaseError, match="TableNotEnabled"):
        table.row(b"k")
    hbase.delete_table(name)
    with pytest.raises(HBaseError, match="TableNotFound"):
        table.row(b"k")


def test_each_family_keeps_its_own_versions(rows):
    for timestamp in 10, 40, 20, 30:
        rows.put(b"k", dict.fromkeys([b"a:x", b"b:x"], b"%d" % timestamp), timestamp)

    assert rows.cells(b"k", b"a:x", include_timestamp=True) == [
        (b"40", 40),
        (b"30", 30),
        (b"20", 20),
    ]
    assert rows.cells(b"k", b"b:x") == [b"40"]
    assert rows.row(b"k", timestamp=40) == {b"a:x": b"30"}
    rows.delete(b"k", [b"a"], timestamp=30)
    assert rows.cells(b"k", b"a:x") == [b"40"]
    rows.delete(b"k", [b"a"])
    assert rows.row(b"k") == {b"b:x": b"40"}


def test_a_batch_with_an_unknown_family_writes_nothing(rows):
    batch = rows.batch()
    batch.put(b"good", {b"a:x": b"1"})
    batch.put(b"bad", {b"c:x": b"1"})

    with pytest.raises(HBaseError, match="no family 'c'"):
        batch.send()

    assert list(rows.scan()) == []


def test_any_bytes_scan_in_byte_order(rows):
    keys = sorted([b"\0", b"a", b"a\xff", "aé".encode(), b"a\x80", b"b", b"\xff", b"\xff\xff"])
    cells = {b"a:\xff\0": b"\xfe", b"a:$hex:ff00": b"", b"a:": b"x"}
    for key in keys:
        rows.put(key, cells)

    def scanned(**bounds):
        return [key for key, _ in rows.scan(batch_size=3, **bounds)]

    assert list(rows.scan()) == rows.rows(keys) == [(key, cells) for key in keys]
    assert scanned(reverse=True) == keys[::-1]
    assert scanned(row_prefix=b"a") == keys[1:5]
    assert scanned(row_start=b"a\x80", row_stop=b"b") == keys[2:5]
    assert scanned(row_start=b"b", row_stop=b"a\x80", reverse=True) == keys[5:2:-1]


def test_a_counter_loses_nothing_between_connections(port, rows):
    rows.counter_set(b"k", b"a:n", 5)

    def count(_):
        with closing(happybase.Connection("127.0.0.1", port)) as connection:
            return [connection.table(rows.name).counter_inc(b"k", b"a:n") for _ in range(20)]

    with ThreadPoolExecutor(4) as pool:
        totals = [total for own in pool.map(count, range(4)) for total in own]

    assert sorted(totals) == list(range(6, 86))
    assert rows.row(b"k") == {b"a:n": struct.pack(">q", 85)}


@pytest.mark.parametrize("value", [b"seven", struct.pack(">q", (1 << 63) - 1)])
def test_a_counter_stays_a_64_bit_integer(rows, value):
    rows.put(b"k", {b"a:n": value})

    with pytest.raises(HBaseError, match="64-bit"):
        rows.counter_inc(b"k", b"a:n")

    assert rows.row(b"k") == {b"a:n": value}


def test_check_and_put_and_append(hbase, rows):
    def swap(old, new):
        put = Mutation(column=b"a:x", value=new)
        return hbase.client.checkAndPut(rows.name, b"k", b"a:x", old, put, {})

    assert [swap(b"", b"1"), swap(b"", b"2"), swap(b"1", b"3")] == [True, False, True]
    hbase.client.append(TAppend(rows.name, b"k", [b"a:x", b"b:x"], [b"4", b"5"]))
    assert rows.row(b"k") == {b"a:x": b"34", b"b:x": b"5"}


def test_the_sdks_rows_are_shown_or_refused(hbase, table):
    table.put("k", {"text": "é", "n": 2, "list": [1.5, None]})
    shown = hbase.table(table.name)

    assert shown.row(b"k") == {
        b"text": "é".encode(),
        b"n": struct.pack(">q", 2),
        b"list": b"[1.5, null]",
    }
    table.put(7, {"n": 1})
    with pytest.raises(HBaseError, match="the key 7"):
        list(shown.scan())
    table.put(b"text", {"n": 1})
    with pytest.raises(HBaseError, match="cannot name"):
        shown.row(b"text")


@pytest.mark.parametrize("transport", ["buffered", "framed"])
@pytest.mark.parametrize("protocol", ["binary", "compact"])
def test_each_protocol_is_recognised(port, rows, transport, protocol):
    connection = happybase.Connection("127.0.0.1", port, transport=transport, protocol=protocol)
    with closing(connection):
        table = connection.table(rows.name)
        table.put(b"k", {b"a:x": b"1"}, timestamp=1 << 40)

        assert table.counter_dec(b"n", b"a:n", 300) == -300
        found = table.scan(row_start=b"k", reverse=True, include_timestamp=True)
        assert list(found) == [(b"k", {b"a:x": (b"1", 1 << 40)})]


def test_a_closed_scanner_is_an_error_and_not_an_end(hbase, rows):
    scanner = hbase.client.scannerOpen(rows.name, b"", [], {})
    hbase.client.scannerClose(scanner)

    with pytest.raises(IllegalArgument, match="is not open"):
        hbase.client.scannerGetList(scanner, 1)


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [(b"\x0b\0\1\x7f\xff\xff\xff", b"past the limit"), (b"\x0c\0\1" * 20, b"nested too deeply")],
)
def test_a_malformed_call_is_refused_at_once(port, hbase, rows, arguments, reason):
    with socket.create_connection(("127.0.0.1", port)) as raw:
        raw.sendall(b"\x80\1\0\1\0\0\0\6getRow\0\0\0\0" + arguments)

        assert reason in raw.makefile("rb").read()
    assert rows.name in hbase.tables()
