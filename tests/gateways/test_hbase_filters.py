"""HBase's filter language, through happybase."""

from contextlib import closing

import happybase
import pytest
from Hbase_thrift import IOError as HBaseError

CELLS = {"r1": "a:x=1 a:y=Red b:z=it's", "r2": "a:x=2 a:y=blue", "s1": "a:y=red b:z=9"}


@pytest.fixture(scope="module")
def filled(cluster, port):
    with closing(happybase.Connection("127.0.0.1", port)) as connection:
        connection.create_table("filtered", {"a": {}, "b": {}})
        table = connection.table("filtered")
        table.put("r2", {"a:x": "old"}, timestamp=5)
        for key, cells in CELLS.items():
            table.put(key, dict(cell.split("=") for cell in cells.split()), timestamp=10)
        yield table
    cluster.client.drop_table("filtered")


def outline(rows):
    """Each row's key and qualifiers, as in "r1:xy r2:x"."""
    return b" ".join(key + b":" + bytes(c[2] for c in sorted(row)) for key, row in rows).decode()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("PrefixFilter('r')", "r1:xyz r2:xy"),
        ("InclusiveStopFilter('r2')", "r1:xyz r2:xy"),
        ("RowFilter(>, 'binary:r1')", "r2:xy s1:yz"),
        ("RowFilter(!=, 'binaryprefix:r')", "s1:yz"),
        ("RowFilter(=, 'regexstring:^.1$')", "r1:xyz s1:yz"),
        ("PageFilter(1) AND RowFilter(>, 'binary:r1')", "r2:xy"),
        ("FamilyFilter(=, 'binary:b')", "r1:z s1:z"),
        ("QualifierFilter(<=, 'binary:x')", "r1:x r2:x"),
        ("ValueFilter(=, 'substring:RED')", "r1:y s1:y"),
        ("ValueFilter(=, 'binary:it''s')", "r1:z"),
        ("TimestampsFilter(5, 6)", "r2:x"),
        ("ColumnPrefixFilter('z')", "r1:z s1:z"),
        ("MultipleColumnPrefixFilter('x', 'z')", "r1:xz r2:x s1:z"),
        ("ColumnRangeFilter('x', false, 'y', true)", "r1:y r2:y s1:y"),
        ("FirstKeyOnlyFilter()", "r1:x r2:x s1:y"),
        ("ColumnCountGetFilter(2)", "r1:xy r2:xy s1:yz"),
        ("ColumnPaginationFilter(1, 1)", "r1:y r2:y s1:z"),
        ("SingleColumnValueFilter('a', 'x', =, 'binary:1')", "r1:xyz s1:yz"),
        ("SingleColumnValueFilter('a', 'x', =, 'binary:old', true, true)", ""),
        ("SingleColumnValueFilter('a', 'x', =, 'binary:old', true, false)", "r2:xy"),
        ("SingleColumnValueExcludeFilter('a', 'x', =, 'binary:1', true, true)", "r1:yz"),
        ("PrefixFilter('s') OR PrefixFilter('r') AND ColumnPrefixFilter('x')", "r1:x r2:x s1:yz"),
        ("(PrefixFilter('s') OR PrefixFilter('r')) AND ColumnPrefixFilter('x')", "r1:x r2:x"),
        ("SKIP ValueFilter(!=, 'binary:blue')", "r1:xyz s1:yz"),
        ("WHILE RowFilter(!=, 'binary:r2')", "r1:xyz"),
    ],
)
def test_a_filter_selects(filled, text, expected):
    assert outline(filled.scan(filter=text, batch_size=1)) == expected


def test_a_reverse_scan_stops_at_the_lower_key(filled):
    assert outline(filled.scan(filter="InclusiveStopFilter('r2')", reverse=True)) == "s1:yz r2:xy"


def test_values_are_tested_before_they_are_left_out(filled):
    found = filled.scan(filter="KeyOnlyFilter() AND ValueFilter(=, 'binary:9')")

    assert list(found) == [(b"s1", {b"b:z": b""})]


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("DependentColumnFilter('a', 'x')", "DependentColumnFilter: this filter is not supported"),
        ("PrefixFilter('r') OR FuzzyRowFilter()", "FuzzyRowFilter: this filter is not supported"),
        ("ValueFilter(=, 'long:1')", "the comparator long is not supported"),
        ("ValueFilter(<, 'substring:1')", "takes only = and !="),
        ("ValueFilter(=, 'regexstring:(')", "bad regexstring"),
        ("PrefixFilter('r', 's')", "one too many"),
        ("PrefixFilter('r') and KeyOnlyFilter()", "expected AND, OR or the end"),
        ("PrefixFilter('r)", "a quote is not closed"),
        ("(" * 60, "nested more than"),
    ],
)
def test_any_other_filter_is_an_error(filled, text, reason):
    with pytest.raises(HBaseError, match=reason):
        list(filled.scan(filter=text))
