"""The route by which a continuous job's runner reads its topic, through its worker."""

from functools import lru_cache

from aiohttp import web as http
from msgspec import Struct
from msgspec.msgpack import encode

from asyncmr.base import errors, paths
from asyncmr.shards.messages import Locations
from asyncmr.shards.router import Router, ShardMap
from asyncmr.topics.access import Cursor, TopicAccess
from asyncmr.wire import web
from asyncmr.wire.channel import Channels
from asyncmr.worker.control_link import Link
from asyncmr.worker.supervisor import Supervisor

_CACHED_TOPICS = 64
_PATIENCE_S = 30.0  # For a partition that is not served.


class _Query(Struct):
    topic: str  # Its id.
    partition: int
    offset: int
    limit: int


class RecordRoutes:
    def __init__(self, supervisor: Supervisor, link: Link, channels: Channels) -> None:
        self._supervisor = supervisor
        self._link = link
        self._router = Router(channels, link.coordinators, _PATIENCE_S)
        self._access = lru_cache(_CACHED_TOPICS)(self._new_access)

    def routes(self) -> list[http.RouteDef]:
        return [http.get("/internal/attempts/{attempt}/records", self._read, name="records")]

    def _new_access(self, name: str, topic_id: str) -> TopicAccess:
        """There is one for each id, so that none remembers an earlier topic of the same name."""

        async def locate() -> Locations:
            try:
                return await self._link.ask("GET", f"/internal/locations/topic/{name}", Locations)
            except web.NETWORK_ERRORS as error:
                raise errors.Unavailable(errors.describe(error)) from None

        return TopicAccess(name, ShardMap(f"topic://{name}", self._router, locate))

    async def _read(self, request: http.Request) -> http.Response:
        """The topic's name comes from the job, so that a task can read no other."""
        query = web.read_query(request, _Query)
        attempt = self._supervisor.attempts.get(request.match_info["attempt"])
        is_continuous = attempt and attempt.launch.is_continuous
        topic = (
            attempt and is_continuous and paths.resource_of(attempt.launch.job.request.inputs()[0])
        )
        if not topic:
            raise errors.NotFound("no such attempt follows a topic here")
        access = self._access(topic.name, query.topic)
        try:
            await access.load()
            cursor = Cursor(query.topic, {query.partition: query.offset})
            page = await access.read(cursor, query.partition, query.limit)
            if not page.count:
                raise errors.NotFound(f"partition {query.partition} ends at offset {query.offset}")
        except (errors.NotFound, errors.Conflict, errors.InvalidRequest) as error:
            raise errors.BadInput(f"input is lost: {error}") from None
        return http.Response(body=encode(page))
