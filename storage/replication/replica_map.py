"""Tracks in memory which workers hold each block.

A worker counts as a holder only on its own report, because its reports arrive in order.

A joining worker may report millions of replicas, and filing them all at once would stall the
coordinator for seconds. So they are filed a few groups at a time, and a group as soon as one of
its blocks is asked for.
"""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import Enum
from itertools import islice

from msgspec import Struct

from asyncmr.base import limits
from asyncmr.wire.replica_report import Report, group_of, unpack

FILED_AT_ONCE = 20_000


class Presence(Enum):
    LIVE = "live"
    EXPECTED = "expected"  # Away, but its replicas still count.
    GONE = "gone"


@dataclass(eq=False, slots=True)
class Node:
    """A worker as storage sees it: its location, its space and its replicas."""

    name: str
    rack: str
    host: str
    presence: Presence = Presence.EXPECTED
    left_at: float = 0.0
    draining: bool = False
    free_bytes: int = 0
    capacity_bytes: int = 1
    used_bytes: int = 0
    blocks: dict[str, None] = field(default_factory=dict)  # A set, in a steady order.
    # Replicas of deleted blocks, and of blocks that the metadata does not know.
    buried: set[str] = field(default_factory=set)
    unknown: set[str] = field(default_factory=set)
    deleting: set[str] = field(default_factory=set)

    @property
    def is_live(self) -> bool:
        return self.presence is Presence.LIVE

    @property
    def accepts(self) -> bool:
        """Whether it can be given new replicas."""
        return self.is_live and not self.draining

    @property
    def counts(self) -> bool:
        """Whether its replicas count toward their blocks' replication."""
        return self.presence is not Presence.GONE and not self.draining

    @property
    def fullness(self) -> float:
        return self.used_bytes / max(1, self.capacity_bytes)


class BlockState(Struct, eq=False, gc=False):
    """There may be millions, so they are quick to make and hidden from the garbage collector."""

    size: int | None  # None while it is being written.
    replication: int
    holders: tuple[Node, ...] = ()


class ReplicaMap:
    """The coordinator's index of blocks, workers and the replicas that they hold."""

    def __init__(self) -> None:
        self.nodes: dict[str, Node] = {}
        self.blocks: dict[str, BlockState] = {}
        self.tombstones: dict[str, float] = {}  # When each block was deleted, oldest first.
        self.pins: Counter[str] = Counter()
        # Its keys are the blocks for repair to look at, in a steady order.
        self.changed: dict[str, object] = {}
        self._has_all_changed = True  # So that marking millions of blocks is not repeated.
        self.counted_nodes = 0
        self.enrolled_nodes = 0  # Dead ones too, until they are forgotten; but not draining ones.
        self.accepting_racks = 0
        self.unfiled: dict[Node, Report] = {}  # What is left of joining workers' reports.
        self._last_holders: dict[str, tuple[Node, ...]] = {}  # Of deleted blocks that are read.

    def load(self, blocks: list[str], sizes: list[int | None], replications: list[int]) -> None:
        """Fill an empty map, as `set_block` would."""
        self.blocks = dict(zip(blocks, map(BlockState, sizes, replications), strict=True))
        self.changed = dict(self.blocks)

    def set_block(self, block: str, size: int | None, replication: int) -> None:
        state = self.blocks.setdefault(block, BlockState(None, replication))
        for node in state.holders:
            node.used_bytes += (size or 0) - (state.size or 0)
        state.size, state.replication = size, replication
        self.changed[block] = None

    def bury(self, block: str, now: float) -> None:
        """Give a deleted block a tombstone, and mark its replicas for removal."""
        self.tombstones[block] = now
        if state := self.state_of(block):
            if self.pins[block]:
                self._last_holders[block] = state.holders
            for node in state.holders:
                self.remove(node, [block])
                node.buried.add(block)
            del self.blocks[block]

    def pin(self, blocks: Iterable[str]) -> None:
        """Keep these blocks' replicas on disk until `unpin`, even if the blocks are deleted."""
        self.pins.update(blocks)

    def unpin(self, blocks: Iterable[str]) -> None:
        for block in blocks:
            self.pins[block] -= 1
            if not self.pins[block]:
                del self.pins[block]
                self._last_holders.pop(block, None)

    def state_of(self, block: str) -> BlockState | None:
        """With all its holders, even while some reports are unfiled."""
        for node in self.unfiled:
            self._file_group(node, group_of(block))
        return self.blocks.get(block)

    def live_holders(self, block: str) -> list[Node]:
        state = self.state_of(block)
        holders = state.holders if state else self._last_holders.get(block, ())
        return [node for node in holders if node.is_live]

    def wanted(self, state: BlockState) -> int:
        """Return the block's replication, limited by the number of workers that count."""
        return max(1, min(state.replication, self.counted_nodes))

    def know(self, name: str, rack: str, host: str, now: float) -> Node:
        """Return the node of this name, adding or updating it."""
        node = self.nodes.setdefault(name, Node(name, rack, host, left_at=now))
        node.rack, node.host = rack, host
        self.node_changed(node)
        return node

    def join(self, node: Node, report: Report) -> None:
        self.unfiled.pop(node, None)
        if node.blocks:
            kept = set(unpack(*report.values()))
            self.remove(node, [block for block in node.blocks if block not in kept])
        node.buried, node.unknown, node.deleting = set(), set(), set()
        node.presence = Presence.LIVE
        self.unfiled[node] = report
        self._file(node)
        self.node_changed(node)

    def file_some(self) -> None:
        if self.unfiled:
            self._file(next(iter(self.unfiled)))

    def _file(self, node: Node) -> None:
        report, count = self.unfiled[node], 0
        while report and count < FILED_AT_ONCE:
            count += self._file_group(node, next(iter(report)))
        if not report:
            del self.unfiled[node]

    def _file_group(self, node: Node, group: str) -> int:
        self.add(node, blocks := unpack(self.unfiled[node].pop(group, b"")))
        return len(blocks)

    def leave(self, node: Node, now: float) -> None:
        node.presence, node.left_at = Presence.EXPECTED, now
        self.node_changed(node)

    def forget(self, node: Node) -> None:
        self.unfiled.pop(node, None)
        self.remove(node, list(node.blocks))
        del self.nodes[node.name]
        self.node_changed(node)

    def node_changed(self, node: Node) -> None:
        counted = min(limits.REPLICATION, sum(other.counts for other in self.nodes.values()))
        racks = min(2, len({other.rack for other in self.nodes.values() if other.accepts}))
        enrolled = min(limits.REPLICATION, sum(not other.draining for other in self.nodes.values()))
        before = self.counted_nodes, self.enrolled_nodes, self.accepting_racks
        affects_all = (counted, enrolled, racks) != before
        self.counted_nodes, self.enrolled_nodes, self.accepting_racks = counted, enrolled, racks
        if not self._has_all_changed:
            self.changed |= self.blocks if affects_all else node.blocks
            self._has_all_changed = affects_all

    def take_changed(self, limit: int) -> list[str]:
        self._has_all_changed = False
        taken = list(islice(self.changed, limit))
        for block in taken:
            del self.changed[block]
        return taken

    def add(self, node: Node, replicas: Iterable[str]) -> None:
        for block in replicas:
            state = self.blocks.get(block)
            if block in node.deleting:
                continue  # The report was sent before the order to delete arrived.
            if state is None:
                (node.buried if block in self.tombstones else node.unknown).add(block)
            elif block not in node.blocks:
                node.blocks[block] = None
                node.used_bytes += state.size or 0
                state.holders += (node,)
                self.changed[block] = None

    def remove(self, node: Node, replicas: Iterable[str]) -> None:
        for block in replicas:
            if node in self.unfiled:
                self._file_group(node, group_of(block))
            for names in node.buried, node.unknown, node.deleting:
                names.discard(block)
            if block in node.blocks:
                state = self.blocks[block]
                del node.blocks[block]
                node.used_bytes -= state.size or 0
                state.holders = tuple(other for other in state.holders if other is not node)
                self.changed[block] = None
