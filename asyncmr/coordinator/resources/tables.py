"""The coordinator's side of tables: describes them, and lets jobs read and write them."""

import time
from functools import lru_cache

from msgspec.msgpack import decode, encode

from asyncmr.base.stored_values import spelled
from asyncmr.coordinator.resources.manager import CACHED_MAPS, ResourceManager
from asyncmr.coordinator.shard_manager import ShardManager
from asyncmr.shards import records
from asyncmr.shards.messages import Load
from asyncmr.storage.metadata.database import Database, Transaction
from asyncmr.tables import api, catalogue, keys
from asyncmr.tables.access import TableAccess
from asyncmr.tables.catalogue import TABLES
from asyncmr.tables.job_layouts import RegionSnapshot, Summary, Target
from asyncmr.wire.tasks import File, JobSpec, Written
from asyncmr.wire.users import User

_LONGEST_CUT_BYTES = 256  # Cuts only save work, and each travels with every task.


class TableManager(ResourceManager[api.TableSettings]):
    def __init__(self, database: Database, shards: ShardManager) -> None:
        super().__init__(TABLES, database, shards)
        self.access = lru_cache(CACHED_MAPS)(self._access)

    def _access(self, name: str) -> TableAccess:
        return TableAccess(name, self._shard_map(name))

    def _summary(self, table: catalogue.Table) -> api.TableSummary:
        states = self._shards.of_resource(table.id)
        return api.TableSummary(table.name, table.created, sum(s.size for s in states), len(states))

    async def page(self, user: User, after: str, limit: int) -> api.TableList:
        found, following = await self._page(user, after, limit)
        return api.TableList(list(map(self._summary, found)), following)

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

    def snapshot(self, tx: Transaction, name: str) -> list[File]:
        regions, now = records.of_resource(tx, TABLES.get(tx, name).id), int(time.time() * 1e6)
        return [RegionSnapshot(shard, now).as_file(index) for index, shard in enumerate(regions)]

    def output_layout(self, tx: Transaction, name: str) -> bytes:
        if not (table := TABLES.find(tx, name)):
            return encode(Target(api.TableSettings(), []))
        starts = [shard.start for shard in records.of_resource(tx, table.id)[1:]]
        cuts = [start for start in starts if len(start) <= _LONGEST_CUT_BYTES]
        return encode(Target(table.settings, cuts))

    def commit(
        self, tx: Transaction, name: str, job: JobSpec, files: list[Written], overwrite: bool
    ) -> None:
        table = TABLES.find(tx, name)
        if table and overwrite:
            TABLES.drop(tx, name)
        if overwrite or not table:
            settings = table.settings if table else decode(job.output_layout, type=Target).settings
            table = catalogue.create(tx, name, settings, [])
        records.add_loads(tx, table.id, list(map(self.load_of, files)))

    def load_of(self, written: Written) -> Load:
        summary = decode(written.summary, type=Summary)
        return Load(written.as_file(), summary.first, summary.last, summary.size)
