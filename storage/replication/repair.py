"""Keeps the right number of replicas of each block.

A replica is deleted only if its block has a tombstone, or if it is surplus and the copies that stay
have been read and found good. While `may_delete` is false, no replica is deleted.
"""

from collections import Counter
from dataclasses import dataclass
from itertools import islice, takewhile
from random import Random

from asyncmr.base import limits
from asyncmr.storage.blocks.block_file import DAMAGED, OPEN, PARTIAL
from asyncmr.storage.replication import placement
from asyncmr.storage.replication.replica_map import BlockState, Node, Presence, ReplicaMap

TRANSFERS_PER_NODE = 4
RETRY_S = 2.0
# Long enough for a write that was in flight when its block was deleted to end and be reported.
TOMBSTONE_S = 600.0
_ASSESSED_AT_ONCE = 5000
_TRIES_PER_TICK = 200


@dataclass(frozen=True)
class Copy:
    """Copy a block from one worker to another."""

    block: str
    source: Node
    target: Node

    @property
    def nodes(self) -> tuple[Node, ...]:
        return self.source, self.target


@dataclass(frozen=True)
class Verify:
    """Read the replicas on `nodes`. If all are good, the one on `spare` is deleted."""

    block: str
    nodes: tuple[Node, ...]
    spare: Node


@dataclass(frozen=True)
class Remove:
    """Delete these replicas or leftover files from a worker."""

    node: Node
    names: list[str]


@dataclass(frozen=True)
class Seal:
    """Turn a worker's copy of a log segment into a replica."""

    node: Node
    block: str
    size: int


Action = Copy | Verify | Remove | Seal


class Repair:
    """Decides which replicas to copy, verify and delete. It returns actions and does no I/O."""

    def __init__(self, replicas: ReplicaMap, delay_s: float, random: Random) -> None:
        self.may_delete = True
        self.rebalancing = False
        self.missing: set[str] = set()
        self.under_replicated: set[str] = set()
        self.short: set[str] = set()  # Those for which a worker could take another copy.
        self.surplus: set[str] = set()
        self._map = replicas
        self._delay_s = delay_s
        self._random = random
        # Blocks that need work, by how many live copies they have, so the most endangered is first.
        self._queues: list[dict[str, None]] = [{} for _ in range(limits.REPLICATION + 2)]
        self._busy: dict[str, Copy | Verify] = {}
        self._load: Counter[Node] = Counter()
        self._resting: dict[str, float] = {}
        self._moving: dict[str, Node] = {}

    def assess(self) -> bool:
        """Reclassify some changed blocks, and queue those that need work.

        Returns whether none is left.
        """
        if self._map.unfiled:
            self._map.file_some()
            return False
        for block in self._map.take_changed(_ASSESSED_AT_ONCE):
            for blocks in self.missing, self.under_replicated, self.short, self.surplus:
                blocks.discard(block)
            for queue in self._queues:
                queue.pop(block, None)
            state = self._map.blocks.get(block)
            if state is None or state.size is None:
                continue
            live = sum(node.is_live for node in state.holders)
            copies = sum(node.accepts for node in state.holders)
            extra = copies - self._map.wanted(state)
            if live and copies < max(1, min(state.replication, self._map.enrolled_nodes)):
                self.under_replicated.add(block)
            if live == 0:
                self.missing.add(block)
            elif extra:
                (self.surplus if extra > 0 else self.short).add(block)
            if live and (extra > 0 or self._needs_copy(state)):
                self._queues[-1 if extra > 0 else min(live, limits.REPLICATION)][block] = None
        return not self._map.changed

    def _needs_copy(self, state: BlockState) -> bool:
        counted = [node for node in state.holders if node.counts]
        wanted = self._map.wanted(state)
        on_one_rack = len({node.rack for node in counted}) == 1
        return len(counted) < wanted or (
            wanted > 1 and on_one_rack and self._map.accepting_racks > 1
        )

    def is_drained(self, node: Node) -> bool:
        return (
            self.assess()
            and node.blocks.keys().isdisjoint(self.short)
            and all(self._map.blocks[block].size is not None for block in node.blocks)
        )

    def tick(self, now: float) -> list[Action]:
        for node in self._map.nodes.values():
            if node.presence is Presence.EXPECTED and now - node.left_at >= self._delay_s:
                node.presence = Presence.GONE
                self._map.node_changed(node)
        for block, _ in list(takewhile(lambda item: item[1] <= now, self._resting.items())):
            del self._resting[block]
            self._map.changed[block] = None
        self.assess()
        if self._map.unfiled:
            return []
        actions: list[Action] = [*self._start_work(now), *self._rebalance()]
        for node in filter(self._may_delete_on, self._map.nodes.values()):
            doomed = (block for block in node.buried if block not in self._map.pins)
            actions += self._remove(node, sorted(doomed))
        return actions

    def _start_work(self, now: float) -> list[Action]:
        started: list[Action] = []
        for queue in self._queues:
            for block in list(islice(queue, _TRIES_PER_TICK)):
                if block not in self._busy and block not in self._resting:
                    state = self._map.blocks.get(block)
                    plan = self._plan_trim if block in self.surplus else self._plan_copy
                    work = state and block not in self._map.changed and plan(block, state)
                    if not work:
                        self._resting[block] = now + RETRY_S
                    elif self._has_room(work):
                        started.append(self._begin(work))
                    else:
                        continue
                del queue[block]
        return started

    def _has_room(self, work: Copy | Verify) -> bool:
        return all(self._load[node] < TRANSFERS_PER_NODE for node in work.nodes)

    def _begin(self, work: Copy | Verify) -> Action:
        self._busy[work.block] = work
        self._load.update(work.nodes)
        return work

    def _plan_copy(self, block: str, state: BlockState) -> Copy | None:
        counted = [node for node in state.holders if node.counts]
        free = [node for node in self._map.nodes.values() if self._can_take(node, block, state)]
        if len(counted) >= self._map.wanted(state):
            free = [node for node in free if node.rack != counted[0].rack]
        targets = placement.choose_targets(free, counted, 1, state.size or 0, self._random)
        sources = self._map.live_holders(block)
        self._random.shuffle(sources)
        return Copy(block, min(sources, key=self._load.__getitem__), *targets) if targets else None

    def _can_take(self, node: Node, block: str, state: BlockState) -> bool:
        is_clear = block not in node.blocks and block not in node.deleting
        return node.accepts and is_clear and node.free_bytes >= (state.size or 0)

    def _plan_trim(self, block: str, state: BlockState) -> Verify | None:
        holders = [node for node in state.holders if node.accepts]
        spare = placement.choose_spare(holders, self._moving.get(block))
        holders.remove(spare)
        return Verify(block, tuple(holders), spare) if self.may_delete else None

    def finished(self, work: Copy | Verify, succeeded: bool, now: float) -> list[Action]:
        block = work.block
        del self._busy[block]
        self._load.subtract(work.nodes)
        self._map.changed[block] = None
        state = self._map.state_of(block)
        actions: list[Action] = []
        if not succeeded:
            self._resting[block] = now + RETRY_S
        elif isinstance(work, Verify) and state and work.spare in state.holders:
            kept = [node for node in work.nodes if node.accepts and node in state.holders]
            if len(kept) >= self._map.wanted(state):
                actions = self._remove(work.spare, [block])
        if isinstance(work, Verify) or not succeeded:
            self._moving.pop(block, None)
        self.assess()
        return actions + ([] if self._map.unfiled else self._start_work(now))

    def _may_delete_on(self, node: Node) -> bool:
        return self.may_delete and node.is_live

    def _remove(self, node: Node, blocks: list[str]) -> list[Action]:
        if not (blocks and self._may_delete_on(node)):
            return []
        self._map.remove(node, blocks)
        node.deleting.update(blocks)
        return [Remove(node, blocks)]

    def purge(self) -> list[Action]:
        """Delete the replicas of blocks that the metadata does not know."""
        nodes = self._map.nodes.values()
        return [action for node in nodes for action in self._remove(node, sorted(node.unknown))]

    def sweep(self, node: Node, leftovers: list[str]) -> list[Action]:
        """Settle the files that only the metadata can judge.

        Partial writes that nobody will finish are deleted, and so are damaged copies that were
        replaced. A log segment that the metadata has sealed becomes a replica.
        """
        names: list[str] = []
        seals: list[Action] = []
        for name in leftovers:
            block = name.partition(".")[0]
            state = self._map.blocks.get(block)
            if name.endswith(PARTIAL):
                is_done = state is None or (state.size is not None and block not in self._busy)
            elif name.endswith(OPEN):
                is_done = self.may_delete and state is None
                if self.may_delete and state and state.size:
                    seals.append(Seal(node, block, state.size))
            else:
                is_whole = state and len(self._map.live_holders(block)) >= self._map.wanted(state)
                is_done = self.may_delete and bool(is_whole or block in self._map.tombstones)
            if is_done and name.endswith((PARTIAL, DAMAGED, OPEN)):
                names.append(name)
        return [*seals, Remove(node, names)] if names else seals

    def spent_tombstones(self, now: float) -> list[str]:
        """Forget the tombstones that no known worker can still need, and return them."""
        nodes = self._map.nodes.values()
        if self._map.unfiled or not all(map(self._may_delete_on, nodes)):
            return []
        needed = set[str]().union(*(node.buried | node.deleting for node in nodes))
        old = takewhile(lambda item: now - item[1] > TOMBSTONE_S, self._map.tombstones.items())
        spent = [block for block, _ in old if block not in needed]
        for block in spent:
            del self._map.tombstones[block]
        return spent

    def _rebalance(self) -> list[Action]:
        """Start copies from fuller workers to emptier ones.

        Each copy makes its block surplus, and the source's replica is then the one that is deleted.
        """
        if not self.rebalancing or self._busy or self._map.changed or any(self._queues):
            return []
        nodes = [node for node in self._map.nodes.values() if node.accepts]
        used = {node: node.used_bytes for node in nodes}
        self._moving.clear()
        moves: list[Action] = []
        for source in sorted(nodes, key=lambda node: -node.fullness):
            for block in sorted(source.blocks):
                if self._load[source] >= TRANSFERS_PER_NODE:
                    break
                if (move := self._plan_move(block, source, used)) and self._has_room(move):
                    size = self._map.blocks[block].size or 0
                    used[source] -= size
                    used[move.target] += size
                    self._moving[block] = source
                    moves.append(self._begin(move))
        self.rebalancing = bool(moves) and self.may_delete
        return moves

    def _plan_move(self, block: str, source: Node, used: dict[Node, int]) -> Copy | None:
        state = self._map.blocks[block]
        if not state.size or block in self._busy or block in self.short or block in self.surplus:
            return None
        holders = [node for node in state.holders if node.accepts]
        source_after = (used[source] - state.size) / max(1, source.capacity_bytes)
        for target in sorted(used, key=lambda node: used[node] / max(1, node.capacity_bytes)):
            if (used[target] + state.size) / max(1, target.capacity_bytes) > source_after:
                break
            keeps_racks = placement.choose_spare([*holders, target], source) is source
            if self._can_take(target, block, state) and keeps_racks:
                return Copy(block, source, target)
        return None
