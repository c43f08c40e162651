"""The stand-in for RocksDB must give a region's store the same rows as the real one."""

from random import Random
from types import SimpleNamespace

from simulation.machinery import rocks

from asyncmr.shards.messages import Load
from asyncmr.tables import store
from asyncmr.tables.store import Entry, LoadFile, Memory, Store

KEYS = [b"k%d" % number for number in range(10)]


def take_in(rows, changes, path, memory):
    file = LoadFile(path, memory)
    file.add(sorted(changes.items()))
    file.finish()
    joining = SimpleNamespace(merged=lambda old, new, now: old + new)
    list(rows.take_in(Load(None, min(changes), max(changes), 0), path, joining, now=0))


def rows_seen(folder):
    folder.mkdir()
    random, memory, seen = Random(0), Memory(8 << 20), []
    rows = Store(folder / "first", memory)
    for step in range(40):
        start, stop = sorted(random.sample(KEYS, 2))
        scan = rows.scan(start, stop, is_reverse=random.random() < 0.5)
        seen.append(next(scan, None))  # The rest of the scan must not see the changes below.
        changes = {key: random.choice([None, b"%d" % step]) for key in random.sample(KEYS, 4)}
        if step % 5 == 0:
            take_in(rows, changes, folder / f"load-{step}", memory)
        else:
            rows.apply(Entry(changes))
        if step % 7 == 0:
            rows.delete_range(start, stop)
        seen += [list(scan), list(map(rows.get, KEYS))]
        if step % 4 == 0:
            rows.compact() if step % 24 == 0 else rows.flush()
        if step % 9 == 0:
            rows.checkpoint(folder / str(step))
            rows.apply(Entry({start: b"not in the checkpoint"}))
            rows.destroy()
            rows = Store(folder / str(step), memory)
    rows.destroy()
    return seen


def test_the_stand_in_agrees_with_rocksdb(tmp_path, monkeypatch):
    expected = rows_seen(tmp_path / "real")
    monkeypatch.setattr(store, "rocksdict", rocks)

    assert rows_seen(tmp_path / "stand-in") == expected
