"""The coordinator's view of one kind of resource: its catalogue, and the state of its shards."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from typing import Generic, TypeVar

from asyncmr.base import paths
from asyncmr.coordinator.resources.deliveries import Deliveries
from asyncmr.coordinator.shard_manager import ShardManager
from asyncmr.shards.catalogue import Catalogue, Resource, Settings
from asyncmr.shards.messages import Load, Locations
from asyncmr.shards.router import ShardMap
from asyncmr.storage.metadata.database import Database, Transaction
from asyncmr.wire.tasks import JobSpec, Written
from asyncmr.wire.users import User

Answer = TypeVar("Answer")
CACHED_MAPS = 256
_OPENING_S = 10.0


class _Replaced(Exception):
    """The name belongs to another resource than the one that was paused."""


class ResourceManager(ABC, Generic[Settings]):
    def __init__(
        self, catalogue: Catalogue[Settings], database: Database, shards: ShardManager
    ) -> None:
        self.catalogue = catalogue
        self._database = database
        self._shards = shards
        self._deliveries = Deliveries(database, shards)

    @abstractmethod
    def load_of(self, written: Written) -> Load:
        """Describe a file that a job has written for a resource of this kind."""

    def _shard_map(self, name: str) -> ShardMap:
        url = f"{self.catalogue.kind}://{paths.checked_name(self.catalogue.kind, name)}"
        return ShardMap(url, self._shards.router, partial(self.locate, name))

    async def _get(self, name: str) -> Resource[Settings]:
        """A read may see a change before the shards in memory have it, or after another."""
        while True:
            resource = await self._database.read(self.catalogue.get, name)
            if any(state.record.is_active for state in self._shards.of_resource(resource.id)):
                return resource
            await self._database.flush()

    async def _page(
        self, user: User, after: str, limit: int
    ) -> tuple[list[Resource[Settings]], str | None]:
        listed = await self._database.read(
            self.catalogue.page, after, -1 if user.paths else limit + 1
        )
        found = [each for each in listed if user.reaches(f"{self.catalogue.kind}://{each.name}")]
        return found[:limit], found[limit - 1].name if len(found) > limit else None

    async def locate(self, name: str) -> Locations:
        return self._shards.locate((await self._get(name)).id)

    async def seal_logs(self, name: str) -> None:
        """Put into blocks whatever has been acknowledged, if the resource exists."""
        if resource := await self._database.read(self.catalogue.find, name):
            await self._deliveries.settle(resource.id, lambda shard: bool(shard.deliveries))
            await self._shards.seal_logs(resource.id)

    async def prepare_overwrite(self, name: str, job: JobSpec, files: list[Written]) -> None:
        return None

    def abandon(self, tx: Transaction, job: JobSpec) -> None:
        return None

    def id_of(self, tx: Transaction, name: str) -> str | None:
        return resource.id if (resource := self.catalogue.find(tx, name)) else None

    async def deliver(
        self, resource: str, files: list[Written], change: Callable[[Transaction], Answer]
    ) -> Answer:
        return await self._deliveries.commit(resource, list(map(self.load_of, files)), change)

    async def change_paused(self, name: str, change: Callable[[Transaction], Answer]) -> Answer:
        """Change the metadata while no shard of a resource is served, if that resource exists."""

        def checked_change(tx: Transaction, paused: Resource[Settings] | None) -> Answer:
            if self.catalogue.find(tx, name) != paused:
                raise _Replaced
            return change(tx)

        while True:
            resource = await self._database.read(self.catalogue.find, name)
            try:
                async with self._shards.paused(resource.id if resource else ""):
                    return await self._database.write(checked_change, resource)
            except _Replaced:
                continue

    async def until_served(self, name: str) -> None:
        """Wait a while, until each shard is served or is known not to be for now."""
        resource = await self._get(name)

        def is_decided() -> bool:
            states = self._shards.of_resource(resource.id)
            return not self._shards.assignment.accepting or all(
                state.is_serving or state.problem or not state.record.is_active for state in states
            )

        await self._shards.changed.until(is_decided, _OPENING_S)
