"""How a region turns write requests into entries of its log."""

from asyncmr.tables import changes, rows
from asyncmr.tables.api import TableSettings
from asyncmr.tables.messages import Write
from asyncmr.tables.requests import Draft
from asyncmr.tables.store import Memory, Store, slices


def test_a_request_for_many_large_rows_takes_several_small_entries(tmp_path):
    store, retention = Store(tmp_path, Memory(8 << 20)), rows.Retention(TableSettings())
    wanted = [
        change
        for key in range(30)
        for change in (
            changes.put(key, {"a": bytes(1 << 19)}, None),
            changes.increment(key, "n", 1),
        )
    ]
    write, outcomes, sizes = Write(b"id", b"", list(enumerate(wanted))), None, []

    while outcomes is None:
        outcomes = (draft := Draft(store, retention, 10**15)).add(write)
        store.apply(draft.entry)
        sizes.append(sum(map(len, draft.entry.changes.values())))
        stored = filter(None, (store.get(change.key) for change in wanted))
        assert all(rows.newest(row)["n"] == 1 for row in stored)

    assert max(sizes) < 10 << 20 and sorted(outcomes) == list(range(1, 60, 2))
    assert (again := Draft(store, retention, 10**15)).add(write) == outcomes
    assert not again.entry.changes


def test_slices_are_bounded_by_rows_and_by_bytes():
    assert list(map(len, slices([(b"k", b"row")] * 700))) == [500, 200]
    assert list(map(len, slices([(b"k", bytes(400_000))] * 7))) == [3, 3, 1]
