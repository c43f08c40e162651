"""What a coordinator's directory remembers of its group, in `group.json`.

etcd keeps two coordinators from acting at once only while both use the same journal. This catches
one that is started without it, or with another.
"""

import asyncio
from contextlib import suppress
from pathlib import Path

import aiohttp
import msgspec
from msgspec import Struct
from msgspec.structs import replace

from asyncmr.base import durable, errors
from asyncmr.wire import web
from asyncmr.wire.protocol import CLUSTER_HEADER, ROLE_HEADER

_FILE_NAME = "group.json"
_REACH_S = 1.0


class _Stored(Struct, frozen=True):
    others: tuple[str, ...] = ()  # The addresses of the coordinators that it has met.
    diverged_under: str | None = None  # The prefix of a journal that lacks some of its changes.


class Memory:
    def __init__(self, directory: Path) -> None:
        self._path = path = directory / _FILE_NAME
        try:
            content = path.read_bytes() if path.exists() else b"{}"
            self._stored = msgspec.json.decode(content, type=_Stored)
        except msgspec.DecodeError as error:
            raise errors.Conflict(f"{path} is damaged: {error}") from None

    @property
    def diverged_under(self) -> str | None:
        return self._stored.diverged_under

    async def note_divergence(self, prefix: str | None) -> None:
        await self._save(replace(self._stored, diverged_under=prefix))

    async def note_others(self, urls: set[str]) -> None:
        await self._save(
            replace(self._stored, others=tuple(sorted(urls.union(self._stored.others))))
        )

    async def _save(self, stored: _Stored) -> None:
        if stored != self._stored:
            try:
                await asyncio.to_thread(durable.write, self._path, msgspec.json.encode(stored))
            except OSError as error:
                raise errors.Unavailable(f"it cannot use its data directory: {error}") from None
            self._stored = stored

    async def running(self, session: aiohttp.ClientSession, cluster: str | None) -> dict[str, str]:
        """Return the standing of each of the others that answers for this cluster."""
        found = {}

        async def ask(url: str) -> None:
            with suppress(*web.NETWORK_ERRORS):
                headers = await web.greet(session, url, _REACH_S)
                if cluster and headers.get(CLUSTER_HEADER) == cluster:
                    found[url] = headers[ROLE_HEADER]

        await asyncio.gather(*map(ask, self._stored.others))
        return found
