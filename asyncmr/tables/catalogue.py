"""Keeps the list of tables in the metadata."""

from msgspec.structs import replace

from asyncmr.shards.catalogue import Catalogue, Resource
from asyncmr.storage.metadata.database import Transaction
from asyncmr.tables.api import KIND, TableSettings, check_properties

TABLES = Catalogue(KIND, TableSettings)
Table = Resource[TableSettings]


def create(tx: Transaction, name: str, settings: TableSettings, splits: list[bytes]) -> Table:
    # The regions get no properties, since their copies would go stale.
    table = TABLES.create(tx, name, replace(settings, properties={}), sorted(set(splits)))
    TABLES.set_settings(tx, table.id, settings)
    table.settings = settings
    return table


def change_properties(tx: Transaction, name: str, changes: dict[str, str | None]) -> str:
    table = TABLES.get(tx, name)
    merged = table.settings.properties | changes
    kept = {key: value for key, value in merged.items() if value is not None}
    check_properties(kept)
    TABLES.set_settings(tx, table.id, replace(table.settings, properties=kept))
    return table.id
