"""Adding, replacing and deleting documents: by the SDK, by jobs, over REST and by commands."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import date
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

import asyncmr
from support.books import BOOKS, FIELDS, ids
from support.continuous import feed
from support.examples import FOLDER
from support.waiting import until


def test_a_document_is_there_at_once_and_found_without_a_refresh(index):
    index.add([("a", {"body": "first", "extra": {"any": (b"thing",)}}), (7, {})])
    assert (index.get("a"), index.get("7"), index.get("b")) == (
        {"body": "first", "extra": {"any": (b"thing",)}},
        {},
        None,
    )
    until(lambda: index.search("first").total)

    index.add([("a", {"body": "second"}), ("a", {"body": "third"})])
    index.delete([7, "never"])
    assert index.get(7) is None
    index.refresh()
    assert (index.search("first second").total, ids(index.search()), index.info().documents) == (
        0,
        "a",
        1,
    )


def test_values_from_numpy_and_pandas_are_indexed(index):
    frame = pd.DataFrame(
        {"id": [1, 2], "year": [1999, None], "added": pd.to_datetime(["2024-01-01", None])}
    )
    index.add(frame)
    index.add(
        {
            np.int64(3): {
                "tags": np.array(["x", "y"]),
                "price": Decimal("1.5"),
                "added": date(2024, 1, 1),
            }
        }
    )
    index.refresh()

    assert ids(index.search("year:1999 OR (tags:y AND price:1.5)", sort="id")) == "13"
    assert ids(index.search("-added:2024-01-01")) == "2"


@pytest.mark.parametrize(
    ("pair", "complaint"),
    [
        (("b", {"year": "1861"}), "document 'b': year takes a whole number"),
        (("b", {"year": 1 << 63}), "year takes a whole number"),
        (("b", {"year": True}), "year takes a whole number"),
        (("b", {"price": float("inf")}), "price takes a finite number"),
        (("b", {"title": 5}), "title takes text"),
        (("b", {"tags": ["x" * 20_000]}), "tags takes text of up to"),
        (("b", {"added": "yesterday"}), "added takes a date"),
        (("b", {"body": "x" * (17 << 20)}), "past the limit"),
        (("b", "text"), "dict of named fields"),
        (("", {}), "id is non-empty text or an integer"),
        ("b", "takes .id, fields. pairs"),
    ],
)
def test_a_bad_document_is_refused_with_its_batch(index, pair, complaint):
    with pytest.raises(asyncmr.InvalidRequest, match=complaint):
        index.add([("a", {}), pair])

    assert index.get("a") is None


def test_a_handle_follows_its_name_to_another_index(client, name):
    index = client.create_index(name, fields={"n": "int"})
    index.add({"a": {"n": 1}})
    client.drop_index(name)
    with pytest.raises(asyncmr.NotFound):
        index.search()

    client.create_index(name, fields={"n": "text"}, shards=2).add({"b": {"n": "one"}})
    client.restore_index(name)
    assert ids(index.search("n:1")) == "a"
    with pytest.raises(asyncmr.InvalidRequest, match="text:LANGUAGE with one of"):
        client.create_index("other", fields={"n": "text:xx"})


class Lines(asyncmr.Job):
    split_size = 20

    def map(self, offset, line):
        key, _, text = line.partition(" ")
        yield key, {"body": text} if text else None


def test_a_job_replaces_and_deletes_with_later_pairs_over_earlier(client, index, home):
    index.add({key: {"body": "old"} for key in "abcd"})
    client.write(
        f"{home}/in", "a first\nb\ne gone\n" + "f filler\n" * 20 + "a last\ne\nc\nc back\n"
    )
    result = client.run(Lines, f"{home}/in", f"index://{index.name}")

    bodies = {hit.id: hit.fields["body"] for hit in index.search().hits}
    assert bodies == {"a": "last", "c": "back", "d": "old", "f": "filler"}
    assert index.search().total == 4 and result.counters["job"]["maps"] > 2
    index.add({"a": {"body": "after"}})
    index.refresh()
    assert (ids(index.search("after")), index.search("last").total) == ("a", 0)


def test_overwrite_swaps_the_whole_index_while_searches_go_on(client, index, home):
    index.add({number: {"body": "old"} for number in range(20)})
    index.refresh()
    client.write(f"{home}/in", "".join(f"n{number} new\n" for number in range(30)))
    stop, seen = threading.Event(), set()

    def search():
        while not stop.is_set():
            found = index.search(limit=100)
            seen.add((found.total, *{hit.fields["body"] for hit in found.hits}))

    with ThreadPoolExecutor(1) as pool:
        searching = pool.submit(search)
        client.run(Lines, f"{home}/in", f"index://{index.name}", overwrite=True, split_size=99)
        until(lambda: (30, "new") in seen or searching.done())
        stop.set()
    searching.result()
    assert seen == {(20, "old"), (30, "new")}
    assert client.restore_index(index.name).search("old").total == 20


def test_a_failed_job_changes_nothing_and_the_index_must_exist(client, index, home):
    class Bad(asyncmr.Job):
        def map(self, offset, line):
            yield "a", {"year": 1}
            yield "b", {"year": line}

    client.write(f"{home}/in", "text")
    with pytest.raises(asyncmr.JobFailed, match="document 'b': year takes"):
        client.run(Bad, home, f"index://{index.name}")
    with pytest.raises(asyncmr.NotFound, match="no index missing"):
        client.run(Bad, home, "index://missing")
    with pytest.raises(asyncmr.InvalidRequest, match="only be a job's output"):
        client.run(Bad, f"index://{index.name}")
    assert index.get("a") is None


def test_a_continuous_job_keeps_an_index_fresh(client, index, topic):
    class Posts(asyncmr.Job):
        def map(self, _, post):
            yield post[0], post[1] and {"body": post[1]}

    continuous = asyncmr.Continuous(Posts, name=index.name)
    job = client.submit(continuous, f"topic://{topic.name}", f"index://{index.name}")
    feed(job, topic, ["a", "one"], ["b", "two"])
    assert ids(index.search("two")) == "b"

    feed(job, topic, ["a", "two"], ["b", None])
    assert ids(index.search("one two")) == "a"
    job.cancel()


def test_the_built_in_job_takes_each_kind_of_file(client, new_index, home, tmp_path):
    index = new_index(fields={"body": "text", "year": "int"})
    pd.DataFrame({"key": ["p"], "Body": ["word"], "year": [1]}).to_parquet(tmp_path / "a.parquet")
    client.upload(tmp_path / "a.parquet", f"{home}/a.parquet")
    client.write(f"{home}/a.jsonl", '{"id": "j", "body": "word", "year": 2}\n')
    client.write(f"{home}/a.csv", "\ufeffID;Body ;Year;zip\r\nc;word;3;007\r\n\r\nd;word;;\r\n")
    client.write(f"{home}/texts/a.txt", "a\nword")
    for path, options in {
        "a.parquet": {"params": {"id": "key"}},
        "a.jsonl": {},
        "a.csv": {},
        "texts": {},
    }.items():
        client.run("index", f"{home}/{path}", f"index://{index.name}", **options)

    found = index.search("word", sort="year")
    assert [hit.id for hit in found.hits] == ["p", "j", "c", f"{home}/texts/a.txt", "d"]
    assert found.hits[2].fields == {"body": "word", "year": 3, "zip": "007"}
    with pytest.raises(asyncmr.InvalidRequest, match="give input_format"):
        client.run("index", home, f"index://{index.name}")
    with pytest.raises(asyncmr.JobFailed, match="name its id with"):
        client.run("index", f"{home}/a.parquet", f"index://{index.name}")


def test_rest(cluster, name):
    route, key = f"/v1/indexes/{name}", {"Idempotency-Key": "once"}
    lines = "".join(json.dumps({"id": at, **fields}) + "\r\n" for at, fields in BOOKS.items())
    assert cluster.http("PUT", route, {"fields": FIELDS, "shards": 2}).status == 201
    assert cluster.http("POST", f"{route}/documents", lines, key).json == {"count": 5}
    assert cluster.http("DELETE", f"{route}/documents/a?refresh=true").status == 200
    assert cluster.http("POST", f"{route}/documents", lines, key).status == 200
    assert cluster.http("POST", f"{route}/documents", lines[:-2], key).status == 409
    assert cluster.http("GET", f"{route}/documents/a").status == 404
    assert cluster.http("GET", f"{route}/documents/b").json == {"id": "b", "fields": BOOKS["b"]}

    query = "q=bull+great&filter=year:*&filter=-id:c&facets=sold,year&highlight=title&sort=-year"
    found = cluster.http("GET", f"{route}/search?{query}").json
    assert (found["total"], found["facets"]) == (1, {"sold": {"false": 1}, "year": {"1900": 1}})
    assert found["hits"][0]["highlights"] == {"title": ["A runner&#x27;s <em>bull</em>"]}
    refused = cluster.http("GET", f"{route}/search?q=a+titel:b")
    assert refused.status == 400 and "a >>>titel:b" in refused.message
    assert "line 2" in cluster.http("POST", f"{route}/documents", '{"id": "z"}\n{"no": 1}').message
    assert f'asyncmr_index_bytes{{index="{name}"}}' in cluster.http("GET", "/metrics").body.decode()


def test_commands(cluster, name):
    cluster.cli("index", "create", name, "-f", "body=text:en", "-f", "tags=keyword", "--shards", 2)
    lines = '{"id": "a", "body": "cats", "tags": "pet"}\n{"id": "b", "body": "cat"}\n'
    refused = cluster.cli("index", "add", name, input=lines + '{"id": "c", "body": 1}', status=1)
    assert "line 3: document 'c': body takes text" in refused.stderr
    assert json.loads(cluster.cli("index", "get", name, "b").stdout) == {"body": "cat"}
    cluster.cli("index", "delete", name, "b")
    assert "no document 'b'" in cluster.cli("index", "get", name, "b", status=1).stderr

    done = cluster.cli("search", name, "cat", "--facet", "tags")
    assert json.loads(done.stdout)["id"] == "a" and done.stderr == "total: 1\ntags: pet (1)\n"
    assert ": 1 document, " in cluster.cli("index", "info", name).stdout
    assert name in cluster.cli("index", "ls").stdout
    cluster.cli("index", "drop", name)
    assert "no index" in cluster.cli("search", name, "cat", status=1).stderr


def test_the_example_indexes_paragraphs(client, home, new_index):
    index = new_index(fields={"text": "text:en", "book": "keyword", "number": "int"})
    client.write(f"{home}/sea.txt", "Calm water.\r\n\r\nTwo ships\r\nsailed.\r\n")
    client.run(str(FOLDER / "paragraphs.py"), home, f"index://{index.name}")

    found = index.search('"ship sailing"', facets="book")
    assert [hit.id for hit in found.hits] == [f"{home}/sea.txt#2"]
    assert found.facets == {"book": {"sea": 1}}


def test_a_job_is_warned_of_a_field_that_is_nearly_the_indexs(client, home, index):
    class Misspelled(asyncmr.Job):
        def map(self, offset, line):
            yield offset, {"Title": line, "year": 1}

    client.write(f"{home}/in", "a")
    [warning] = client.run(Misspelled, home, f"index://{index.name}").status.warnings
    assert "'Title' is stored but not indexed" in warning


def test_a_lone_document_is_told_from_a_dict_of_them(index):
    with pytest.raises(asyncmr.InvalidRequest, match="put this one in a list"):
        index.add({"id": "a", "title": "b"})
