"""Chooses the workers that get a block's replicas, and which surplus replica to delete."""

from collections import Counter
from collections.abc import Iterable
from random import Random

from asyncmr.storage.replication.replica_map import Node

_CHOICES = 2


def choose_targets(
    candidates: Iterable[Node],
    holders: list[Node],
    count: int,
    size_bytes: int,
    random: Random,
    writer: str | None = None,
) -> list[Node]:
    """Choose up to `count` workers for new replicas of a block.

    The writer's own worker is preferred, then a second rack, then other hosts, and then the emptier
    of two random workers. Workers that look full come last rather than never, because the size may
    be an overestimate.
    """
    left = [node for node in candidates if node.accepts and node not in holders]
    chosen: list[Node] = []
    while left and len(chosen) < count:
        racks = {node.rack for node in holders + chosen}
        hosts = {node.host for node in holders + chosen}
        ranks = [
            (
                node.free_bytes < size_bytes,
                node.name != writer,
                len(racks) == 1 and node.rack in racks,
                node.host in hosts,
            )
            for node in left
        ]
        top = min(ranks)
        best = [node for node, rank in zip(left, ranks, strict=True) if rank == top]
        pair = random.sample(best, min(_CHOICES, len(best)))
        chosen.append(min(pair, key=lambda node: node.fullness))
        left.remove(chosen[-1])
    return chosen


def choose_spare(holders: list[Node], preferred: Node | None = None) -> Node:
    """Choose the replica to delete from a block that has too many.

    The block stays on two racks if it can. Then `preferred` goes first, then a replica that shares
    a host with another, and then the one on the fullest worker.
    """
    racks = Counter(node.rack for node in holders)
    hosts = Counter(node.host for node in holders)
    return max(
        holders,
        key=lambda node: (
            racks[node.rack] > 1 or len(racks) > 2,
            node is preferred,
            hosts[node.host] > 1,
            node.fullness,
        ),
    )
