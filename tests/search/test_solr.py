"""pysolr, against Solr's routes."""

import pysolr
import pytest

from support.books import BOOKS
from support.cluster import TOKEN


def solr_of(cluster, index, token=TOKEN):
    solr = pysolr.Solr(f"{cluster.url}/solr/{index.name}", auth=("anyone", token))
    solr.get_session().trust_env = False
    return solr


def ids(results):
    return "".join(document["id"] for document in results)


def test_documents_are_added_and_deleted(cluster, index):
    solr = solr_of(cluster, index)
    solr.add([{"id": key, **fields} for key, fields in BOOKS.items()])
    solr.add([{"id": "x", "year": "7", "tags": ["p", 9]}], boost={"title": 1})  # This sends XML.
    solr.delete(id=["a", "c"])
    solr.delete(q="year:1900")
    solr.commit()

    assert solr.search("*:*", sort="id desc").docs == [
        {"id": "x", "year": 7, "tags": ["p", "9"]},
        {"id": "d", **BOOKS["d"]},
    ]
    assert '"OK"' in solr.ping()
    solr.delete(q="*:*", commit=True)
    assert solr.search("*:*").hits == 0


def test_a_search_has_solrs_parameters(cluster, books):
    search = solr_of(cluster, books).search
    found = search(
        "hadoop",
        fq=["tags:old", "year:[1 TO *]"],
        fl="id,y*,score",
        sort="year desc",
        start=1,
        rows=5,
    )
    assert found.hits == 2 and found.docs == [
        {"id": "a", "year": 1861, "score": found.docs[0]["score"]}
    ]
    assert ids(search("bull run", df="title", **{"q.op": "AND"})) == "a"
    assert ids(search("bulls spark", defType="edismax", qf="title body^9"))[0] == "c"
    assert ids(search("(spark? or: not", defType="edismax")) == "c"
    assert ids(search("spark " + "other " * 300)) == "c"  # This is sent as a form.
    assert ids(search("*:*", sort="id asc", cursorMark="*", rows=2)) == "abcde"

    facets = search("hadoop", facet="true", **{"facet.field": ["tags", "year"]}).facets
    assert facets["facet_fields"] == {
        "tags": ["old", 2, "Big Data", 1, "new", 0],
        "year": ["1861", 1, "1900", 1],
    }
    marks = {"hl": "true", "hl.fl": "body", "hl.simple.pre": "[", "hl.simple.post": "]"}
    assert search("spark things", **marks).highlighting == {
        "c": {"body": ["数据本地化优化 with [Spark]"]},
        "d": {},
    }


def test_a_cursor_stays_the_same_only_at_the_end(cluster, books):
    solr, cursor, found = solr_of(cluster, books), "*", ""
    while (
        page := solr.search("*:*", sort="id asc", cursorMark=cursor, rows=3)
    ).nextCursorMark != cursor:
        found, cursor = found + ids(page.docs), page.nextCursorMark

    assert (found, page.docs) == ("abcde", [])


def test_what_is_not_supported_is_an_error(cluster, books):
    solr = solr_of(cluster, books)
    for query, parameters, complaint in [
        ("a", {"mm": "2", "defType": "edismax"}, "'mm' is not supported"),
        ("a", {"facet": "true", "facet.range": "year"}, "'facet.range' is not supported"),
        ("a", {"defType": "dismax"}, "not supported"),
        ("a", {"fl": "sum(year,1)"}, "fl takes the names"),
        ("{!term f=tags}old", {}, "local parameters"),
        ("a -b (", {"defType": "edismax"}, "bad query"),
        ("year:[NOW TO *]", {"defType": "edismax"}, "bad query"),
        ("nowhere:a", {}, "HTTP 400.*no field 'nowhere'"),
    ]:
        with pytest.raises(pysolr.SolrError, match=complaint):
            solr.search(query, **parameters)
    with pytest.raises(pysolr.SolrError, match="atomic updates"):
        solr.add([{"id": "a", "year": 1}], fieldUpdates={"year": "set"})
    with pytest.raises(pysolr.SolrError, match="HTTP 401"):
        solr_of(cluster, books, "wrong").ping()
