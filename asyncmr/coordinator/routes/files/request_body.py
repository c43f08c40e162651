"""The body of an upload, checked against the digests and checksum that its sender states."""

import base64
import hashlib

from aiohttp import web as http

from asyncmr.base.errors import InvalidRequest, TooLarge
from asyncmr.storage.blocks import checksums
from asyncmr.wire import web
from asyncmr.wire.protocol import Checksum

_DIGESTS = {"md5": "md5", "sha-256": "sha256", "sha-512": "sha512"}  # HTTP's names, and hashlib's.


class RequestBody:
    """Reads an upload's body, plain or framed, and hashes it along the way."""

    def __init__(self, request: http.Request, is_framed: bool) -> None:
        self._content = request.content
        self._stated = _stated_digests(request)
        self._hashes = {
            name: hashlib.new(_DIGESTS[name], usedforsecurity=False) for name in self._stated
        }
        self._frames = checksums.FrameReader(self._read_raw)
        self.read = self._frames.read if is_framed else self._read_raw

    async def _read_raw(self, size: int) -> bytes:
        data = await web.read_up_to(self._content, size)
        for running in self._hashes.values():
            running.update(data)
        return data

    def finish(self) -> Checksum | None:
        """Check the digests, once all has been read. Returns a framed body's own checksum."""
        for name, running in self._hashes.items():
            if base64.b64encode(running.digest()).decode() != self._stated[name]:
                raise InvalidRequest(f"the body does not have the {name} digest that was stated")
        return self._frames.checksum

    async def read_all(self, path: str, limit_bytes: int) -> bytes:
        data = await self.read(limit_bytes + 1)
        if len(data) > limit_bytes:
            raise TooLarge(f"the request's body is past the limit of {limit_bytes:,} bytes")
        checksums.check_whole(path, self.finish(), checksums.of(data), len(data))
        return data


def _stated_digests(request: http.Request) -> dict[str, str]:
    """Return the base64 digests in `Content-MD5`, `Content-Digest`, `Repr-Digest` and `Digest`."""
    listed = ",".join(
        request.headers.get(f"{name}Digest", "") for name in ("", "Content-", "Repr-")
    )
    items = (item.partition("=") for item in listed.split(","))
    offered = {name.strip().lower(): value.strip(": ") for name, _, value in items if name}
    stated = {name: value for name, value in offered.items() if name in _DIGESTS}
    if offered and not stated:
        raise InvalidRequest(f"a digest must be one of: {', '.join(_DIGESTS)}")
    return stated | ({"md5": md5} if (md5 := request.headers.get("Content-MD5")) else {})
