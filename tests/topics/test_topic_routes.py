"""The REST routes of topics, over real HTTP."""

import json
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlencode

import pytest


@pytest.fixture
def post(cluster, topic):
    def send(body, query="", **headers):
        return cluster.http("POST", f"/v1/topics/{topic.name}/records?{query}", body, headers)

    return send


def page(cluster, topic, **query):
    return cluster.http("GET", f"/v1/topics/{topic.name}/records?{urlencode(query)}")


def test_curl_makes_a_topic_appends_and_reads(cluster, name):
    path = f"/v1/topics/{name}"
    cluster.curl(path, "-f", "-X", "PUT")
    done = cluster.curl(f"{path}/records?key=ann", "-f", "--data-binary", '{"a": 1}\n"é"')
    found = json.loads(cluster.curl(f"{path}/records?offset=1", "-f").stdout)

    assert json.loads(done.stdout) == {"partition": 0, "offset": 0, "count": 2}
    assert found["records"] == [{"partition": 0, "offset": 1, "key": "ann", "value": "é"}]
    assert cluster.http("GET", path).json["end_offsets"] == [2]
    assert f'topic_bytes{{topic="{name}"}}' in cluster.http("GET", "/metrics").body.decode()
    assert cluster.http("DELETE", path).status == 200
    assert cluster.http("GET", f"{path}/records").status == 404


@pytest.mark.parametrize(
    ("query", "body", "expected"),
    [
        ("", b'\xef\xbb\xbf1\r\n\r\n{"$bytes": "AA=="}', [1, b"\0"]),
        ("format=text", b"\xef\xbb\xbfa\r\n\r\nb\n", ["a", "", "b"]),
        ("format=bytes", b"\xff\r\n", [b"\xff\r"]),
        ("format=text", b"", []),
    ],
)
def test_lines_become_records(post, topic, query, body, expected):
    assert post(body, query).json["count"] == len(expected)
    assert [record.value for record in topic.read()] == expected


@pytest.mark.parametrize(
    ("query", "body", "complaint"),
    [
        ("", b"1\nplain", "line 2"),
        ("format=text", b"a\n\xff", "line 2: it is not UTF-8"),
        ("key=", b"1", "`key` is empty"),
        ("key=a&key=b", b"1", "more than once"),
        ("format=csv", b"1", "csv"),
    ],
)
def test_a_bad_request_appends_nothing(post, topic, query, body, complaint):
    assert (refused := post(body, query)).status == 400 and complaint in refused.message
    assert topic.info().end_offsets == [0]


def test_a_retry_is_appended_once(post, topic):
    once = {"Idempotency-Key": topic.name}

    assert post(b"1", **once).json == post(b"1", **once).json
    assert post(b"2", **once).status == 409
    assert topic.info().end_offsets == [1]


def test_pages_cover_all_partitions_and_go_on_with_what_comes_later(cluster, new_topic):
    topic, found, after = new_topic(partitions=3), [], ""
    for first in range(0, 60, 10):
        topic.append(range(first, first + 10))
    while (answer := page(cluster, topic, limit=7, after=after).json)["records"]:
        assert len(answer["records"]) <= 7
        found, after = found + [record["value"] for record in answer["records"]], answer["next"]

    assert sorted(found) == list(range(60))
    assert page(cluster, topic, after=after, wait=0.01).json["records"] == []
    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(page, cluster, topic, after=after, wait=50)
        topic.append(["late"])
    assert [record["value"] for record in waiting.result().json["records"]] == ["late"]


def test_a_cursor_fits_only_its_own_topic(cluster, new_topic, topic):
    after = page(cluster, topic, offset="latest").json["next"]

    assert page(cluster, new_topic(), after=after).status == 409
    assert page(cluster, topic, after=after[:-3]).status == 400
    assert page(cluster, topic, after=after, partition=1).status == 400
    assert "offset is a number" in page(cluster, topic, offset="-1").message
