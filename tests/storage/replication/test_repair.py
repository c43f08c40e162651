from random import Random

import pytest

from asyncmr.storage.replication import replica_map
from asyncmr.storage.replication.repair import TRANSFERS_PER_NODE, Remove, Repair
from asyncmr.storage.replication.replica_map import ReplicaMap
from asyncmr.wire.replica_report import pack

BLOCK, *IDS = (f"{n:02x}" * 16 for n in range(100))


def test_the_most_endangered_blocks_are_copied_first():
    replicas = ReplicaMap()
    twice, once = IDS[:20], IDS[20 : 20 + TRANSFERS_PER_NODE]
    for block in twice + once:
        replicas.set_block(block, 1, 3)
    for name, blocks in {"a": twice + once, "b": twice, "c": []}.items():
        node = replicas.know(name, "rack", name, now=0)
        node.free_bytes = node.capacity_bytes = 1000
        replicas.join(node, pack(blocks))

    copies = Repair(replicas, delay_s=0, random=Random(0)).tick(now=1)

    assert [copy.block for copy in copies[: len(once)]] == once


def test_the_tombstones_of_a_dead_worker_are_not_gone_through_until_it_returns():
    class Watched(set):
        def __iter__(self):
            pytest.fail("an idle tick looked at every tombstone")

    replicas = ReplicaMap()
    repair, node = Repair(replicas, delay_s=0, random=Random(0)), replicas.know("a", "", "", now=0)
    replicas.set_block(BLOCK, 1, 1)
    replicas.join(node, pack([BLOCK]))
    replicas.leave(node, now=0)
    replicas.bury(BLOCK, now=0)
    node.buried = Watched({BLOCK})

    assert (repair.tick(now=1), repair.spent_tombstones(now=10**6)) == ([], [])
    replicas.join(node, pack([BLOCK]))
    assert repair.tick(now=2) == [Remove(node, [BLOCK])]


def test_a_large_report_answers_at_once_and_starts_no_repair_until_it_is_filed(monkeypatch):
    monkeypatch.setattr(replica_map, "FILED_AT_ONCE", 10)
    replicas = ReplicaMap()
    replicas.load(IDS, [1] * len(IDS), [2] * len(IDS))
    repair = Repair(replicas, delay_s=0, random=Random(0))
    a, b = (replicas.know(name, "", name, now=0) for name in "ab")
    for node in a, b:
        node.free_bytes = node.capacity_bytes = 1000
        replicas.join(node, pack(IDS))

    assert replicas.live_holders(IDS[-1]) == [a, b]
    replicas.remove(b, [IDS[-2]])
    assert len(a.blocks) < len(IDS) / 2
    copies = [action for _ in IDS for action in repair.tick(now=1)]
    assert [(copy.block, copy.target) for copy in copies] == [(IDS[-2], b)]
