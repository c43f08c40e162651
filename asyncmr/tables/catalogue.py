"""Keeps the list of tables in the metadata. A dropped table stays in the trash for a while."""

import time
from dataclasses import dataclass
from itertools import pairwise

from msgspec.msgpack import decode, encode
from msgspec.structs import replace

from asyncmr.base.errors import AlreadyExists, NotFound
from asyncmr.shards import records
from asyncmr.shards.messages import Shard
from asyncmr.storage.metadata.database import Transaction
from asyncmr.tables.api import TableSettings, check_properties

KIND = "table"
_SELECT = "SELECT id, name, settings, created FROM tables"


@dataclass
class Table:
    id: str
    name: str
    settings: TableSettings
    created: float


def _tables(tx: Transaction, clauses: str, *values: object) -> list[Table]:
    return [
        Table(table_id, name, decode(settings, type=TableSettings), created)
        for table_id, name, settings, created in tx.rows(f"{_SELECT} {clauses}", *values)
    ]


def find(tx: Transaction, name: str) -> Table | None:
    return next(iter(_tables(tx, "WHERE name = ? AND dropped IS NULL", name)), None)


def get(tx: Transaction, name: str) -> Table:
    if table := find(tx, name):
        return table
    raise NotFound(f"there is no table {name}")


def page(tx: Transaction, after: str, limit: int) -> list[Table]:
    return _tables(tx, "WHERE name > ? AND dropped IS NULL ORDER BY name LIMIT ?", after, limit)


def create(tx: Transaction, name: str, settings: TableSettings, splits: list[bytes]) -> Table:
    if find(tx, name):
        raise AlreadyExists(f"the table {name} exists already")
    table = Table(records.new_id(), name, settings, time.time())
    query = "INSERT INTO tables (id, name, settings, created) VALUES (?, ?, ?, ?)"
    tx.rows(query, table.id, name, encode(settings), table.created)
    packed = encode(replace(settings, properties={}))  # A region's copy would go stale.
    whole = Shard(id="", kind=KIND, resource=table.id, name=name, settings=packed)
    for start, stop in pairwise([b"", *sorted(set(splits)), None]):
        records.save(tx, replace(whole, id=records.new_id(), start=start, stop=stop))
    return table


def change_properties(tx: Transaction, name: str, changes: dict[str, str | None]) -> str:
    table = get(tx, name)
    merged = table.settings.properties | changes
    kept = {key: value for key, value in merged.items() if value is not None}
    check_properties(kept)
    packed = encode(replace(table.settings, properties=kept))
    tx.rows("UPDATE tables SET settings = ? WHERE id = ?", packed, table.id)
    return table.id


def _set_active(tx: Transaction, table_id: str, is_active: bool) -> None:
    for shard in records.of_resource(tx, table_id):
        records.save(tx, replace(shard, is_active=is_active))


def drop(tx: Transaction, name: str) -> None:
    """Its regions must be paused, or their owners would go on answering for a moment."""
    table = get(tx, name)
    last = tx.value("SELECT max(position) FROM tables WHERE name = ?", name) or 0
    query = "UPDATE tables SET dropped = ?, position = ? WHERE id = ?"
    tx.rows(query, time.time(), last + 1, table.id)
    _set_active(tx, table.id, False)


def restore(tx: Transaction, name: str) -> None:
    """Bring back the last table that was dropped under a name. One that has it now is dropped."""
    found = _tables(tx, "WHERE name = ? AND dropped IS NOT NULL ORDER BY position DESC", name)
    if not found:
        raise NotFound(f"no table {name} is in the trash")
    if find(tx, name):
        drop(tx, name)
    tx.rows("UPDATE tables SET dropped = NULL, position = NULL WHERE id = ?", found[0].id)
    _set_active(tx, found[0].id, True)


def expire(tx: Transaction, before: float) -> int:
    expired = tx.column("DELETE FROM tables WHERE dropped <= ? RETURNING id", before)
    for table_id in expired:
        for shard in records.of_resource(tx, table_id):
            records.delete(tx, shard.id)
    return len(expired)
