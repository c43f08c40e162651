"""Holds the valid tokens in memory, and ends the requests of those that no longer are."""

import asyncio
import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from aiohttp import web as http

from asyncmr.coordinator.users import audit, token_store
from asyncmr.coordinator.users.audit import Deed
from asyncmr.storage.metadata.database import Database
from asyncmr.wire.users import Keyring, User

log = logging.getLogger("asyncmr")
_NOTED_FOR_S = 600.0


def _check_noted(deed: Deed, noted: asyncio.Future[None]) -> None:
    if not noted.cancelled() and (error := noted.exception()):
        log.error("the audit log lacks %r: %s", deed, error)


class UserManager:
    def __init__(self, cluster_token: str, database: Database) -> None:
        self.keyring = Keyring(cluster_token)
        self._database = database
        self._requests: dict[object, tuple[User, http.Request]] = {}
        self._writers: set[tuple[str, str]] = set()
        self._writers_since = time.monotonic()

    async def load(self) -> None:
        self.keyring.replace(await self._database.read(token_store.everyone))

    @contextmanager
    def serving(self, user: User, request: http.Request) -> Iterator[None]:
        self._requests[key := object()] = user, request
        try:
            yield
        finally:
            del self._requests[key]

    def drop_invalid_requests(self) -> None:
        """A download, a long poll or a WebSocket would otherwise outlast its token."""
        for user, request in self._requests.values():
            if (user.has_expired or self.keyring.is_revoked(user)) and request.transport:
                request.transport.abort()

    def note(self, deed: Deed) -> None:
        """Record a deed that is not a transaction of its own."""
        self._database.write(audit.record, deed).add_done_callback(partial(_check_noted, deed))

    def note_writer(self, user: str, resource: str) -> None:
        """Rows, records and documents are too many to record, so only their writers are."""
        if time.monotonic() > self._writers_since + _NOTED_FOR_S:
            self._writers, self._writers_since = set(), time.monotonic()
        if (user, resource) not in self._writers:
            self._writers.add((user, resource))
            self.note(Deed(user, "write", [resource]))
