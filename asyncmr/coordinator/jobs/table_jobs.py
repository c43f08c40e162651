"""The coordinator's side of tables as the inputs and outputs of jobs."""

import time
from collections.abc import Callable

from msgspec.msgpack import decode, encode
from msgspec.structs import replace

from asyncmr.coordinator.shard_manager import ShardManager
from asyncmr.coordinator.table_manager import TableManager
from asyncmr.shards import records
from asyncmr.storage.metadata.database import Database, Transaction
from asyncmr.tables import api, catalogue, job_layouts
from asyncmr.tables.job_layouts import RegionSnapshot, Target
from asyncmr.wire.tasks import File, Written

_LONGEST_CUT_BYTES = 256  # Cuts only save work, and each travels with every task.


class TableJobs:
    def __init__(self, database: Database, shards: ShardManager, tables: TableManager) -> None:
        self._database = database
        self._shards = shards
        self._tables = tables

    async def prepare_snapshot(self, name: str) -> None:
        if table := await self._database.read(catalogue.find, api.checked_name(name)):
            await self._shards.seal_logs(table.id)

    def snapshot(self, tx: Transaction, name: str) -> list[File]:
        regions, now = records.of_resource(tx, catalogue.get(tx, name).id), int(time.time() * 1e6)
        return [RegionSnapshot(shard, now).as_file(index) for index, shard in enumerate(regions)]

    def output_layout(self, tx: Transaction, name: str) -> bytes:
        if not (table := catalogue.find(tx, api.checked_name(name))):
            return encode(Target(api.TableSettings(), []))
        starts = [shard.start for shard in records.of_resource(tx, table.id)[1:]]
        cuts = [start for start in starts if len(start) <= _LONGEST_CUT_BYTES]
        return encode(Target(table.settings, cuts))

    async def change(self, name: str, change: Callable[[Transaction], None]) -> None:
        await self._tables.change_paused(name, change)

    def commit(
        self, tx: Transaction, name: str, layout: bytes, files: list[Written], overwrite: bool
    ) -> None:
        table = catalogue.find(tx, name)
        if table and overwrite:
            catalogue.drop(tx, name)
        if overwrite or not table:
            settings = table.settings if table else decode(layout, type=Target).settings
            table = catalogue.create(tx, name, settings, [])
        loads = list(map(job_layouts.load_of, files))
        for shard in records.of_resource(tx, table.id):
            if own := records.loads_for(shard, loads):
                records.save(tx, replace(shard, loads=shard.loads + own))
