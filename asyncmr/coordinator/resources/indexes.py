"""The coordinator's side of indexes: describes them, and lets jobs write them."""

from functools import lru_cache

from msgspec.msgpack import decode, encode
from msgspec.structs import asdict

from asyncmr.base.errors import Conflict, DataLost, InvalidRequest, Unavailable
from asyncmr.coordinator.resources.manager import CACHED_MAPS, ResourceManager
from asyncmr.coordinator.shard_manager import ShardManager
from asyncmr.search import api, catalogue
from asyncmr.search.access import IndexAccess
from asyncmr.search.catalogue import INDEXES, SUCCESSORS
from asyncmr.shards import records
from asyncmr.shards.catalogue import numbered_key
from asyncmr.shards.messages import Load
from asyncmr.storage.metadata.database import Database, Transaction
from asyncmr.wire.tasks import File, JobSpec, Written
from asyncmr.wire.users import User

_OPENING_S = 5.0


class IndexManager(ResourceManager[api.IndexSettings]):
    def __init__(self, database: Database, shards: ShardManager) -> None:
        super().__init__(INDEXES, database, shards)
        self.access = lru_cache(CACHED_MAPS)(self._access)

    def _access(self, name: str) -> IndexAccess:
        return IndexAccess(name, self._shard_map(name))

    def _summary(self, index: catalogue.Index) -> api.IndexSummary:
        size = sum(state.size for state in self._shards.of_resource(index.id))
        return api.IndexSummary(index.name, index.created, size, index.settings.shards)

    async def page(self, user: User, after: str, limit: int) -> api.IndexList:
        found, following = await self._page(user, after, limit)
        return api.IndexList(list(map(self._summary, found)), following)

    async def summary(self, name: str) -> api.IndexSummary:
        return self._summary(await self._get(name))

    async def info(self, name: str) -> api.IndexInfo:
        """Only the owners know how many documents they have, so this waits for them."""
        total = (await self.access(name).search(api.Search(limit=0))).total
        index = await self._get(name)
        return api.IndexInfo(
            **asdict(self._summary(index)),
            fields=index.settings.fields,
            documents=total,
            workers=[state.worker for state in self._shards.of_resource(index.id)],
        )

    def snapshot(self, tx: Transaction, name: str) -> list[File]:
        raise InvalidRequest(f"index://{name} can only be a job's output")

    def output_layout(self, tx: Transaction, name: str) -> bytes:
        return encode(INDEXES.get(tx, name).settings)

    def _as_planned(self, tx: Transaction, name: str, job: JobSpec) -> catalogue.Index:
        if encode((index := INDEXES.get(tx, name)).settings) != job.output_layout:
            raise Conflict(f"the index {name} has other fields or shards than when the job began")
        return index

    async def prepare_overwrite(self, name: str, job: JobSpec, files: list[Written]) -> None:
        """Have the new index opened beside the old one, so that searches hardly wait."""

        def successor(tx: Transaction) -> str:
            if not (made := SUCCESSORS.find(tx, job.id)):
                made = catalogue.create_successor(tx, self._as_planned(tx, name, job), job.id)
                records.add_loads(tx, made.id, list(map(self.load_of, files)))
            return made.id

        def is_open() -> bool:
            return all(state.is_serving for state in self._shards.of_resource(resource))

        resource = await self._database.write(successor)
        if not await self._shards.changed.until(is_open, _OPENING_S):
            problem = next(
                (s.problem for s in self._shards.of_resource(resource) if s.problem), None
            )
            if problem and problem.code == DataLost.code:
                raise DataLost(problem.message)
            raise Unavailable(problem.message if problem else "the new index is being opened")

    def abandon(self, tx: Transaction, job: JobSpec) -> None:
        if successor := SUCCESSORS.find(tx, job.id):
            SUCCESSORS.destroy(tx, successor.id)

    def commit(
        self, tx: Transaction, name: str, job: JobSpec, files: list[Written], overwrite: bool
    ) -> None:
        index = self._as_planned(tx, name, job)
        if overwrite:
            INDEXES.drop(tx, name)
            if successor := SUCCESSORS.find(tx, job.id):
                catalogue.promote(tx, successor, name)
                return
            index = catalogue.create(tx, name, index.settings)
        records.add_loads(tx, index.id, list(map(self.load_of, files)))

    def load_of(self, written: Written) -> Load:
        key = numbered_key(decode(written.summary, type=int))
        return Load(written.as_file(), key, key, written.size)
