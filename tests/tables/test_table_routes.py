"""The REST routes of tables, over real HTTP."""

import json
import math
import os
from datetime import UTC, date, datetime
from decimal import Decimal
from urllib.parse import quote, urlencode
from uuid import UUID

import pytest
from prometheus_client.parser import text_string_to_metric_families

from asyncmr.base import limits
from support.waiting import until


class Routes:
    """The routes of one table."""

    def __init__(self, cluster, name):
        self.cluster, self.path = cluster, f"/v1/tables/{name}"

    def __call__(self, method, rest="", body=None, once=None, headers=None):
        headers = {"Idempotency-Key": once} if once else headers
        return self.cluster.http(method, self.path + rest, body, headers)

    def batch(self, *operations, once=None):
        return self("POST", "/batch", {"operations": operations}, once)

    def pages(self, **query):
        found, after = [], ""
        while after is not None:
            page = self("GET", "/rows?" + urlencode(query | {"after": after})).json
            found.append([row["key"] for row in page["rows"]])
            after = page["next"]
        return found


@pytest.fixture
def rest(cluster, table):
    return Routes(cluster, table.name)


@pytest.fixture
def once():
    return os.urandom(8).hex()


def test_curl_alone_makes_fills_reads_and_drops_a_table(cluster, once):
    def curl(rest, *flags):
        return json.loads(cluster.curl(f"/v1/tables/{once}{rest}", "-f", *flags).stdout)

    assert curl("", "-X", "PUT")["regions"][0]["worker"]
    assert curl("/rows/ann", "-X", "PUT", "-d", '{"city": "Tromsø"}') == {"key": "ann"}
    assert curl("/rows/[1,%22a%22]?keys=json", "-gX", "PUT", "-d", '{"n": 1}') == {"key": [1, "a"]}
    assert curl("/rows?start=&stop=&prefix=a&limit=&after=") == {
        "rows": [{"key": "ann", "cells": {"city": "Tromsø"}}],
        "next": None,
    }
    # curl shortens this to the table's path and a slash, which must not drop the table.
    assert curl("/rows/..", "-X", "DELETE", "--no-fail")["error"]["code"] == "not_found"
    assert curl("", "-X", "DELETE") == {"name": once}


ODD_KEYS = [
    *("a/b", "/", "//a//", "a/", "a%2Fb", "%", "%25", "%FF", "a b", "a+b", "{key}", "{", "?#&=;"),
    *(".", "..", "a/../b", "./a", "é", "e\u0301", "日本😀", "\0", "a\nb\n", "rows", '"a"', "1"),
]


@pytest.mark.parametrize("safe", ["", "/{}+"])
def test_a_key_in_the_path_is_exactly_its_text(rest, table, safe):
    for key in ODD_KEYS:
        path = f"/rows/{quote(key, safe=safe)}"
        assert rest("PUT", path, {"is": key}).json == {"key": key}
        assert rest("GET", path).json == table.get(key) == {"is": key}
        assert rest.pages(start=key, stop=key + "\0") == [[key]]
        assert rest("DELETE", path).status == 200
        assert rest("GET", path).status == 404


SPELLINGS = [
    *((None, None), (True, True), (2.0, 2.0), ((1 << 70) + 1, (1 << 70) + 1), ("", "")),
    ("\ud800", "\ud800"),
    (b"\xff\xff", {"$bytes": "//8="}),
    (date(2024, 1, 2), {"$date": "2024-01-02"}),
    (datetime(2024, 1, 2, 3, 4, 5, 6), {"$datetime": "2024-01-02T03:04:05.000006"}),
    (datetime(2024, 1, 2, tzinfo=UTC), {"$datetime": "2024-01-02T00:00:00+00:00"}),
    (Decimal("1.10"), {"$decimal": "1.10"}),
    (UUID(int=1), {"$uuid": str(UUID(int=1))}),
    *((number, {"$float": str(number)}) for number in (math.nan, math.inf, -math.inf)),
]


def test_every_spelling_works_both_ways_for_keys_and_cells(rest, table):
    for key, spelled in [*SPELLINGS, ((1, (b"",)), [1, [{"$bytes": ""}]])]:
        text = json.dumps(spelled)
        assert rest("PUT", f"/rows/{quote(text)}?keys=json", {"a": 1}).status == 200
        assert repr(list(table.scan())) == repr([(key, {"a": 1})])
        assert json.dumps(rest.pages()) == f"[[{text}]]"
        table.delete(key)
    cells = [*SPELLINGS, ({(1, 2): 3}, {"$dict": [[[1, 2], 3]]})]
    cells.append(({"$date": "x"}, {"$dict": [["$date", "x"]]}))
    values, spelled = map(list, zip(*cells, strict=True))

    rest("PUT", "/rows/k", {"all": spelled})

    assert repr(table.get("k")) == repr({"all": values})
    assert repr(rest("GET", "/rows/k").json) == repr({"all": spelled})


def test_pages_cover_a_range_in_both_directions(cluster, new_table):
    table = new_table(splits=[3, 4])
    table.put_many((n, {"n": n}) for n in range(8))
    table.put_many({(1, "a"): {"t": 1}, (1, "b"): {"t": 1}, (2,): {"t": 1}})
    pages = Routes(cluster, table.name).pages

    assert pages(keys="json", start=1, stop=7, limit=3) == [[1, 2, 3], [4, 5, 6]]
    assert pages(keys="json", start=1, stop=6, limit=2, reverse="true") == [[5, 4], [3, 2], [1]]
    assert pages(keys="json", prefix="[1]", limit=1) == [[[1, "a"]], [[1, "b"]]]
    assert pages(columns="t,u", limit=2) == [[[1, "a"], [1, "b"]], [[2]]]
    assert pages(start="b", stop="a") == [[]]


@pytest.mark.parametrize("reverse", [False, True])
def test_large_rows_make_short_pages(rest, table, reverse):
    sizes = [1, 5 << 20, 1, 3 << 20, 3 << 20, 1]
    table.put_many((n, {"text": "x" * size}) for n, size in enumerate(sizes))

    pages = rest.pages(reverse=str(reverse).lower())

    assert [key for page in pages for key in page] == sorted(range(6), reverse=reverse)
    assert len(pages) > 1 and all(pages)


def test_the_longest_keys_fit_in_a_url(rest, table):
    prefix = "é" * (limits.ROW_KEY_BYTES // 2 - 1)
    for key in prefix + "a", prefix + "b":
        assert rest("PUT", f"/rows/{quote(key)}", {"a": 1}).status == 200

    pages = rest.pages(start=prefix, stop=prefix + "c", prefix=prefix, limit=1)

    assert pages == [[prefix + "a"], [prefix + "b"]]
    assert rest("GET", f"/rows/{quote(prefix)}ab").status == 413


def nested(depth, inner="1"):
    return "[" * depth + inner + "]" * depth


BAD_VALUES = [
    *("NaN", "1e999", "9" * 5000, nested(101), nested(900), nested(100_000)),
    *(f'{{"$dict": [[{nested(depth)}, 1]]}}' for depth in (300, 450, 900)),
    *('{"$bytes": "!"}', '{"$bytes": 1}', '{"$date": "2024-13-01"}', '{"$float": "1"}'),
    *('{"$dict": ["ab"]}', '{"$dict": [[{}, 1]]}', '{"$decimal": 1.1}', '{"$uuid": []}'),
    '{"$datetime": "2024-01-02T00:00:00.0000001"}',
]


def test_a_bad_request_is_a_400_and_changes_nothing(rest, table):
    table.put("k", {"a": 1, "b": 2})
    bodies = [b"", b"{", b"[]", b"null", b"{}", b"\xff", b"a=1", b'{"\\ud800": 1}']
    requests = [
        (method, path, body)
        for body in bodies
        for method, path in [("PUT", "/rows/k"), ("POST", "/batch")]
    ]
    for value in BAD_VALUES:
        requests += [
            ("PUT", "/rows/k", f'{{"a": {value}}}'),
            ("POST", "/batch", f'{{"operations": [{{"key": {value}, "get": true}}]}}'),
            ("PUT", "-new", f'{{"splits": [{value}]}}'),
        ]
    settings = {"versions": 0}, {"ttl": -1}, {"region_size": "1"}, {"region_size": "x"}, {"x": 1}
    requests += [("PUT", "-new", body) for body in (*settings, {"splits": [0] * 1000}, "[]")]
    queries = "limit=0", "limit=x", "after=!", "after=%C3%A9", "keys=x", "x=1", "start=%FF"
    requests += [("GET", f"/rows?{query}", None) for query in (*queries, "keys=json&prefix=1")]
    paths = "", "%FF", "k?keys=json", "%7B%7D?keys=json", "k?columns=", "k?columns=a,"
    requests += [("DELETE", f"/rows/{path}", None) for path in (*paths, "k?columns=a&columns=b")]
    requests += [("DELETE", "/rows/k", {"expect": {"a": 2}}), ("PUT", "%20", None)]

    assert [(s, str(r)[:99]) for r in requests if (s := rest(*r).status) != 400] == []
    for path in "/rows/k", "":
        assert "If-Match" in rest("DELETE", path, headers={"If-Match": "1"}).message
    assert list(table.scan()) == [("k", {"a": 1, "b": 2})]


def test_what_is_past_a_limit_is_a_413(rest, table):
    put = {"key": "k", "put": {"a": 1}}
    answers = [
        rest("PUT", "/rows/k", {"a": "x" * limits.CELL_BYTES}),
        rest("PUT", "/rows/k", {"a": 1 << 14_000}),
        rest("PUT", "/rows/k", b" " * (limits.BATCH_BODY_BYTES + 1)),
        rest.batch(*[put] * (limits.BATCH_ROWS + 1)),
        rest.batch(put, {"key": "k" * limits.ROW_KEY_BYTES, "get": True}),
        rest.batch(put, {"key": 1 << 14_000, "get": True}),
    ]

    assert [(answer.status, "limit" in answer.message) for answer in answers] == [(413, True)] * 6
    assert list(table.scan()) == []


@pytest.mark.slow
def test_the_reads_of_a_batch_end_when_its_answer_is_full(rest, table):
    table.put("k", {"a": "x" * (3 << 20)})

    answer = rest.batch(*[{"key": "k", "get": True}] * 100)

    assert answer.status == 413
    assert ["value" in result for result in answer.json["results"]] == [True] * 16 + [False] * 84


def test_a_batch_changes_in_order_and_then_reads(cluster, new_table):
    answer = Routes(cluster, new_table(versions=2, splits=["b"]).name).batch(
        {"key": "a", "get": True},
        {"key": "a", "put": {"n": 1, "old": 1}, "expect": {"n": None}},
        {"key": "a", "increment": "n", "by": 0.5},
        {"key": "a", "delete": True, "columns": ["old"]},
        {"key": ["b", 1], "increment": "n"},
        {"key": ["b", 1], "get": True, "columns": ["other"]},
        {"key": "a", "history": "n"},
    )

    *values, history = (result["value"] for result in answer.json["results"])
    assert (answer.status, values) == (200, [{"n": 1.5}, None, 1.5, None, 1, None])
    assert [value for _, value in history] == [1.5, 1]


def test_a_failed_operation_spares_the_others_and_an_invalid_one_stops_all(rest, table):
    answer = rest.batch(
        {"key": "a", "put": {"n": "text"}},
        {"key": "a", "increment": "n"},
        {"key": "b", "increment": "n"},
    )
    assert answer.status == 409
    assert answer.json["results"] == [
        {"value": None},
        {"error": answer.json["error"]},
        {"value": 1},
    ]

    for fields in (
        {},
        {"get": True, "delete": True},
        {"get": True, "by": 1},
        {"get": True, "columns": ["\ud800"]},
        {"increment": "n", "by": "1"},
        {"increment": "n", "expect": {"n": 1}},
        {"put": {}},
    ):
        refused = rest.batch({"key": "b", "increment": "n"}, {"key": "b"} | fields)
        assert refused.status == 400
        assert "operation 1" in refused.message or "operations[1]" in refused.message
    assert table.get("b") == {"n": 1}


def test_a_repeated_change_is_made_once(cluster, new_table, once):
    table = new_table(splits=["b"])
    rest, adding = Routes(cluster, table.name), [{"key": key, "increment": "n"} for key in "aab"]

    answers = [rest.batch(*adding, once=once).json["results"] for _ in range(2)]

    assert answers == [[{"value": 1}, {"value": 2}, {"value": 1}]] * 2
    assert rest.batch(*adding[:2], once=once).status == 409
    assert rest("PUT", "/rows/a", {"n": 9}, once).status == 409
    for method, body in ("PUT", {"n": 9}), ("DELETE", None):
        rest(method, "/rows/c", body, once + method)
        table.put("c", {"n": 0})
        assert rest(method, "/rows/c", body, once + method).status == 200
        assert dict(table.scan()) == {"a": {"n": 2}, "b": {"n": 1}, "c": {"n": 0}}


def test_a_retried_create_drop_or_restore_is_harmless(cluster, once):
    rest = Routes(cluster, once)
    assert [rest("PUT", once=once).status for _ in range(2)] == [201, 201]
    assert rest("PUT").json["error"]["code"] == "exists"
    assert rest("PUT", body={"versions": 2}, once=once).json["error"]["code"] == "conflict"
    rest("PUT", "/rows/k", {"in": "first"})
    assert [rest("DELETE", once=f"{once} drop").status for _ in range(2)] == [200, 200]
    rest("PUT")
    rest("PUT", "/rows/k", {"in": "second"})
    assert rest("DELETE", once=f"{once} drop").status == 200
    assert rest("GET", "/rows/k").json == {"in": "second"}

    for _ in range(2):
        assert rest("POST", "/restore", once=f"{once} restore").status == 200
        assert rest("GET", "/rows/k").json == {"in": "first"}
    rest("DELETE")


def test_head_answers_as_get_does(rest, table):
    table.put("k", {"a": 1})

    answers = [rest("HEAD", path) for path in ("", "/rows", "/rows/k", "/rows/other")]

    assert [(a.status, a.body) for a in answers] == [(200, b"")] * 3 + [(404, b"")]


def test_every_route_names_a_missing_table(cluster, rest, table):
    rest("PUT", "/rows/k", {"a": 1})  # The coordinator now remembers where its region is.
    rest("DELETE")
    never = Routes(cluster, "never")

    for routes in rest, never:
        answers = [
            routes.batch(),
            *(routes("GET", path) for path in ("/rows?start=b&stop=a", "", "/rows", "/rows/k")),
            *(routes("DELETE", path) for path in ("", "/rows/k")),
            routes("PUT", "/rows/k", {"a": 1}),
            routes.batch({"key": "k", "get": True}),
        ]
        assert [(a.status, "is no table" in a.message) for a in answers] == [(404, True)] * 9
    assert never("POST", "/restore").message == "no table never is in the trash"


def test_tables_are_listed_in_pages(cluster, client, new_table):
    names, listed, after = {new_table().name for _ in range(3)}, [], ""
    while after is not None:
        page = cluster.http("GET", f"/v1/tables?limit=2&after={after}").json
        listed, after = listed + [found["name"] for found in page["tables"]], page["next"]

    assert listed == sorted(set(listed)) and names <= set(listed)


def test_metrics_count_regions_and_bytes(cluster, client, new_table):
    def scrape(gauge):
        families = text_string_to_metric_families(cluster.http("GET", "/metrics").body.decode())
        [samples] = (f.samples for f in families if f.name == f"asyncmr_{gauge}")
        return {"".join(sample.labels.values()): sample.value for sample in samples}

    table = new_table(splits=["m"])
    table.put_many({"a": {"x": bytes(5000)}, "z": {"x": bytes(5000)}})

    until(lambda: 10_000 < scrape("table_bytes")[table.name] < 10_100)
    until(lambda: sum(scrape("shards").values()) == sum(t.region_count for t in client.tables()))
    assert scrape("unserved_shards") == {"": 0}
    client.drop_table(table.name)
    assert table.name not in scrape("table_bytes")


def test_openapi_describes_the_routes(cluster):
    paths = (described := cluster.http("GET", "/openapi.json").json)["paths"]

    assert {path[10:]: sorted(paths[path]) for path in paths if path.startswith("/v1/tables")} == {
        "": ["get"],
        "/{name}": ["delete", "get", "put"],
        "/{name}/properties": ["patch"],
        "/{name}/restore": ["post"],
        "/{name}/rows": ["get"],
        "/{name}/rows/{key}": ["delete", "get", "put"],
        "/{name}/batch": ["post"],
    }
    # Two messages of one name would both be renamed after their modules.
    assert [name for name in described["components"]["schemas"] if "__" in name] == []
    assert "schemas/Batch" in str(paths["/v1/tables/{name}/batch"]["post"]["requestBody"])
