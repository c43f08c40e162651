"""Replicas are damaged, or their workers stay away."""

import random

import pytest

import asyncmr
from support.jobs import WordCount, assert_counted, prose
from support.waiting import until

DATA = random.Random(0).randbytes(3 << 20)


def flip(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


DAMAGES = {
    "flipped": flip,
    "truncated": lambda path: path.write_bytes(path.read_bytes()[:-1]),
    "deleted": lambda path: path.unlink(),
}
damages = pytest.mark.parametrize("damage", DAMAGES.values(), ids=DAMAGES)


def is_whole(cluster, content, copies):
    try:
        stored = [path.read_bytes() for path in cluster.replicas()]
    except FileNotFoundError:
        return False
    return stored == [content] * copies and len(cluster.leftovers()) == copies


@damages
def test_readers_and_jobs_get_good_bytes_from_the_last_good_replica(own, damage):
    own.start()
    text = prose(2000)
    own.client.write("/in", text, block_size=len(text) // 9)
    for number, block in enumerate(own.client.stat("/in").blocks):
        replicas = own.replicas(block.id)
        del replicas[number % 3]
        for path in replicas:
            damage(path)

    assert_counted(own.client, own.client.submit(WordCount, "/in", "/out"), text)
    assert own.curl("/v1/files/in", "-f", text=False).stdout == text


@damages
def test_the_scan_finds_damage_unprompted_and_it_is_replaced(own, damage):
    own.start()
    own.client.write("/file", DATA)
    good = own.replicas()[0].read_bytes()
    damage(own.replicas()[0])

    until(lambda: is_whole(own, good, 3))


def test_with_no_good_replica_a_read_fails_loudly_and_fsck_names_the_file(own, tmp_path):
    own.start()
    own.client.write("/ruined", DATA)
    ruined = own.replicas()
    own.client.write("/fine", "fine")
    for path in ruined:
        flip(path)

    assert own.curl("/v1/files/ruined", "-f", text=False, status=None).returncode
    assert "/ruined" in own.cli("fs", "get", "/ruined", tmp_path / "copy", status=1).stderr
    assert not (tmp_path / "copy").exists()
    with pytest.raises(asyncmr.JobFailed, match="cannot read /ruined"):
        own.client.run("sort", "/ruined")
    assert own.client.fsck().damaged_files == ["/ruined"]
    assert "damaged: /ruined" in own.cli("fs", "fsck", status=1).stdout
    assert len(list(own.folder.glob("*/blocks/*/*.damaged"))) == 3


def test_an_absent_workers_blocks_are_copied_and_the_surplus_goes_when_it_returns(own):
    own.start("--repair-delay", 0.5, workers=4)
    own.client.write("/file", DATA, block_size="256KiB")
    own.kill("w1")

    until(lambda: own.holders("/file") == [{"w2", "w3", "w4"}] * 12)
    own.restart("w1")
    until(lambda: len(own.replicas()) == 3 * 12 and own.client.fsck().surplus_blocks == 0)
    assert own.client.read("/file") == DATA


def test_nothing_is_copied_before_the_repair_delay(own):
    own.start("--repair-delay", 3600, "--worker-timeout", 1, workers=4)
    own.client.write("/file", DATA, block_size="256KiB")
    before = own.replicas()
    own.kill("w1")
    own.wait_for("dead", "w1")

    assert own.replicas() == before
    assert own.client.fsck().under_replicated_blocks == len(list(own.folder.glob("w1/blocks/*/*")))


def test_copies_span_racks_when_written_and_when_repaired(own):
    own.start_coordinator("--repair-delay", 0)
    for name in "a1", "a2", "a3", "b1", "b2":
        own.spawn_worker(name, "--rack", name[0])
    own.wait_for("live", "a1", "a2", "a3", "b1", "b2")
    own.client.write("/file", DATA, block_size="128KiB", replication=2)

    def spans_racks():
        return all(
            sorted(name[0] for name in names) == ["a", "b"] for names in own.holders("/file")
        )

    assert spans_racks()
    own.kill("b1")
    own.wait_for("away", "b1")
    until(spans_racks)


def test_a_small_cluster_tops_up_when_workers_join(own):
    own.start(workers=1)
    own.client.write("/file", DATA)
    own.add_worker("w2")
    own.add_worker("w3")

    until(lambda: own.holders("/file") == [{"w1", "w2", "w3"}])
