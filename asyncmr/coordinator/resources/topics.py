"""The coordinator's side of topics: describes them, and lets jobs read and write them."""

from collections.abc import Iterator
from functools import lru_cache

from msgspec.msgpack import decode, encode
from msgspec.structs import asdict

from asyncmr.base import limits
from asyncmr.base.errors import Conflict
from asyncmr.coordinator.resources.manager import CACHED_MAPS, ResourceManager
from asyncmr.coordinator.shard_manager import ShardManager
from asyncmr.shards import history, records
from asyncmr.shards.catalogue import numbered_key
from asyncmr.shards.messages import Load, Shard
from asyncmr.storage.metadata.database import Database, Transaction
from asyncmr.topics import api, catalogue, job_layouts
from asyncmr.topics.access import TopicAccess
from asyncmr.topics.catalogue import TOPICS
from asyncmr.wire.tasks import File, JobSpec, Written
from asyncmr.wire.users import User

_MAP_TASKS = 32  # Unless that would make them smaller or larger than these:
_LEAST_TASK_BYTES, _MOST_TASK_BYTES = 4 * limits.MIB, limits.DEFAULT_BLOCK_BYTES


class TopicManager(ResourceManager[api.TopicSettings]):
    def __init__(self, database: Database, shards: ShardManager) -> None:
        super().__init__(TOPICS, database, shards)
        self.access = lru_cache(CACHED_MAPS)(self._access)

    def _access(self, name: str) -> TopicAccess:
        return TopicAccess(name, self._shard_map(name))

    def _summary(self, topic: catalogue.Topic) -> api.TopicSummary:
        size = sum(state.size for state in self._shards.of_resource(topic.id))
        return api.TopicSummary(topic.name, topic.created, size, topic.settings.partitions)

    async def page(self, user: User, after: str, limit: int) -> api.TopicList:
        found, following = await self._page(user, after, limit)
        return api.TopicList(list(map(self._summary, found)), following)

    async def info(self, name: str) -> api.TopicInfo:
        """Only the owners know where their partitions end, so this waits for them."""
        _, bounds = await self.access(name).open_with_bounds()
        topic = await self._get(name)
        return api.TopicInfo(
            **asdict(self._summary(topic)),
            retention=topic.settings.retention,
            retention_size=topic.settings.retention_bytes,
            start_offsets=[each.start for each in bounds.values()],
            end_offsets=[each.end for each in bounds.values()],
            workers=[state.worker for state in self._shards.of_resource(topic.id)],
        )

    async def summary(self, name: str) -> api.TopicSummary:
        return self._summary(await self._get(name))

    def snapshot(self, tx: Transaction, name: str) -> list[File]:
        shards = records.of_resource(tx, TOPICS.get(tx, name).id)
        contents = [_files_of(tx, shard) for shard in shards]
        share = sum(file.size for files in contents for file in files) // _MAP_TASKS
        task_bytes = min(max(share, _LEAST_TASK_BYTES), _MOST_TASK_BYTES)
        stretches = (stretch for files in contents for stretch in _stretches(files, task_bytes))
        return [job_layouts.joined(f"topic://{name}#{n}", s) for n, s in enumerate(stretches)]

    def output_layout(self, tx: Transaction, name: str) -> bytes:
        topic = TOPICS.find(tx, name)
        return encode(topic.settings if topic else api.TopicSettings())

    def commit(
        self, tx: Transaction, name: str, job: JobSpec, files: list[Written], overwrite: bool
    ) -> None:
        topic, planned = TOPICS.find(tx, name), decode(job.output_layout, type=api.TopicSettings)
        if topic and topic.settings.partitions != planned.partitions:
            raise Conflict(
                f"the topic {name} has {topic.settings.partitions} partitions, "
                f"but the job began when it had {planned.partitions}"
            )
        if topic and overwrite:
            TOPICS.drop(tx, name)
        if overwrite or not topic:
            topic = catalogue.create(tx, name, topic.settings if topic else planned)
        records.add_loads(tx, topic.id, list(map(self.load_of, files)))

    def load_of(self, written: Written) -> Load:
        summary = job_layouts.SUMMARY.decode(written.summary)
        key = numbered_key(summary.partition)
        return Load(written.as_file(), key, key, written.size, summary.count)


def _files_of(tx: Transaction, shard: Shard) -> list[File]:
    archived = [file for piece in history.pieces(tx, shard.id) for file in piece.files]
    return archived + shard.sealed_segments() + [load.file for load in shard.loads]


def _stretches(files: list[File], least_bytes: int) -> Iterator[list[File]]:
    stretch, size = [], 0
    for file in files:
        stretch.append(file)
        if (size := size + file.size) >= least_bytes:
            yield stretch
            stretch, size = [], 0
    if stretch:
        yield stretch
