"""Inputs in which files appear: in the cluster, or outside it. A batch takes whole files."""

import time
from abc import abstractmethod
from collections import defaultdict
from collections.abc import Collection, Iterator
from heapq import nsmallest
from posixpath import dirname

from asyncmr.base import errors, globs, limits, paths
from asyncmr.base.background import Signal
from asyncmr.continuous import checkpoints
from asyncmr.continuous.checkpoints import Checkpoint
from asyncmr.continuous.messages import LISTING, Listing, Stamp
from asyncmr.continuous.pacing import Pace
from asyncmr.continuous.seen_files import SeenFiles
from asyncmr.coordinator.continuous.driver import Driver
from asyncmr.coordinator.continuous.sources import Poller, Portion, Source
from asyncmr.jobs.continuous import Start
from asyncmr.scheduler import splits
from asyncmr.scheduler.model import StageSpec
from asyncmr.storage.metadata import block_references
from asyncmr.storage.metadata.database import Database, Transaction
from asyncmr.storage.metadata.namespace import Inode, Tree
from asyncmr.wire.tasks import File, MapWork, Slice

_MOST_FILES = 2000  # In a batch.


class _FileSource(Source):
    FIRST_SIZE = limits.MIB

    def __init__(
        self, checkpoint: Checkpoint, start: Start, driver: Driver, seen: SeenFiles
    ) -> None:
        self.offsets = dict(checkpoint.offsets)
        self._pattern = checkpoint.input
        self._start = start
        self._driver = driver
        self._files = seen
        self._backlog: set[str] | None = None  # What is left of the files of the first listing.

    def _note(self, listing: Listing, scope: Collection[str] | None) -> None:
        self.exists = listing.exists
        for path in self._files.update(listing, scope, time.time()):
            self._driver.warn(f"{paths.display(path)} was removed before it could be read")
        if not self.offsets:
            self.offsets = {0: 0}
            self._files.mark_read(list(self._files.waiting) if self._start == "latest" else [])
        if self._backlog is None:
            self._backlog = set(self._files.waiting)

    def unread(self) -> int:
        return len(self._files.waiting)

    async def take(self, pace: Pace) -> Portion:
        waiting, chosen, size = self._files.waiting, dict[str, Stamp](), 0
        for path in nsmallest(
            _MOST_FILES, waiting, key=lambda path: (waiting[path].modified, path)
        ):
            cost = waiting[path].size + splits.FILE_COST_BYTES
            if size + cost > pace.most_size and (chosen or not pace.most_size):
                break
            chosen[path], size = waiting[path], size + cost
        files = await self._open(chosen) if chosen else []
        self._files.mark_read([file.path for file in files])
        self.offsets[0] += len(files)
        self._backlog = (self._backlog or set()) & waiting.keys()
        seen, self._files.unstored = self._files.unstored, {}
        is_light = pace.is_light(size)
        return Portion(
            offsets=dict(self.offsets),
            unread={0} if waiting else set(),
            works=await self._works(files, is_light),
            size=size,
            is_light=is_light,
            seen=seen,
            file_versions={p: s.version for p, s in chosen.items() if paths.is_external(p)},
            holds_watermark=bool(self._backlog),
        )

    @abstractmethod
    async def _open(self, chosen: dict[str, Stamp]) -> list[File]:
        """Return the files for tasks to read."""

    async def _works(self, files: list[File], is_light: bool) -> list[MapWork]:
        driver, job = self._driver, self._driver.job
        assert job.plan
        for file in files:
            file.input = job.spec.request.named_inputs()[0][0]
        driver.may_read(files)
        step, slots = job.plan.steps[0], 1 if is_light else driver.scheduler.slots()
        scanned: list[Slice] = []
        if scans := splits.scans(files, step, slots):
            stage = await driver.run(StageSpec("scan", [*scans]))
            scanned = [piece for result in driver.results(stage) for piece in result.slices]
        return list(map(MapWork, splits.make_splits(files, step, slots, scanned)))


class OutsideFiles(_FileSource):
    def __init__(
        self, checkpoint: Checkpoint, start: Start, driver: Driver, seen: SeenFiles
    ) -> None:
        super().__init__(checkpoint, start, driver, seen)
        self._poller = Poller(driver)
        self._unready: list[str] = []

    async def look(self, wait_s: float) -> None:
        if report := await self._poller.poll(wait_s, self.unread() > 0):
            listing, is_first = LISTING.decode(report), self._backlog is None
            self._note(listing, None)
            self._unready = listing.unready
            if is_first and not listing.exists:
                self._driver.warn(f"nothing matched {paths.display(self._pattern)} at the start")
            if is_first and listing.unready:
                self._driver.warn(
                    f"{paths.display(listing.unready[0])} was still being written at the start; "
                    "a file is read only once it has been closed"
                )

    async def unread_now(self) -> int:
        return self.unread() + len(self._unready)

    async def _open(self, chosen: dict[str, Stamp]) -> list[File]:
        return [File(path, stamp.size) for path, stamp in chosen.items()]


class ClusterFiles(_FileSource):
    """It is told which paths have changed, so a new file costs no listing of the others."""

    def __init__(
        self,
        checkpoint: Checkpoint,
        start: Start,
        driver: Driver,
        seen: SeenFiles,
        database: Database,
    ) -> None:
        super().__init__(checkpoint, start, driver, seen)
        self._database = database
        self._top = globs.fixed_part(self._pattern)
        self._touched = {self._top: True}  # As in `Transaction`.
        self._looking_at = 0
        self._changed = Signal()

    def touched(self, changes: dict[str, bool]) -> None:
        for path, is_directory in changes.items():
            if paths.is_within(path, self._top) or paths.is_within(self._top, path):
                self._touched[path] = self._touched.get(path) or is_directory
                self._changed.notify()

    async def look(self, wait_s: float) -> None:
        await self._changed.until(lambda: self._touched or self.unread(), wait_s)
        if touched := self._touched:
            self._touched, self._looking_at = {}, len(touched)
            scope = None if any(touched.values()) else touched.keys()
            self._note(await self._database.read(_list, self._pattern, scope), scope)
            self._looking_at = 0

    async def unread_now(self) -> int:
        return self.unread() + len(self._touched) + self._looking_at

    async def _open(self, chosen: dict[str, Stamp]) -> list[File]:
        files = await self._database.write(_hold, self._driver.job.id, chosen)
        if len(files) < len(chosen):  # Some have changed or gone, and are found as they are now.
            await self.look(0)
        return [file for file in files if self._files.waiting.get(file.path) == chosen[file.path]]


class _NarrowedTree(Tree):
    """Its directories list only what leads to some paths."""

    def __init__(self, tx: Transaction, scope: Collection[str]) -> None:
        super().__init__(tx)
        self._inside: defaultdict[str, set[str]] = defaultdict(set)
        for path in scope:
            for step in path, *paths.ancestors(path):
                self._inside[dirname(step)].add(step)
        self._inside["/"] -= {"/", paths.SYSTEM}

    def children(self, path: str) -> Iterator[paths.Node]:
        return filter(None, map(self.stat, sorted(self._inside[path])))


def _stamp(inode: Inode) -> Stamp:
    return Stamp(inode.size, inode.modified, f"{inode.id}:{inode.size}", str(inode.id))


def _list(tx: Transaction, pattern: str, scope: Collection[str] | None) -> Listing:
    tree = Tree(tx) if scope is None else _NarrowedTree(tx, scope)
    try:
        nodes = globs.input_files(tree, pattern, [])
    except errors.NotFound:
        nodes = []
    for name, output in checkpoints.outputs(tx).items():
        if any(paths.is_within(node.path, output) for node in nodes):
            raise errors.Conflict(merged_input_error(output, name))
    exists = bool(tree.stat(globs.fixed_part(pattern)))
    return Listing({node.path: _stamp(tree.inode(node)) for node in nodes}, exists=exists)


def merged_input_error(output: str, writer: str) -> str:
    return (
        f"a continuous job cannot read {output}, since {writer} merges its parts there; "
        "pass records from one continuous job to another in a topic"
    )


def _hold(tx: Transaction, job_id: str, chosen: dict[str, Stamp]) -> list[File]:
    tree = Tree(tx)
    nodes = filter(None, map(tree.stat, chosen))
    same = [n for n in nodes if _stamp(tree.inode(n)).version == chosen[n.path].version]
    files = list(map(tree.snapshot, same))
    block_references.hold(tx, job_id, (block.id for file in files for block in file.blocks))
    return files
