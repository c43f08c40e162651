"""A table's files are damaged, lost, freed or brought back from a backup."""

import shutil

import pytest

import asyncmr
from support.tables import disk_bytes, owners, random_rows, shard_host, stored_shards
from support.waiting import until

ROWS = random_rows(3000, 10_000)  # More than the log holds before a checkpoint.
WORKERS = "w1", "w2", "w3"


def spoil(path):
    with path.open("r+b") as file:
        file.seek(path.stat().st_size // 2)
        file.write(b"spoiled!" * 4)


def large(paths):
    return [path for path in paths if path.stat().st_size > 1 << 20]


@pytest.fixture
def stored(own):
    """A table with a checkpoint whose rows are not in its owner's memory."""
    table = own.start().client.create_table("t")
    table.put_many(ROWS)
    until(lambda: stored_shards(own)[0].files)
    own.restart(*owners(table))
    until(lambda: table.get(0) and own.client.fsck().healthy)
    return table


def test_a_damaged_local_file_is_fetched_again(own, stored):
    for path in large(own.folder.glob("*/shards/**/*.sst")):
        spoil(path)

    assert list(stored.scan()) == ROWS
    assert any("Corruption" in own.log(name) for name in WORKERS)


def test_damaged_replicas_are_passed_over_until_none_is_good(own, stored):
    [owner] = owners(stored)
    for path in large(own.folder.glob(f"{owner}/blocks/*/*")):
        spoil(path)
    own.client.drop_table("t")
    shard_host(own, owner).kill()
    assert list(own.client.restore_table("t").scan()) == ROWS

    until(lambda: own.client.fsck().healthy)
    for name in WORKERS:
        own.kill(name)
    for path in large(own.replicas()):
        spoil(path)
    own.restart(*WORKERS)
    with pytest.raises(asyncmr.DataLost, match="a part of table://t is not served"):
        list(stored.scan())
    assert own.cli("fs", "fsck", status=1).stdout.endswith("damaged: table://t\n")


def test_a_table_is_not_called_lost_once_the_worker_with_the_good_copy_is_back(own, stored):
    until(lambda: own.client.fsck().healthy)
    for name in WORKERS:
        own.kill(name)
    for path in large(own.folder.glob("w[12]/blocks/*/*")):
        spoil(path)
    own.restart("w1", "w2")
    with pytest.raises(asyncmr.DataLost):
        list(stored.scan())

    own.restart("w3")
    assert list(stored.scan()) == ROWS


def test_a_log_that_has_lost_two_copies_is_an_error_until_that_is_accepted(own):
    table = own.start().client.create_table("t")
    table.put_many(rows := random_rows(10))
    until(lambda: len({path.stat().st_size for path in own.folder.glob("*/segments/*")}) == 1)
    for name in WORKERS:
        own.kill(name)
    for name in "w1", "w2":
        shutil.rmtree(own.folder / name)
    own.restart(*WORKERS)

    with pytest.raises(asyncmr.DataLost, match="fsck --purge"):
        until(lambda: table.get(0) and False)
    own.client.fsck(purge=True)
    until(lambda: own.client.fsck().healthy)
    assert list(table.scan()) == rows


def test_a_log_that_is_damaged_on_one_worker_is_read_from_the_others(own):
    table = own.start().client.create_table("t")
    for key, cells in (rows := random_rows(20)):
        table.put(key, cells)
    for name in WORKERS:
        own.kill(name)
    spoil(*own.folder.glob("w1/segments/*"))
    own.restart("w1", "w2")

    until(lambda: "until w3 answers" in str(own.client.cluster().warnings))
    own.restart("w3")
    assert list(table.scan()) == rows


@pytest.mark.parametrize("way", ["delete", "expire", "drop"])
def test_space_comes_back(own, way):
    table = own.start().client.create_table("t", ttl=3 if way == "expire" else None)
    table.put_many(rows := random_rows(100, 50_000))
    assert disk_bytes(own) > 10_000_000

    for key, _ in rows if way == "delete" else []:
        table.delete(key)
    if way == "drop":
        own.client.drop_table("t")
        own.client.empty_trash()

    until(lambda: disk_bytes(own) < (1 if way == "drop" else 100_000))


def test_a_backup_brings_tables_back_as_they_were(own, tmp_path):
    table = own.start().client.create_table("t")
    table.put_many(ROWS[:10])
    own.client.backup(tmp_path / "backup")
    table.put_many((key, {"data": row["data"][::-1]}) for key, row in ROWS)
    until(lambda: stored_shards(own)[0].files)
    own.client.backup(tmp_path / "newer")  # It might have failed, so the first must stay whole.
    own.client.create_table("later").put("k", {"n": 1})

    own.kill("coordinator")
    own.cli("admin", "restore", tmp_path / "backup", "--data-dir", own.folder / "coordinator")
    own.restart("coordinator")

    assert [listed.name for listed in own.client.tables()] == ["t"]
    until(lambda: list(table.scan()) == ROWS[:10])  # Once the owner has heard of the restore.
    table.put("new", {"n": 1})
    own.client.fsck(purge=True)
    own.restart(*WORKERS)
    assert list(table.scan()) == [*ROWS[:10], ("new", {"n": 1})]


def test_a_request_that_rewrites_many_large_rows_counts_once(own):
    table = own.start(workers=1).client.create_table("t")
    table.put_many(rows := random_rows(40, 1 << 20))
    body = {"operations": [{"key": key, "increment": "n"} for key, _ in rows]}

    def counts():
        return own.http("POST", "/v1/tables/t/batch", body, {"Idempotency-Key": "once"}).json

    first = counts()
    own.restart("w1")

    assert counts() == first
    assert list(table.scan()) == [(key, row | {"n": 1}) for key, row in rows]
