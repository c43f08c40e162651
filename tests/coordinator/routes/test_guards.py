"""Tokens, paths that try to leave their directory, and the stated limits."""

import io
import re
import zipfile
from unittest import mock

import pytest

import asyncmr
from asyncmr.base import limits
from asyncmr.coordinator import server
from asyncmr.jobs import bundle
from asyncmr.wire import tokens
from asyncmr.worker.routes.block_routes import BlockRoutes
from asyncmr.worker.routes.task_routes import TaskRoutes
from support.cluster import TOKEN, request


def filled(pattern):
    """A path that the route matches."""
    samples = {"block": "0" * 32, "index": "0", "path": "/x"}
    return re.sub(r"\{(\w+)(:.*?\})?\}?", lambda part: samples.get(part[1], "0"), pattern)


def worker_routes():
    anything = mock.MagicMock()
    tables = BlockRoutes(*[anything] * 3), TaskRoutes(*[anything] * 4)
    routes = [(route.method, filled(route.path)) for table in tables for route in table.routes()]
    return [*routes, ("GET", "/metrics")]


def coordinator_routes():
    routes = server.application(mock.MagicMock(), mock.MagicMock()).router.routes()
    found = {(route.method, filled(route.resource.canonical)) for route in routes}
    return sorted((method, path) for method, path in found if path != "/healthz")


@pytest.mark.parametrize("token", [None, "wrong", TOKEN + "x", tokens.credential("wrong", "0")])
def test_every_route_but_healthz_refuses_a_missing_or_wrong_token(cluster, token):
    servers = {cluster.url: coordinator_routes(), cluster.workers()["w1"].url: worker_routes()}
    for url, routes in servers.items():
        answers = {route: request(url, *route, token=token).status for route in routes}

        assert len(answers) > 6
        assert {route: status for route, status in answers.items() if status != 401} == {}
        assert request(url, "GET", "/healthz", token=token).status == 200


def test_the_pages_cookie_only_reads(cluster):
    cookie = cluster.http("GET", f"/?token={TOKEN}", token=None).headers["Set-Cookie"]
    headers = {"Cookie": cookie.partition(";")[0]}
    routes = coordinator_routes()
    allowed = [r for r in routes if cluster.http(*r, headers=headers, token=None).status != 401]

    assert ("GET", "/v1/jobs") in allowed
    assert {method for method, _ in allowed} == {"GET", "HEAD"}
    closed = "/internal(?!/page/)|/webhdfs|/v1/backup"
    assert not [path for _, path in allowed if re.match(closed, path)]


def test_a_runners_credential_cannot_change_blocks_or_reach_the_coordinator(cluster):
    credential, worker = tokens.credential(TOKEN, "attempt"), cluster.workers()["w1"].url

    assert cluster.http("GET", "/v1/cluster", token=credential).status == 401
    for path in f"/internal/blocks/{'0' * 32}/0", "/internal/attempts/other/output":
        assert request(worker, "PUT", path, token=credential).status == 401


@pytest.mark.parametrize("path", ["/../x", "/a/%2e%2e/%2e%2e/x", "/a%00b", "/a%0Ab", "/..%2fx"])
def test_a_path_cannot_climb_or_hold_control_characters(cluster, path):
    assert cluster.http("PUT", f"/v1/files{path}", b"x").status == 400


def test_a_bundle_cannot_write_outside_its_directory(cluster, client, home):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        archive.writestr(bundle.MANIFEST, b"\x81\xa3job\xa9wordcount")
        for name in "../../../../../escaped", f"{cluster.folder}/escaped":
            archive.writestr(name, "x")
    client.write(f"{home}/job.zip", packed.getvalue())
    client.write(f"{home}/in", "a")
    fields = {"job": f"{home}/job.zip", "input": [f"{home}/in"]}

    assert cluster.http("POST", "/v1/jobs?wait=true", fields).json["state"] == "succeeded"
    assert not list(cluster.folder.parent.glob("escaped")) + list(cluster.folder.glob("escaped"))


@pytest.mark.parametrize(
    ("method", "path", "body", "status", "named"),
    [
        ("POST", "/v1/jobs", b" " * (limits.JSON_BODY_BYTES + 1), 413, "4,194,304 bytes"),
        ("POST", "/v1/jobs", b"[" * 100_000, 400, "bad JSON"),
        ("POST", "/v1/jobs", {"job": "sort", "input": "/", "reducers": 10_001}, 400, "<= 10000"),
        ("PUT", "/v1/files/" + "x" * limits.PATH_BYTES, b"", 400, "2048 bytes"),
        ("PUT", "/v1/files" + "/x" * (limits.PATH_DEPTH + 1), b"", 400, "128 parts"),
        ("PUT", "/v1/files/x?block_size=1023", b"", 400, ">= 1024"),
        ("GET", "/v1/glob/" + "%7Ba,b%7D" * 30, None, 400, "10,000 alternatives"),
    ],
    ids=lambda value: str(value)[:12],
)
def test_a_request_past_a_limit_is_refused(cluster, method, path, body, status, named):
    response = cluster.http(method, path, body)

    assert response.status == status
    assert named in response.message


class Excess(asyncmr.Job):
    params = {"kind": ""}
    max_attempts = reducers = 1

    def map(self, offset, line):
        match self.params["kind"]:
            case "record":
                yield 0, bytes(limits.RECORD_BYTES + 1)
            case "counters":
                for number in range(limits.COUNTERS + 1):
                    self.increment("many", str(number))
            case "log":
                print("first", *["x" * 1023] * (3 * limits.TASK_LOG_BYTES >> 10), "last", sep="\n")


@pytest.mark.parametrize(
    ("kind", "named"), [("record", "past the limit of 134,217,728"), ("counters", "at most 1,000")]
)
def test_a_task_past_a_limit_fails_by_name(client, home, kind, named):
    client.write(f"{home}/in", "x")

    with pytest.raises(asyncmr.JobFailed, match=named):
        client.run(Excess, home, params={"kind": kind})


def test_a_long_log_keeps_its_start_and_end(client, home):
    client.write(f"{home}/in", "x")
    log = client.job(client.run(Excess, home, params={"kind": "log"}).status.id).logs()

    assert len(log) < limits.TASK_LOG_BYTES + 1000
    assert re.search(r"(?s)<==\nfirst\n.*a part was dropped here.*\nlast\n$", log)


def test_the_sdk_finds_a_token_file_as_the_cli_does(cluster, tmp_path, monkeypatch):
    (tmp_path / "token").write_text(cluster.env["ASYNCMR_TOKEN"])
    monkeypatch.setenv("ASYNCMR_TOKEN_FILE", str(tmp_path / "token"))

    with asyncmr.Client(cluster.url) as client:
        assert client.exists("/")
