"""A region's owner is killed, frozen or loses its disk, and no acknowledged write is lost."""

import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

import asyncmr
from support.cluster import TOKEN
from support.tables import owners, random_rows, shard_host
from support.waiting import until

WORKERS = "w1", "w2", "w3"


@contextmanager
def counting(table, keys=("a", "z")):
    """Increment from four threads meanwhile. Afterwards, each sum must have come exactly once."""
    stop, sums = threading.Event(), {key: [] for key in keys}

    def count(key):
        while not stop.is_set():
            sums[key].append(table.increment(key, "n"))

    def go_on():
        marks = {key: len(found) + 10 for key, found in sums.items()}
        until(lambda: any(f.done() for f in futures) or all(len(sums[k]) > marks[k] for k in keys))

    with ThreadPoolExecutor(4) as pool:
        futures = [pool.submit(count, keys[n % len(keys)]) for n in range(4)]
        try:
            go_on()
            yield go_on
            go_on()
        finally:
            stop.set()
    for future in futures:
        future.result()
    for key, found in sums.items():
        assert sorted(found) == list(range(1, table.get(key)["n"] + 1))


def test_the_owner_is_killed_and_its_disk_erased(own):
    table = own.start().client.create_table("t")
    table.put_many(rows := random_rows(2000))
    with counting(table) as go_on:
        for _ in range(2):
            own.kill(owner := owners(table)[0])
            shutil.rmtree(own.folder / owner)
            go_on()
            own.restart(owner)
            until(lambda: own.client.fsck().healthy)

    assert list(table.scan(stop="")) == rows


def test_the_shard_host_alone_is_killed(own):
    table = own.start(workers=1).client.create_table("t")
    with counting(table):
        shard_host(own, "w1").kill()


def test_a_worker_that_only_holds_the_log_is_killed_or_frozen(own):
    table = own.start(workers=4).client.create_table("t")
    with counting(table) as go_on:
        members = {path.parts[-3] for path in own.folder.glob("*/segments/*")}
        first, second = members - set(owners(table))
        own.kill(first)
        go_on()
        own.freeze(second)


def test_the_coordinator_is_killed_and_the_owner_keeps_its_region(own):
    table = own.start().client.create_table("t")
    before = owners(table), [path.name for path in own.folder.glob("*/shards/*/*-*")]
    with counting(table):
        own.restart("coordinator")

    assert (owners(table), [path.name for path in own.folder.glob("*/shards/*/*-*")]) == before


def test_every_process_is_killed_and_the_logs_are_torn(own):
    table = own.start().client.create_table("t", splits=["m"])
    with counting(table):
        for name in "coordinator", *WORKERS:
            own.kill(name)
        for path in own.folder.glob("*/segments/*"):
            with path.open("ab") as file:
                file.write(b"\0\0\1\0 half an entry")
        own.restart("coordinator", *WORKERS)


@pytest.mark.parametrize("frozen", ["worker and host", "host", "worker"])
def test_a_frozen_owner_that_wakes_neither_reads_nor_writes(own, frozen):
    table = own.start("--worker-timeout", 2).client.create_table("t")
    [owner] = owners(table)
    with asyncmr.Client(own.url, TOKEN) as other:
        behind = other.table("t")  # It keeps its connection to the old owner.
        behind.put("k", {"n": 1})
        host = shard_host(own, owner)
        try:
            if "host" in frozen:
                host.suspend()
            if "worker" in frozen:
                own.freeze(owner)
            until(lambda: table.info().regions[0].worker not in (owner, None))
            assert table.increment("k", "n") == 2
            own.freeze("coordinator")  # So the old owner cannot learn of its successor.
        finally:
            host.resume()
        own.thaw(owner)
        with ThreadPoolExecutor(1) as pool:
            waking = pool.submit(lambda: (behind.get("k"), behind.increment("k", "n")))
            until(lambda: waking.done() or behind._inner._rows._regions._fetching.locked())
            own.thaw("coordinator")

            assert waking.result() == ({"n": 2}, 3)


def test_regions_split_spread_and_move_while_clients_go_on(own):
    table = own.start(workers=2).client.create_table("t", region_size="100kB")
    with counting(table, keys=(0.5, 1999.5)) as go_on:
        table.put_many(rows := random_rows(2000))
        until(lambda: (info := table.info()).size > 400_000 > 4 * max(r.size for r in info.regions))
        assert len(spread := owners(table)) > 4 and set(spread) == {"w1", "w2"}
        own.add_worker("w3")
        own.client.rebalance()
        until(lambda: not own.client.cluster().rebalancing)
        counts = [owners(table).count(name) for name in WORKERS]
        assert max(counts) - min(counts) <= 1
        go_on()
        own.client.drain("w1")
        own.wait_for("drained", "w1")
        assert "w1" not in owners(table)
        own.kill("w1")

    assert list(table.scan(columns=["data"])) == rows


def test_a_worker_without_regions_starts_no_shard_host(own):
    table = own.start(workers=2).client.create_table("t")
    table.put("k", {"n": 1})

    assert [name for name in ("w1", "w2") if shard_host(own, name)] == owners(table)


def test_with_no_live_worker_a_call_fails_and_says_why(own):
    table = own.start("--worker-timeout", 1, workers=1).client.create_table("t")
    own.kill("w1")

    with pytest.raises(asyncmr.Unavailable, match="table://t is not served: no worker is live"):
        table.get("k")


def test_a_write_needs_the_copies_that_the_cluster_asks_for(own):
    table = own.start("--worker-timeout", 1, "--min-copies", 2, workers=2).client.create_table("t")
    table.put("k", {"n": 1})
    [other] = {"w1", "w2"} - set(owners(table))
    own.kill(other)

    with pytest.raises(asyncmr.Unavailable, match="--min-copies"):
        table.increment("k", "n")
    assert table.get("k") == {"n": 1}
    own.restart(other)
    assert table.increment("k", "n") == 2


def test_a_write_with_one_copy_warns(own):
    table = own.start("--worker-timeout", 1, workers=2).client.create_table("t")
    assert own.http("PUT", "/v1/tables/t/rows/k", {"n": 1}).json == {"key": "k"}
    own.kill(*{"w1", "w2"} - set(owners(table)))

    with pytest.warns(RuntimeWarning, match="only one copy"):
        table.increment("k", "n")
    assert "only one copy" in own.http("DELETE", "/v1/tables/t/rows/k").json["warnings"][0]
    assert "only one copy" in own.cli("table", "put", "t", "k", '{"n": 1}').stderr
