"""The coordinator's view of tables: their catalogue together with the state of their regions."""

from collections.abc import Callable
from functools import lru_cache, partial
from typing import TypeVar

from asyncmr.base.stored_values import spelled
from asyncmr.coordinator.shard_manager import ShardManager
from asyncmr.shards.messages import Locations
from asyncmr.shards.router import ShardMap
from asyncmr.storage.metadata.database import Database, Transaction
from asyncmr.tables import api, catalogue, keys
from asyncmr.tables.access import TableAccess

Answer = TypeVar("Answer")
_CACHED_TABLES = 256


class _Replaced(Exception):
    """The name belongs to another table than the one that was paused."""


class TableManager:
    def __init__(self, database: Database, shards: ShardManager) -> None:
        self._database = database
        self._shards = shards
        self.access = lru_cache(_CACHED_TABLES)(self._access)

    def _access(self, name: str) -> TableAccess:
        locate = partial(self.locate, api.checked_name(name))
        return TableAccess(name, ShardMap(f"table://{name}", self._shards.router, locate))

    async def _get(self, name: str) -> catalogue.Table:
        """A read may see a change before the regions in memory have it, or after another."""
        while True:
            table = await self._database.read(catalogue.get, api.checked_name(name))
            if any(state.record.is_active for state in self._shards.of_resource(table.id)):
                return table
            await self._database.flush()

    async def locate(self, name: str) -> Locations:
        return self._shards.locate((await self._get(name)).id)

    async def change_paused(self, name: str, change: Callable[[Transaction], Answer]) -> Answer:
        """Change the metadata while no region of a table is served, if that table exists."""

        def checked_change(tx: Transaction, paused: catalogue.Table | None) -> Answer:
            if catalogue.find(tx, name) != paused:
                raise _Replaced
            return change(tx)

        while True:
            table = await self._database.read(catalogue.find, name)
            try:
                async with self._shards.paused(table.id if table else ""):
                    return await self._database.write(checked_change, table)
            except _Replaced:
                continue

    def _summary(self, table: catalogue.Table) -> api.TableSummary:
        states = self._shards.of_resource(table.id)
        return api.TableSummary(table.name, table.created, sum(s.size for s in states), len(states))

    async def page(self, after: str, limit: int) -> api.TableList:
        found = await self._database.read(catalogue.page, after, limit + 1)
        tables = list(map(self._summary, found[:limit]))
        return api.TableList(tables, tables[-1].name if len(found) > limit else None)

    async def info(self, name: str) -> api.TableInfo:
        table = await self._get(name)
        summary, settings = self._summary(table), table.settings
        regions = [
            api.RegionInfo(
                spelled(keys.boundary(state.record.start)),
                spelled(keys.boundary(state.record.stop)),
                state.worker if state.is_serving else None,
                state.size,
            )
            for state in self._shards.of_resource(table.id)
        ]
        return api.TableInfo(
            name=name,
            created=table.created,
            size=summary.size,
            region_count=len(regions),
            versions=settings.versions,
            ttl=settings.ttl,
            region_size=settings.region_bytes,
            families=settings.families,
            regions=regions,
            properties=settings.properties,
        )

    async def until_served(self, name: str, timeout_s: float) -> None:
        """Wait until each region is served, or is known not to be for now."""
        table = await self._get(name)

        def is_decided() -> bool:
            states = self._shards.of_resource(table.id)
            return not self._shards.assignment.accepting or all(
                state.is_serving or state.problem or not state.record.is_active for state in states
            )

        await self._shards.changed.until(is_decided, timeout_s)
