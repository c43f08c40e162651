"""A shard's owner fails, and no search loses a document or leaves the shard out."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import count
from threading import Event

import pytest

import asyncmr
from support.cluster import TOKEN
from support.tables import disk_bytes, stored_shards
from support.waiting import until

WORKERS = "w1", "w2", "w3"
FIELDS = {"text": "text"}


def load(client, first, **options):
    lines = (f'{{"id": "loaded-{n}", "text": "loaded"}}\n' for n in range(first, first + 100))
    client.write(path := f"/{first}.jsonl", "".join(lines))
    return client.submit("index", path, "index://i", **options)


@contextmanager
def beside(step):
    """Call `step` with 0, 1, 2 and so on. Yields a function that waits for more calls."""
    stop, done = Event(), []

    def repeat():
        for number in count():
            if stop.is_set():
                return
            done.append(step(number))

    def go_on():
        mark = len(done) + 5
        until(lambda: future.done() or len(done) > mark)

    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(repeat)
        try:
            go_on()
            yield go_on
            go_on()
        finally:
            stop.set()
    future.result()


def adding(index):
    def step(number):
        index.add([(number, {"text": "added"})])
        index.delete([f"loaded-{number}"])
        index.refresh()
        totals = index.search("added").total, index.search("loaded").total
        assert totals == (number + 1, max(0, 99 - number))

    return beside(step)


def loaded_index(client):
    index = client.create_index("i", fields=FIELDS, shards=2)
    load(client, 0).wait()
    return index


def test_the_owner_is_killed_and_its_disk_erased(own):
    with adding(index := loaded_index(own.start().client)) as go_on:
        for _ in range(2):
            own.kill(owner := index.info().workers[0])
            shutil.rmtree(own.folder / owner)
            go_on()
            own.restart(owner)
            until(lambda: own.client.fsck().healthy)


def test_the_owner_is_frozen_and_wakes_and_then_every_process_is_killed(own):
    with adding(index := loaded_index(own.start("--worker-timeout", 2).client)) as go_on:
        own.freeze(owner := index.info().workers[0])
        go_on()
        own.thaw(owner)
        go_on()
        own.restart("coordinator", *WORKERS)


def test_a_search_fails_if_a_shard_has_no_owner(own):
    index = own.start(workers=2).client.create_index("i", fields=FIELDS, shards=2)
    index.add([(number, {"text": "a"}) for number in range(20)])
    own.kill("w1")
    own.kill("w2")

    with (
        asyncmr.Client(own.url, TOKEN, retry_timeout=1) as client,
        pytest.raises(asyncmr.Unavailable),
    ):
        client.index("i").search("a")


def test_an_overwrite_outlives_the_coordinator_and_searches_see_all_or_nothing(own):
    index = loaded_index(own.start().client)

    def search(_):
        ids = sorted(int(hit.id[7:]) for hit in index.search("loaded", limit=300).hits)
        assert ids in (list(range(100)), list(range(100, 200)))

    with beside(search):
        job = load(own.client, 100, overwrite=True)
        own.restart("coordinator")
        job.wait()
    assert index.get("loaded-100") and not index.get("loaded-0")


def test_a_checkpoint_holds_what_the_log_did_and_a_backup_goes_back_before_it(own, tmp_path):
    index = own.start().client.create_index("i", fields=FIELDS)
    index.add({"early": {"text": "early"}})
    own.client.backup(tmp_path / "backup")
    index.add((number, {"text": "late", "data": bytes(1 << 20)}) for number in range(16))
    until(lambda: stored_shards(own)[0].files)
    own.kill(owner := index.info().workers[0])
    shutil.rmtree(own.folder / owner)
    assert (index.search("early").total, index.search("late", limit=0).total) == (1, 16)

    own.kill("coordinator")
    own.cli("admin", "restore", tmp_path / "backup", "--data-dir", own.folder / "coordinator")
    own.restart("coordinator")
    until(lambda: index.search(limit=0).total == 1)  # Once the owner has heard of the restore.
    assert index.get("early")


def test_space_comes_back(own):
    loaded_index(own.start().client).add([("large", {"data": bytes(1_000_000)})])
    load(own.client, 100, overwrite=True).wait()
    own.client.drop_index("i")
    for path in own.client.glob("/*.jsonl"):
        own.client.delete(path)
    own.client.empty_trash()

    until(lambda: not disk_bytes(own))
