from random import Random

from asyncmr.storage.repair import TRANSFERS_PER_NODE, Repair
from asyncmr.storage.replicas import ReplicaMap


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
