"""The active coordinator is lost, and its callers see only a pause."""

import os
import random
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import asyncmr
from support.cluster import TOKEN
from support.continuous import caught_up
from support.disks import can_mount, on_small_disk
from support.jobs import WordCount, assert_counted, gated, prose
from support.waiting import until


class Tally(asyncmr.Job):
    reduce = asyncmr.aggregate.sum

    def map(self, key, word):
        yield word, 1


def test_nothing_is_lost_with_the_active_coordinators_disk(group, gate):
    client = group.start(workers=2).client
    client.write("/in", text := prose(2000))
    client.write("/large", large := random.Random(0).randbytes(5 << 20))
    (table := client.create_table("rows")).put("k", {"n": 1})
    (topic := client.create_topic("words")).append(["a", "b"])
    (index := client.create_index("texts", fields={"body": "text"})).add([("1", {"body": "hi"})])
    kept, revoked = (client.create_token(name, "read") for name in ("kept", "revoked"))
    tally = client.submit(asyncmr.Continuous(Tally, name="t"), "topic://words", "table://totals")
    job = client.submit(gated(gate), "/in", "/out", reducers=1)
    held = gate.next()

    for survivors in 2, 1:
        active = group.until_level()
        client.write(f"/last/{survivors}", "acknowledged")
        if survivors == 1:
            client.revoke_token("revoked")
        group.erase(active)
        assert client.read(f"/last/{survivors}") == b"acknowledged"
        assert table.increment("k", "n") == 4 - survivors
        topic.append(["a"])

    held.release()
    gate.open()
    assert_counted(client, job, text)
    assert client.read("/large") == large
    caught_up(tally)
    assert dict(client.table("totals").scan()) == {"a": {"value": 3}, "b": {"value": 1}}
    assert index.search("hi").total == 1
    last = group.until_level()
    assert [group.ask(last, "GET", "/v1/stat/", token=t).status for t in (kept, revoked)] == [
        200,
        401,
    ]
    until(lambda: any("no standby coordinator" in text for text in client.cluster().warnings))
    assert [entry.action for entry in client.audit()].count("take_over") == 3


def test_a_coordinator_that_wakes_is_a_standby(group):
    client = group.start(workers=2).client
    client.write("/file", "old")
    (table := client.create_table("rows")).put("k", {"n": 1})
    group.freeze(frozen := group.until_level())

    client.write("/file", "new", overwrite=True)
    assert table.increment("k", "n") == 2
    assert group.cli("fs", "cat", "/file").stdout == "new"
    with socket.create_connection(
        ("127.0.0.1", int(group.urls[frozen].rpartition(":")[2]))
    ) as wire:
        head = f"Host: x\r\nAuthorization: Bearer {TOKEN}\r\nConnection: close\r\n\r\n"
        wire.sendall(f"GET /v1/files/file HTTP/1.1\r\n{head}".encode())
        group.thaw(frozen)
        assert wire.makefile().read().endswith("new")

    assert group.role(frozen) == "standby"
    assert group.until_level("c1", "c2", "c3") != frozen
    assert client.fsck().healthy


def test_every_kind_of_request_passes_through_a_standby(group, tmp_path):
    group.start(workers=2)
    standby = group.standbys()[0]
    (tmp_path / "data").write_bytes(data := random.Random(0).randbytes(6 << 20))
    group.url = group.urls[standby]

    group.curl("/v1/files/by%20curl", "-fT", tmp_path / "data")
    group.curl("/webhdfs/v1/by-hadoop?op=CREATE", "-fLT", tmp_path / "data")
    with asyncmr.Client(group.url, TOKEN) as client:
        assert client.read("/by curl") == client.read("/by-hadoop") == data
        client.write("/in", "a b a")
        assert dict(client.run(WordCount, "/in")) == {"a": 2, "b": 1}
    group.add_worker("through-a-standby")

    assert sorted(map(group.role, group.urls)) == ["active", "standby", "standby"]
    assert group.ask(standby, "HEAD", "/v1/files/in").headers["Content-Length"] == "5"
    for path in "/v1/role", "/v1/files/in", "/internal/snapshot", "/nowhere":
        assert group.ask(standby, "GET", path, token=None).status == 401
    token = group.client.create_token("ann", "read")
    until(lambda: group.ask(standby, "GET", "/v1/role", token=token).status == 200)
    assert group.ask(standby, "PUT", "/v1/files/x", b"", token=token).status == 403
    metrics = group.ask(standby, "GET", "/metrics").body.decode()
    assert f'asyncmr_standby_lag{{url="{group.url}"}}' in metrics
    assert f'asyncmr_coordinator_active{{url="{group.url}"}} 0' in metrics


def test_an_upload_through_a_standby_is_whole_or_refused(group):
    group.start(workers=1)
    active, standby = group.until_level(), group.standbys()[0]
    command = ["curl", "-sS", "--noproxy", "*", "-H", f"Authorization: Bearer {TOKEN}", "-T-"]
    url = group.urls[standby] + "/v1/files/cut"

    with subprocess.Popen([*command, url], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as curl:
        curl.stdin.write(os.urandom(3 << 20))
        curl.stdin.flush()
        until(lambda: list(group.folder.glob("w1/blocks/*/*.partial")))
        group.restart(active)
        answer = curl.communicate(b"the rest")[0]

    assert b"may or may not" in answer or curl.returncode
    assert not group.client.exists("/cut")


def test_failover_hands_over_without_an_error(group):
    client = group.start(workers=1).client
    first, (chosen, _) = group.until_level(), group.standbys()
    written = []

    def write_until_it_has_happened():
        while group.role(chosen) != "active" or not written:
            client.write(f"/files/{len(written)}", "x")
            written.append(time.monotonic())

    with ThreadPoolExecutor() as pool:
        writing = pool.submit(write_until_it_has_happened)
        said = group.cli("admin", "failover", "--to", group.urls[chosen]).stdout
        writing.result()

    assert said == f"{group.urls[chosen]} is active\n"
    assert len(client.ls("/files")) == len(written)
    assert group.role(first) == "standby"
    assert group.cli("admin", "coordinators").stdout.count("standby") == 2
    with pytest.raises(asyncmr.Conflict, match="no standby at"):
        client.failover("127.0.0.1:1")
    group.until_level(first)
    group.freeze(first)
    with pytest.raises(asyncmr.Conflict, match="does not answer"):
        client.failover(group.urls[first])


@can_mount
def test_a_coordinator_whose_disk_is_full_steps_down(group):
    group.spawn_coordinator("c1", prefix=on_small_disk("c1", "2m"))
    group.until_level("c1")
    group.start_coordinator(names=["c2"])

    made = 0
    while group.role("c2") != "active":
        group.client.mkdir(f"/{made}/{'x' * 1000}")
        made += 1

    assert "disk is full" in group.log("c1")
    assert len(group.client.ls("/")) == made


def test_a_lone_coordinator_is_active_and_has_nobody_to_hand_over_to(cluster):
    assert cluster.http("GET", "/v1/role").json == {"role": "active"}
    assert "without --etcd" in cluster.cli("admin", "failover", status=1).stderr
