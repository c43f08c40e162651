"""Stands in for the `rocksdict` module, whose threads and random ids would break replay.

As in RocksDB, changes stay in memory until a flush puts them in a file that never changes, a
manifest lists the live files, and a checkpoint is a folder of hard links.
"""

import os
from bisect import bisect_left, bisect_right
from pathlib import Path

from msgspec.msgpack import decode, encode

_MOST_FILES = 4


class _Settings:
    """Takes any call, since no setting changes what the rows are."""

    def __call__(self, *_, **__):
        return self

    def __getattr__(self, name):
        return self

    def get_usage(self):
        return 0

    get_buffer_size = get_usage


Options = BlockBasedOptions = WriteOptions = CompactOptions = _Settings()
Cache = WriteBufferManager = DBCompressionType = BottommostLevelCompaction = _Settings()
IngestExternalFileOptions = _Settings()


class WriteBatch:
    def __init__(self, raw_mode):
        self.changes = []

    def put(self, key, value):
        self.changes.append((key, value))

    def delete(self, key):
        self.put(key, None)


class SstFileWriter:
    def __init__(self, options):
        self._changes = {}

    def open(self, path):
        self._path = Path(path)

    def __setitem__(self, key, value):
        self._changes[key] = value

    def __delitem__(self, key):
        self._changes[key] = None

    def finish(self):
        self._path.write_bytes(encode(self._changes))


class _Snapshot(dict):
    def __missing__(self, key):
        raise Exception("key not found")


class _Cursor:
    """It reads a snapshot."""

    def __init__(self, rows):
        self._rows, self._keys, self._at = dict(rows), sorted(rows), -1

    def seek(self, key):
        self._at = bisect_left(self._keys, key)

    def seek_for_prev(self, key):
        self._at = bisect_right(self._keys, key) - 1

    def next(self):
        self._at += 1

    def prev(self):
        self._at -= 1

    def valid(self):
        return 0 <= self._at < len(self._keys)

    def key(self):
        return self._keys[self._at]

    def value(self):
        return self._rows[self.key()]

    def status(self):
        pass


class Rdict:
    def __init__(self, path, options):
        self.folder = Path(path)
        self.folder.mkdir(exist_ok=True)
        self.files, self._rows, self._unflushed = [], {}, {}
        if (current := self.folder / "CURRENT").exists():
            self.files = decode((self.folder / current.read_text()).read_bytes())
        for name in self.files:
            self._apply(decode((self.folder / name).read_bytes()).items())

    @staticmethod
    def repair(path, options):
        pass

    def _apply(self, changes):
        for key, value in changes:
            self._rows[key] = value
            if value is None:
                del self._rows[key]

    def get(self, key):
        return self._rows.get(key)

    def iter(self):
        return _Cursor(self._rows)

    def snapshot(self):
        return _Snapshot(self._rows)

    def write(self, batch, options):
        self._apply(batch.changes)
        self._unflushed.update(batch.changes)

    def delete_range(self, start, stop, options):
        batch = WriteBatch(raw_mode=True)
        batch.changes = [(key, None) for key in self._rows if start <= key < stop]
        self.write(batch, options)

    def _next_file(self):
        number = int(self.files[-1].removesuffix(".sst")) + 1 if self.files else 1
        self.files.append(f"{number:06}.sst")
        return self.folder / self.files[-1]

    def _add_file(self, changes):
        with self._next_file().open("xb") as file:
            file.write(encode(changes))
        self._unflushed = {}

    def ingest_external_file(self, paths, options):
        self.flush()
        for path in map(Path, paths):
            self._apply(decode(path.read_bytes()).items())
            os.link(path, self._next_file())
            path.unlink()

    def flush(self):
        if len(self.files) >= _MOST_FILES:
            self.compact_range(None, None, None)
        elif self._unflushed:
            self._add_file(self._unflushed)

    def compact_range(self, start, stop, options):
        self._add_file(self._rows)
        while len(self.files) > 1:
            (self.folder / self.files.pop(0)).unlink()

    def live_files(self):
        return [{"name": f"/{name}"} for name in self.files]

    def property_int_value(self, name):
        return 0

    def cancel_all_background(self, wait):
        pass


class Checkpoint:
    def __init__(self, rocks):
        self._rocks = rocks

    def create_checkpoint(self, path):
        rocks, folder = self._rocks, Path(path)
        rocks.flush()
        folder.mkdir()
        for name in rocks.files:
            os.link(rocks.folder / name, folder / name)
        (folder / "MANIFEST-000001").write_bytes(encode(rocks.files))
        (folder / "CURRENT").write_text("MANIFEST-000001")
