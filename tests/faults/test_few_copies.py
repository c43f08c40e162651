"""Two of three workers are gone, and nobody is told that all is well."""

import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

import asyncmr
from support.waiting import until


def lose_two(cluster, state, *flags):
    cluster.start(*flags).client.write("/old", "a")
    for name in "w2", "w3":
        cluster.kill(name)
    cluster.wait_for(state, "w2", "w3")


def test_a_write_waits_for_a_worker_that_is_only_away(own):
    lose_two(own, "away", "--worker-timeout", 3600)
    with ThreadPoolExecutor() as pool:
        put = pool.submit(own.http, "PUT", "/v1/files/f", "a")
        until(lambda: own.client.fsck().blocks == 2)
        assert not put.done()
        own.restart("w2")

        assert put.result().json == {"path": "/f"}
    assert own.holders("/f") == [{"w1", "w2"}]


def test_once_they_are_dead_a_write_goes_on_and_warns(own):
    lose_two(own, "dead", "--worker-timeout", 1, "--repair-delay", 0)

    assert "only one copy" in own.http("PUT", "/v1/files/f", "a").json["warnings"][0]
    assert (
        "warning: data is being stored with only one"
        in own.cli("fs", "put", "-", "/g", input="a").stderr
    )
    with pytest.warns(RuntimeWarning, match="only one copy"):
        own.client.write("/large", bytes(5 << 20))
    assert "only one copy" in own.client.run("wordcount", "/f", "/out").status.warnings[0]


def test_with_min_copies_such_a_write_is_refused(own):
    lose_two(own, "dead", "--worker-timeout", 1, "--min-copies", 2)

    with pytest.raises(asyncmr.Unavailable, match=r"needs 2 copies \(--min-copies\)"):
        own.client.write("/f", "a")
    own.client.write("/scratch", "a", replication=1)
    assert [entry.name for entry in own.client.ls("/")] == ["old", "scratch"]


def test_dead_workers_count_until_they_are_forgotten(own):
    lose_two(own, "dead", "--worker-timeout", 1, "--repair-delay", 0)
    own.client.write("/f", "a", replication=1)
    health = own.client.fsck()

    assert (health.healthy, health.under_replicated_blocks) == (False, 1)
    for name in "w2", "w3":
        own.client.forget(name)
    assert (own.client.fsck().healthy, own.client.cluster().warnings) == (True, [])


def test_a_worker_on_a_copied_directory_is_refused(own):
    own.start(workers=1)
    shutil.copytree(own.folder / "w1", own.folder / "clone")
    own.spawn("clone", "worker", "--coordinator", own.url, "--data-dir", "clone")

    assert "is a copy; give that one an empty --data-dir" in own.refusal("clone")
    assert own.log("w1").count("joined") == 1
