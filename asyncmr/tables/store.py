"""A region's rows on a local disk, in RocksDB. Its own log is off, since ours stands in.

Every call blocks. Those that are marked as slow release the GIL, so they can run in a thread.
"""

import functools
import os
import shutil
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

import rocksdict
from msgspec import Struct
from msgspec.msgpack import Decoder, encode

from asyncmr.base import limits
from asyncmr.base.errors import Unavailable
from asyncmr.shards.messages import Load
from asyncmr.tables import keys
from asyncmr.tables.rows import Retention

Arguments = ParamSpec("Arguments")
Value = TypeVar("Value")
Item = TypeVar("Item", bound=tuple[bytes, ...])
Changes = Iterable[tuple[bytes, bytes | None]]  # None deletes the key.

SLICE_ROWS = 500  # Long work is done in slices, so that calls are answered between them.
_SLICE_BYTES = limits.MIB
_STATE_KEY = b"\0state"


class StoreFailed(Unavailable):
    """The local copy is damaged, or its disk has failed or is full."""


class State(Struct):
    """What a region knows about its rows. It is stored beside them at each checkpoint."""

    size: int = 0
    is_estimate: bool = False
    garbage: int = 0  # Bytes that were deleted or replaced since the last full compaction.
    clock: int = 0  # The time of the latest change, in microseconds.


class Entry(Struct, array_like=True):
    """An entry of a region's log: whole new rows, and what they add to its `State`."""

    changes: dict[bytes, bytes | None]
    growth: int = 0
    garbage: int = 0
    clock: int = 0


ENTRY = Decoder(Entry)


def slices(items: Iterable[Item]) -> Iterator[list[Item]]:
    """Group keys and their rows into lists that are short and small."""
    piece, size = [], 0
    for item in items:
        piece.append(item)
        if (size := size + sum(map(len, item))) > _SLICE_BYTES or len(piece) == SLICE_ROWS:
            yield piece
            piece, size = [], 0
    if piece:
        yield piece


def _failure(error: Exception) -> Exception:
    # rocksdict raises RocksDB's errors as plain `Exception`.
    return StoreFailed(f"its local copy failed: {error}") if type(error) is Exception else error


def _guarded(function: Callable[Arguments, Value]) -> Callable[Arguments, Value]:
    @functools.wraps(function)
    def call(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Value:
        try:
            return function(*args, **kwargs)
        except Exception as error:
            raise _failure(error) from None

    return call


class Memory:
    """The cache and the write buffers that all the stores of a process share."""

    def __init__(self, size_bytes: int) -> None:
        self._cache = rocksdict.Cache(size_bytes)
        manager = rocksdict.WriteBufferManager
        self._buffers = manager.new_write_buffer_manager_with_cache(
            size_bytes // 2, False, self._cache
        )

    def is_short(self) -> bool:
        return self._buffers.get_usage() > self._buffers.get_buffer_size() // 2

    def options(self) -> rocksdict.Options:
        files = rocksdict.BlockBasedOptions()
        files.set_block_cache(self._cache)
        files.set_cache_index_and_filter_blocks(True)
        files.set_bloom_filter(10, False)
        files.set_block_size(8 * limits.KIB)
        files.set_format_version(6)  # Stored data must not follow a new default by itself.
        options = rocksdict.Options(raw_mode=True)
        options.set_block_based_table_factory(files)
        options.set_write_buffer_manager(self._buffers)
        options.set_compression_type(rocksdict.DBCompressionType.lz4())
        options.set_arena_block_size(64 * limits.KIB)
        options.set_target_file_size_base(32 * limits.MIB)
        options.set_max_manifest_file_size(64 * limits.KIB)
        options.set_max_file_opening_threads(1)
        options.set_max_log_file_size(limits.MIB)
        options.set_keep_log_file_num(1)
        options.set_stats_dump_period_sec(0)
        options.set_stats_persist_period_sec(0)
        # A stalled write would hold the GIL, and so stop every region of the host.
        options.set_max_write_buffer_number(16)
        options.set_level_zero_file_num_compaction_trigger(6)
        options.set_level_zero_slowdown_writes_trigger(1000)
        options.set_level_zero_stop_writes_trigger(1000)
        return options


class Store:
    @_guarded
    def __init__(self, path: Path, memory: Memory) -> None:
        """Open the checkpoint at `path`, or start with no rows if there is none."""
        self._path = path
        self._memory = memory
        self._unlogged = rocksdict.WriteOptions()
        self._unlogged.disable_wal = True  # type: ignore[method-assign,assignment]
        self._rocks: Any = rocksdict.Rdict(str(path), memory.options())
        stored = self._rocks.get(_STATE_KEY)
        self.state = Decoder(State).decode(stored) if stored else State()

    @_guarded
    def get(self, key: bytes) -> bytes | None:
        value: bytes | None = self._rocks.get(key)
        return value

    def scan(
        self, start: bytes, stop: bytes, is_reverse: bool = False
    ) -> Iterator[tuple[bytes, bytes]]:
        """Yield a range as it was when the first item was asked for."""
        # rocksdict's `items` stops in silence at a damaged file, and its bounds do not work.
        try:
            cursor = self._rocks.iter()
            valid, key_at, value_at = cursor.valid, cursor.key, cursor.value
            if is_reverse:
                cursor.seek_for_prev(stop)
                if valid() and key_at() == stop:
                    cursor.prev()
            else:
                cursor.seek(start)
            advance = cursor.prev if is_reverse else cursor.next
            while valid() and start <= (key := key_at()) < stop:
                yield key, value_at()
                advance()
            cursor.status()
        except Exception as error:
            raise _failure(error) from None

    def has_keys(self, start: bytes, stop: bytes) -> bool:
        return any(self.scan(start, stop))

    @_guarded
    def _write(self, changes: Changes) -> None:
        batch = rocksdict.WriteBatch(raw_mode=True)
        for key, value in changes:
            if value is None:
                batch.delete(key)
            else:
                batch.put(key, value)
        self._rocks.write(batch, self._unlogged)

    def apply(self, entry: Entry) -> None:
        self._write(entry.changes.items())
        state = self.state
        state.size += entry.growth
        state.garbage += entry.garbage
        state.clock = max(state.clock, entry.clock)

    @_guarded
    def delete_range(self, start: bytes, stop: bytes) -> bool:
        """Return whether there was anything to delete."""
        if found := self.has_keys(start, stop):
            self._rocks.delete_range(start, stop, self._unlogged)
        return found

    def keep_only(self, start: bytes, stop: bytes) -> bool:
        """Delete the rows outside a range. Return whether there were any."""
        return self.delete_range(keys.FIRST, start) | self.delete_range(stop, keys.BEYOND)

    def take_in(self, load: Load, path: Path, retention: Retention, now: int) -> Iterator[None]:
        """Put the rows of a job's file over the present ones, in slices. The file is moved."""
        stop = load.last + b"\0"
        self.state.size += load.size
        if not self.has_keys(load.first, stop):
            self._ingest(path)
            return
        # The file replaces whole rows, so those that it shares with us are then written again.
        self.state.is_estimate, before = True, self._rocks.snapshot()
        os.link(path, copy := path.with_suffix(".copy"))
        loaded = Store(path.with_suffix(".rows"), self._memory)
        try:
            loaded._ingest(copy)
            self._ingest(path)
            rows = loaded.scan(load.first, stop)
            for piece in slices((key, _get(before, key), row) for key, row in rows):
                self._write((k, retention.merged(old, row, now)) for k, old, row in piece if old)
                yield
        finally:
            loaded.destroy()

    @_guarded
    def _ingest(self, path: Path) -> None:
        options = rocksdict.IngestExternalFileOptions()
        options.set_move_files(True)
        self._rocks.ingest_external_file([str(path)], options)

    @_guarded
    def flush(self) -> None:
        """Slow."""
        self._rocks.flush()

    @_guarded
    def compact(self) -> None:
        """Slow. Rewrites every file without what has been deleted."""
        options = rocksdict.CompactOptions()
        options.set_bottommost_level_compaction(
            rocksdict.BottommostLevelCompaction.force_optimized()
        )
        self._rocks.compact_range(None, None, options)

    @_guarded
    def settled_files(self) -> set[str] | None:
        """Return the names of the data files, or None while a compaction is replacing some."""
        if self._rocks.property_int_value("rocksdb.background-errors"):
            raise StoreFailed("its local copy failed in a compaction")
        if self._rocks.property_int_value("rocksdb.num-running-compactions"):
            return None
        return {file["name"].lstrip("/") for file in self._rocks.live_files()}

    @_guarded
    def checkpoint(self, folder: Path) -> list[Path]:
        """Slow. Link the files that hold the present rows into a new folder, and list them."""
        self._write([(_STATE_KEY, encode(self.state))])
        self._rocks.flush()  # The checkpoint would do so too, but with the GIL held.
        rocksdict.Checkpoint(self._rocks).create_checkpoint(str(folder))
        return sorted([*folder.glob("*.sst"), *folder.glob("MANIFEST-*"), folder / "CURRENT"])

    @_guarded
    def verify(self, paths: list[Path], folder: Path) -> None:
        """Slow. Read data files whole, so that a damaged one never replaces what is stored.

        rocksdict has no call for that. But a repair does it, and sets aside each file that fails.
        """
        folder.mkdir()
        for path in paths:
            os.link(path, folder / path.name)
        rocksdict.Rdict.repair(str(folder), self._memory.options())
        if damaged := [path.name for path in folder.glob("lost/*.sst")]:
            raise StoreFailed(f"its local file {damaged[0]} is damaged")

    def interrupt(self) -> None:
        """End any compaction early, because the store is about to be destroyed."""
        self._rocks.cancel_all_background(False)

    def destroy(self) -> None:
        """Slow."""
        self._rocks = None  # Unlike `close`, this cannot fail, and waits for no open scan.
        shutil.rmtree(self._path, ignore_errors=True)


def _get(snapshot: Any, key: bytes) -> bytes:
    try:
        value: bytes = snapshot[key]
    except Exception as error:
        if str(error) != "key not found":
            raise _failure(error) from None
        return b""
    return value


class LoadFile:
    """A file of rows that a store can take in whole. Add its keys in order."""

    @_guarded
    def __init__(self, path: Path, memory: Memory) -> None:
        self._writer: Any = rocksdict.SstFileWriter(memory.options())
        self._writer.open(str(path))

    @_guarded
    def add(self, changes: Changes) -> None:
        writer = self._writer
        for key, row in changes:
            if row is None:
                del writer[key]
            else:
                writer[key] = row

    @_guarded
    def finish(self) -> None:
        self._writer.finish()


def is_immutable(name: str) -> bool:
    """Whether RocksDB leaves a file of this name as it is."""
    return name.endswith(".sst")
