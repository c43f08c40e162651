"""Reads the data of an upload as a stream, and checks it against all that its sender states."""

import asyncio
import base64
import hashlib
import re
from collections.abc import AsyncGenerator, AsyncIterator, Iterable
from contextlib import suppress

from aiohttp import StreamReader
from aiohttp import web as http
from aiohttp.http import HttpProcessingError

from asyncmr.base import errors, limits
from asyncmr.client.sources import Source
from asyncmr.gateways.s3 import checksums
from asyncmr.gateways.s3.request import Request
from asyncmr.gateways.s3.signatures import Version2, Version4
from asyncmr.storage.blocks.checksums import Read, RunningChecksum
from asyncmr.wire.objects import Checksum, Content, S3Error

_UNSIGNED = "UNSIGNED-PAYLOAD"
_CHUNKED = (
    "STREAMING-UNSIGNED-PAYLOAD-TRAILER",
    "STREAMING-AWS4-HMAC-SHA256-PAYLOAD",
    "STREAMING-AWS4-HMAC-SHA256-PAYLOAD-TRAILER",
)
_CHUNK_HEAD = re.compile(r"([0-9a-fA-F]{1,15})(?:;chunk-signature=(\w+))?")
_TRAILER_LINES = 8
_THREAD_BYTES = 128 * limits.KIB  # Less is hashed sooner than a thread would start.


class Stream(Source):
    """Data that can be read only once, and is hashed as it passes."""

    def __init__(
        self, pieces: AsyncGenerator[bytes], size: int | None, algorithms: Iterable[str | None]
    ) -> None:
        self.size, self.checksum = size, RunningChecksum()
        self.failure: errors.Error | None = None  # Why reading it has failed.
        self._pieces, self._rest = pieces, memoryview(b"")
        self._hashes = {name: checksums.HASHES[name]() for name in {"MD5", *algorithms} if name}
        self._hashing: asyncio.Future[None] | None = None
        self._is_begun = False

    def reader(self) -> Read:
        if self._is_begun:
            raise self.failure or errors.Unavailable("the upload to the cluster broke off")
        return self._read

    async def _read(self, size: int) -> bytes:
        self._is_begun = True
        try:
            data = await self._take(size)
            if self._hashing:
                await self._hashing
            self.checksum.add(data)
            if len(data) == size >= _THREAD_BYTES:  # It is hashed while the next is read.
                self._hashing = asyncio.ensure_future(asyncio.to_thread(self._hash, data))
            else:
                self._hash(data)
            if len(data) < size:
                self._check()
        except errors.Error as error:
            self.failure = error
            raise
        return data

    async def _take(self, size: int) -> bytes:
        taken = []
        while size and (piece := self._rest or memoryview(await anext(self._pieces, b""))):
            taken.append(piece[:size])
            self._rest, size = piece[size:], size - len(taken[-1])
        return b"".join(taken)

    def _hash(self, data: bytes) -> None:
        for running in self._hashes.values():
            running.update(data)

    def _check(self) -> None:
        """Raise unless all that was read is what it should be."""
        if self.size not in (None, self.checksum.size):
            raise S3Error("IncompleteBody", f"{self.checksum.size} bytes came, not {self.size}")

    async def read_all(self, limit_bytes: int) -> bytes:
        if len(data := await self.reader()(limit_bytes + 1)) > limit_bytes:
            raise S3Error("MaxMessageLengthExceeded", f"the body is past {limit_bytes:,} bytes")
        return data

    def content(self, algorithm: str | None) -> Content:
        """Describe the data, once all of it has been read."""
        content = Content(self.checksum.size, self._hashes["MD5"].digest().hex())
        if algorithm:
            content.checksum = Checksum(algorithm, checksums.in_base64(self._hashes[algorithm]))
        return content


class Body(Stream):
    """A request's body, plain or in `aws-chunked` encoding.

    `algorithm` is that of the checksum to compute, which the request may also state.
    """

    def __init__(
        self, request: Request, signature: Version4 | Version2, algorithm: str | None
    ) -> None:
        self._request, self._signature, self.algorithm = request, signature, algorithm
        self._stated = dict(request.headers)  # The trailer adds to them.
        self._payload = request.headers.get("x-amz-content-sha256", _UNSIGNED)
        self._is_hashed = bool(re.fullmatch("[0-9a-fA-F]{64}", self._payload))
        if not (self._is_hashed or self._payload in (_UNSIGNED, *_CHUNKED)):
            raise S3Error(
                "InvalidArgument", f"x-amz-content-sha256 cannot be {self._payload!r:.80}"
            )
        self._md5 = _stated_md5(request)
        size = request.incoming.content_length
        if self._payload in _CHUNKED:
            size = request.number("x-amz-decoded-content-length", -1, most=1 << 62)
            if size < 0:
                raise S3Error("MissingContentLength", "give x-amz-decoded-content-length")
        elif "x-amz-trailer" in request.headers:
            raise S3Error("InvalidRequest", "a trailer needs a body in aws-chunked encoding")
        super().__init__(self._receive(), size, [algorithm, "SHA256" if self._is_hashed else None])

    async def _receive(self) -> AsyncGenerator[bytes]:
        incoming = self._request.incoming
        content = incoming.content
        try:
            if self._request.headers.get("expect", "").lower() == "100-continue":
                await incoming.writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")
                incoming.writer.output_size = 0  # Or aiohttp takes the response for begun.
            is_chunked = self._payload in _CHUNKED
            async for data in self._unchunk(content) if is_chunked else content.iter_any():
                yield data
        except (OSError, HttpProcessingError, http.RequestPayloadError):
            raise S3Error("IncompleteBody", "the request broke off") from None

    async def _unchunk(self, content: StreamReader) -> AsyncIterator[bytes]:
        is_signed, size = "HMAC" in self._payload, None
        while size != 0:
            if not (head := _CHUNK_HEAD.fullmatch(await _line(content))):
                raise S3Error("IncompleteBody", "the body is not in aws-chunked encoding")
            size = left = int(head[1], 16)
            digest = hashlib.sha256()
            while left and (data := await content.read(min(left, limits.MIB))):
                left -= len(data)
                if is_signed:
                    digest.update(data)
                yield data
            if left or (size and await _line(content)):
                raise S3Error("IncompleteBody", "a chunk does not have the size that it states")
            if is_signed:
                self._signature.check_chunk(head[2] or "", digest.hexdigest())
        lines = [await _line(content) for _ in range(_TRAILER_LINES)]
        trailer = {n.lower(): v.strip() for n, _, v in (x.partition(":") for x in lines) if n}
        offered = trailer.pop("x-amz-trailer-signature", "")
        if is_signed and self._payload.endswith("TRAILER"):
            text = "".join(f"{name}:{value}\n" for name, value in trailer.items())
            self._signature.check_chunk(offered, hashlib.sha256(text.encode()).hexdigest(), True)
        if trailer.keys() != {self._stated.get("x-amz-trailer", "").lower()} - {""}:
            raise S3Error("MalformedTrailerError", "the trailer is not what x-amz-trailer names")
        self._stated |= trailer

    def _check(self) -> None:
        super()._check()
        if self._is_hashed and self._hashes["SHA256"].digest().hex() != self._payload.lower():
            raise S3Error("XAmzContentSHA256Mismatch", "the body is not the one that was signed")
        if self._md5 and self._hashes["MD5"].digest() != self._md5:
            raise S3Error("BadDigest", "the body does not have the Content-MD5 that was stated")
        if self.algorithm and (name := checksums.header_of(self.algorithm)) in self._stated:
            computed = checksums.in_base64(self._hashes[self.algorithm])
            if computed != self._stated[name]:
                raise S3Error("BadDigest", f"the body's {self.algorithm} is {computed}")


async def _line(content: StreamReader) -> str:
    return (await content.readline()).decode(errors="replace").strip()


def _stated_md5(request: Request) -> bytes | None:
    if (stated := request.headers.get("content-md5")) is None:
        return None
    with suppress(ValueError):
        if len(digest := base64.b64decode(stated, validate=True)) == 16:
            return digest
    raise S3Error("InvalidDigest", "Content-MD5 must be 16 bytes in base64")
