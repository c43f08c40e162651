"""A request whose signature has been checked, and what it may ask of the cluster."""

import logging
import re
import secrets
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

import msgspec
from aiohttp import web as http

from asyncmr.base import errors, limits, paths
from asyncmr.client import transfers
from asyncmr.client.connection import Connection, route
from asyncmr.gateways.s3 import checksums
from asyncmr.gateways.s3.bodies import Body, Stream
from asyncmr.gateways.s3.request import Request
from asyncmr.gateways.s3.signatures import Version2, Version4
from asyncmr.wire import api, objects, protocol
from asyncmr.wire.objects import Object, S3Error, Staged
from asyncmr.wire.users import ADMIN, Keyring, User

log = logging.getLogger("asyncmr")
_VERSION = {protocol.VERSION_HEADER: str(protocol.VERSION)}


class Users:
    """Finds who made a signature. The coordinator checks on each call that they are still valid."""

    def __init__(self, connection: Connection, cluster_token: str) -> None:
        self._connection = connection
        self._keyring = Keyring(cluster_token)
        self._known = {ADMIN.name: ADMIN}

    async def signer_of(self, signature: Version4 | Version2) -> User:
        name = signature.access_key
        user = self._known.get(name)
        if user and signature.is_made_with(self._keyring.token_of(user)):
            return user
        if not (user := await self.look_up(name)):  # The name may have a new token by now.
            raise S3Error(
                "InvalidAccessKeyId",
                f"no token has the name {name!r:.80}. The cluster's own is named admin",
            )
        self._known[name] = user
        if not signature.is_made_with(self._keyring.token_of(user)):
            raise S3Error("SignatureDoesNotMatch", f"the secret key must be the token of {name}")
        return user

    async def look_up(self, name: str) -> User | None:
        if not re.match(api.TOKEN_NAME, name):
            return None
        path = f"/internal/users/{quote(name)}"
        async with self._connection.open("GET", path, headers=_VERSION) as response:
            kind: Any = User | None
            user: User | None = await self._connection.decode(response, kind)
            return user


@dataclass
class Call:
    connection: Connection
    request: Request
    signature: Version4 | Version2
    user: User

    async def ask(self, operation: objects.Operation, kind: Any = None, bucket: str = "") -> Any:
        """Have the coordinator carry out an operation, by default on the request's bucket."""
        path = route("objects", bucket or self.request.bucket, "internal")
        message = msgspec.json.encode(objects.ObjectCall(self.user, operation))
        async with self.connection.open("POST", path, None, lambda: message, _VERSION) as response:
            return await self.connection.decode(response, kind)

    async def find(self, key: str, bucket: str = "") -> Object:
        found: Object = await self.ask(objects.FindObject(key), Object, bucket)
        return found

    def body(self, algorithm: str | None = None, must_have_length: bool = False) -> Body:
        headers = self.request.headers
        if must_have_length and headers.keys().isdisjoint({"content-length", "transfer-encoding"}):
            raise S3Error("MissingContentLength", "give the header Content-Length")
        stated = checksums.stated_algorithm(headers)
        if stated and algorithm and stated != algorithm:
            raise S3Error("InvalidRequest", f"the checksum must be a {algorithm}, not a {stated}")
        return Body(self.request, self.signature, stated or algorithm)

    async def small_body(self) -> bytes:
        return await self.body().read_all(limits.JSON_BODY_BYTES)

    def read(self, bucket: str, found: Object, start: int, end: int) -> AsyncGenerator[bytes]:
        """Yield part of an object that the user has found. Raises `Conflict` if it is replaced."""
        version = transfers.Version(self.connection, f"/{bucket}/{found.key}", found.version)
        return transfers.get(self.connection, version.path, start, end - start, version=version)

    @asynccontextmanager
    async def staged(self, data: Stream) -> AsyncIterator[Staged]:
        """Store data in a hidden file, which is deleted again if the block fails."""
        path = f"{paths.STAGING}/{secrets.token_hex(16)}"
        try:
            uploaded = await transfers.send(self.connection, data, path, {})
        except errors.Error as error:
            raise data.failure or error from None
        for warning in uploaded.warnings:
            log.warning("%s", warning)
        try:
            yield Staged(path)
        except errors.Error:
            with suppress(errors.Error):  # The coordinator deletes it after a day.
                await self.connection.call("DELETE", route("files", path), api.Done)
            raise


Function = Callable[[Call], Awaitable[http.StreamResponse]]
