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

from asyncmr.base import durable, errors
from asyncmr.wire import web
from asyncmr.wire.protocol import CLUSTER_HEADER, ROLE_HEADER

_FILE_NAME = "group.json"
_REACH_S = 1.0


class Memory(Struct, frozen=True):
    others: tuple[str, ...] = ()  # The addresses of the coordinators that it has met.
    diverged_under: str | None = None  # The prefix of a journal that lacks some of its changes.

    @classmethod
    def read(cls, directory: Path) -> "Memory":
        with suppress(FileNotFoundError):
            try:
                return msgspec.json.decode((directory / _FILE_NAME).read_bytes(), type=cls)
            except msgspec.DecodeError as error:
                raise errors.Conflict(f"{directory / _FILE_NAME} is damaged: {error}") from None
        return cls()

    def write(self, directory: Path) -> None:
        durable.write(directory / _FILE_NAME, msgspec.json.encode(self))

    async def running(self, session: aiohttp.ClientSession, cluster: str | None) -> dict[str, str]:
        """Return the standing of each of the others that answers for this cluster."""
        found = {}

        async def ask(url: str) -> None:
            with suppress(*web.NETWORK_ERRORS):
                headers = await web.greet(session, url, _REACH_S)
                if cluster and headers.get(CLUSTER_HEADER) == cluster:
                    found[url] = headers[ROLE_HEADER]

        await asyncio.gather(*map(ask, self.others))
        return found
