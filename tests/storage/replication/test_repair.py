from random import Random

import pytest

from asyncmr.storage.replication.repair import TRANSFERS_PER_NODE, Remove, Repair
from asyncmr.storage.replication.replica_map import ReplicaMap


def test_the_most_endangered_blocks_are_copied_first():
    replicas = ReplicaMap()
    twice, once = [f"twice{n}" for n in range(20)], [f"once{n}" for n in range(TRANSFERS_PER_NODE)]
    for block in twice + once:
        replicas.set_block(block, 1, 3)
    for name, blocks in {"a": twice + once, "b": twice, "c": []}.items():
        node = replicas.know(name, "rack", name, now=0)
        node.free_bytes = node.capacity_bytes = 1000
        replicas.join(node, blocks)

    copies = Repair(replicas, delay_s=0, random=Random(0)).tick(now=1)

    assert [copy.block for copy in copies[: len(once)]] == once


def test_the_tombstones_of_a_dead_worker_are_not_gone_through_until_it_returns():
    class Watched(set):
        def __iter__(self):
            pytest.fail("an idle tick looked at every tombstone")

    replicas = ReplicaMap()
    repair, node = Repair(replicas, delay_s=0, random=Random(0)), replicas.know("a", "", "", now=0)
    replicas.set_block("block", 1, 1)
    replicas.join(node, ["block"])
    replicas.leave(node, now=0)
    replicas.bury("block", now=0)
    node.buried = Watched({"block"})

    assert (repair.tick(now=1), repair.spent_tombstones(now=10**6)) == ([], [])
    replicas.join(node, ["block"])
    assert repair.tick(now=2) == [Remove(node, ["block"])]
