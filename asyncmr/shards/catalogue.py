"""Keeps the list of resources, such as tables and topics, in the metadata.

A resource keeps its name until it is dropped. It then stays in the trash for a while.
"""

import time
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise
from typing import Generic, TypeVar

from msgspec.msgpack import decode, encode
from msgspec.structs import replace

from asyncmr.base import paths
from asyncmr.base.errors import AlreadyExists, NotFound
from asyncmr.shards import records
from asyncmr.shards.messages import Shard
from asyncmr.storage.metadata.database import Transaction

Settings = TypeVar("Settings")


@dataclass
class Resource(Generic[Settings]):
    id: str
    name: str
    settings: Settings
    created: float


@dataclass(frozen=True)
class Catalogue(Generic[Settings]):
    """The resources of one kind."""

    kind: str
    settings_type: type[Settings]

    def _select(self, tx: Transaction, clauses: str, *values: object) -> list[Resource[Settings]]:
        query = f"SELECT id, name, settings, created FROM resources WHERE kind = ? AND {clauses}"
        return [
            Resource(resource, name, decode(settings, type=self.settings_type), created)
            for resource, name, settings, created in tx.rows(query, self.kind, *values)
        ]

    def find(self, tx: Transaction, name: str) -> Resource[Settings] | None:
        found = self._select(
            tx, "name = ? AND dropped IS NULL", paths.checked_name(self.kind, name)
        )
        return found[0] if found else None

    def get(self, tx: Transaction, name: str) -> Resource[Settings]:
        if resource := self.find(tx, name):
            return resource
        raise NotFound(f"there is no {self.kind} {name}")

    def page(self, tx: Transaction, after: str, limit: int) -> list[Resource[Settings]]:
        return self._select(tx, "name > ? AND dropped IS NULL ORDER BY name LIMIT ?", after, limit)

    def create(
        self, tx: Transaction, name: str, settings: Settings, edges: Iterable[bytes]
    ) -> Resource[Settings]:
        """Make a resource with a shard before, between and after the `edges`."""
        if self.find(tx, name):
            raise AlreadyExists(f"the {self.kind} {name} exists already")
        made, packed = Resource(records.new_id(), name, settings, time.time()), encode(settings)
        query = "INSERT INTO resources (id, kind, name, settings, created) VALUES (?, ?, ?, ?, ?)"
        tx.rows(query, made.id, self.kind, name, packed, made.created)
        whole = Shard(id="", kind=self.kind, resource=made.id, name=name, settings=packed)
        for start, stop in pairwise([b"", *edges, None]):
            records.save(tx, replace(whole, id=records.new_id(), start=start, stop=stop))
        return made

    def set_settings(self, tx: Transaction, resource: str, settings: Settings) -> None:
        """Its shards keep the settings with which they were made."""
        tx.rows("UPDATE resources SET settings = ? WHERE id = ?", encode(settings), resource)

    def drop(self, tx: Transaction, name: str) -> None:
        """Its shards must be paused, or their owners would go on answering for a moment."""
        resource = self.get(tx, name)
        query = "SELECT max(position) FROM resources WHERE kind = ? AND name = ?"
        position = (tx.value(query, self.kind, name) or 0) + 1
        query = "UPDATE resources SET dropped = ?, position = ? WHERE id = ?"
        tx.rows(query, time.time(), position, resource.id)
        _set_active(tx, resource.id, False)

    def restore(self, tx: Transaction, name: str) -> None:
        """Bring back the last that was dropped under a name. One that has it now is dropped."""
        found = self._select(tx, "name = ? AND dropped IS NOT NULL ORDER BY position DESC", name)
        if not found:
            raise NotFound(f"no {self.kind} {name} is in the trash")
        if self.find(tx, name):
            self.drop(tx, name)
        tx.rows("UPDATE resources SET dropped = NULL, position = NULL WHERE id = ?", found[0].id)
        _set_active(tx, found[0].id, True)

    def destroy(self, tx: Transaction, resource: str) -> None:
        """Delete one for good that nobody has used."""
        tx.rows("DELETE FROM resources WHERE id = ?", resource)
        _delete_shards(tx, resource)


def numbered_key(number: int) -> bytes:
    """Shards are ranges of keys. Where they are only numbered, each range holds one such key."""
    return number.to_bytes(2)


def numbered_edges(count: int) -> list[bytes]:
    return list(map(numbered_key, range(1, count)))


def _delete_shards(tx: Transaction, resource: str) -> None:
    for shard in records.of_resource(tx, resource):
        records.delete(tx, shard.id)


def _set_active(tx: Transaction, resource: str, is_active: bool) -> None:
    for shard in records.of_resource(tx, resource):
        records.save(tx, replace(shard, is_active=is_active))


def expire(tx: Transaction, before: float) -> int:
    """Delete the resources of every kind that went to the trash before this time."""
    expired = tx.column("DELETE FROM resources WHERE dropped <= ? RETURNING id", before)
    for resource in expired:
        _delete_shards(tx, resource)
    return len(expired)
