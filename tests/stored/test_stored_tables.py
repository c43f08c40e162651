"""Tables that an earlier version stored open whole, in each of their stored forms."""

import pytest
from stored.make_fixture import start_from
from stored.make_table_fixture import FILLER, VALUES


@pytest.mark.parametrize("version", [1])
def test_stored_tables_open(own, version):
    client = start_from(own, f"tables-{version}.tar.gz")
    table = client.table("rows")
    client.restore_table("dropped")

    expected = {value: {"value": [value, {2: value}]} for value in VALUES}
    expected |= {("filler", number): FILLER for number in range(10)} | {"count": {"n": 2}}
    assert sorted(map(repr, table.scan())) == sorted(map(repr, expected.items()))
    assert [count for _, count in table.history("count", "n")] == [2, 1]
    assert table.increment("count", "n") == 3
    assert list(client.table("loaded").scan()) == [("a", {"value": 2}), ("bb", {"value": 1})]
    assert client.table("dropped").get("k") == {"n": 1}
    assert client.fsck().healthy
