"""Indexes that an earlier version stored open whole, and today's queries find their terms."""

import pytest
from stored.make_fixture import start_from
from stored.make_index_fixture import DOCUMENT, LOADED
from stored.make_table_fixture import VALUES

QUERIES = ['en:"dogs run"', "本地化", "any:fast", 'tag:"b c"', "n:[-7 TO 0}", "x:0.5", "ok:true"]


@pytest.mark.parametrize("version", [1])
def test_stored_indexes_open(own, version):
    client = start_from(own, f"indexes-{version}.tar.gz")
    index, ids = client.index("documents"), [*LOADED[1:], "open", "sealed"]

    for query in *QUERIES, "at:[2024-01-02 TO 2024-01-03]":
        found = index.search(query, sort="tag, n", facets="tag")
        assert [(hit.id, hit.fields) for hit in found.hits] == [(name, DOCUMENT) for name in ids]
        assert found.facets == {"tag": {"a": len(ids), "b c": len(ids)}}
    assert repr(index.get("values")) == repr({"stored": VALUES})
    index.delete(ids)
    index.refresh()
    assert index.search().total == 1
    assert client.restore_index("dropped").get("a") == DOCUMENT
    assert client.fsck().healthy
