"""Keeps the list of indexes in the metadata, and those that are about to replace one."""

from msgspec.structs import replace

from asyncmr.search.api import KIND, IndexSettings
from asyncmr.shards import records
from asyncmr.shards.catalogue import Catalogue, Resource, numbered_edges
from asyncmr.storage.metadata.database import Transaction

INDEXES = Catalogue(KIND, IndexSettings)
SUCCESSORS = Catalogue("successor", IndexSettings)  # Each has the name of the job that built it.
Index = Resource[IndexSettings]


def create(tx: Transaction, name: str, settings: IndexSettings) -> Index:
    return INDEXES.create(tx, name, settings, numbered_edges(settings.shards))


def create_successor(tx: Transaction, index: Index, job: str) -> Index:
    """Its shards are served like any index's, but no name leads to them."""
    made = SUCCESSORS.create(tx, job, index.settings, numbered_edges(index.settings.shards))
    for shard in records.of_resource(tx, made.id):
        records.save(tx, replace(shard, kind=KIND, name=index.name))
    return made


def promote(tx: Transaction, successor: Index, name: str) -> None:
    tx.rows("UPDATE resources SET kind = ?, name = ? WHERE id = ?", KIND, name, successor.id)
