"""Reads inputs at `http://` and `https://` addresses. Each is one file, never a pattern.

Only GET is used, since a presigned address allows no other method.
"""

import io
import os
from typing import IO, Any, cast
from urllib.parse import unquote

import urllib3
from urllib3.exceptions import HTTPError

from asyncmr.base import errors
from asyncmr.wire.tasks import File

_PIECE_BYTES = 1 << 20
_SILENCE_S = 60
_RETRIES = 5  # With pauses that double, for 15 s in all.
_TRY_AGAIN = 408, 429, 500, 502, 503, 504


def describe(url: str) -> File:
    with _WebFile(url, 0) as file:
        file.request()
        if file.size is None:  # The server does not tell, so the bytes are counted.
            file.size = sum(map(len, iter(lambda: file.read(_PIECE_BYTES), b"")))
        return File(url, file.size, is_sequential=not file.has_ranges)


def open_input(url: str, size: int) -> IO[bytes]:
    return cast(IO[bytes], _WebFile(url, size))


class _WebFile(io.RawIOBase):
    """A seekable file over HTTP. Consecutive reads share a response; a seek starts another."""

    def __init__(self, url: str, expected_size: int) -> None:
        self.size = expected_size or None
        self.has_ranges = False
        self._url = url
        self._name = url.partition("?")[0]  # For messages: a query may hold a signature.
        self._position = self._response_at = 0
        self._response_last = 0  # A server may send less of a range than it was asked for.
        self._response: Any = None
        self._version: str | None = None
        headers = {"Accept-Encoding": "identity"}
        if login := urllib3.util.parse_url(url).auth:
            headers |= urllib3.make_headers(basic_auth=unquote(login))
        retries = urllib3.Retry(
            _RETRIES, backoff_factor=0.5, status_forcelist=_TRY_AGAIN, raise_on_status=False
        )
        self._pool = urllib3.PoolManager(headers=headers, retries=retries, timeout=_SILENCE_S)

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        if whence == os.SEEK_END and self.size is None:
            self.size = describe(self._url).size
        self._position = offset + (0, self._position, self.size or 0)[whence]
        return self._position

    def request(self) -> None:
        self._hang_up()
        headers = {**self._pool.headers, "Range": f"bytes={self._position}-"}
        try:
            self._response = response = self._pool.request(
                "GET", self._url, headers=headers, preload_content=False, decode_content=False
            )
        except HTTPError as error:
            reason = getattr(error, "reason", error)
            raise errors.Unavailable(f"cannot reach {self._name}: {reason}") from None
        if response.status == 416 and not self._position:  # The file is empty.
            self.size = 0
            return
        if response.status not in (200, 206):
            kinds = dict.fromkeys(_TRY_AGAIN, errors.Unavailable) | {404: errors.NotFound}
            kind = kinds.get(response.status, errors.BadInput)
            raise kind(f"{self._name} answers {response.status} {response.reason}")
        self.has_ranges = response.status == 206
        self._response_at = self._position if self.has_ranges else 0
        stated = response.headers.get("Content-Range" if self.has_ranges else "Content-Length", "")
        last, _, total = stated.rpartition("-")[2].rpartition("/")
        size = int(total) if total.isdigit() else self.size
        self._response_last = int(last) if last.isdigit() else 0
        version = response.headers.get("ETag")
        if self.size not in (None, size) or self._version not in (None, version):
            raise errors.BadInput(f"{self._name} has changed since the job began")
        self.size, self._version = size, version

    def readinto(self, buffer: Any) -> int:
        if self.size is not None and self._position >= self.size:
            return 0
        gap = self._position - self._response_at
        is_in_reach = 0 <= gap <= _PIECE_BYTES and self._position <= self._response_last
        if self._response is None or (not is_in_reach if self.has_ranges else gap < 0):
            self.request()
        while (gap := self._position - self._response_at) and self._take(min(gap, _PIECE_BYTES)):
            pass
        data = self._take(len(buffer))
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)

    def _take(self, size: int) -> bytes:
        try:
            data: bytes = self._response.read(size)
        except HTTPError as error:
            raise errors.Unavailable(f"the answer from {self._name} broke off: {error}") from None
        self._response_at += len(data)
        if not data and self._response_at < (self.size or 0):
            raise errors.Unavailable(f"{self._name} ended after {self._response_at:,} bytes")
        return data

    def _hang_up(self) -> None:
        if self._response is not None:
            self._response.close()

    def close(self) -> None:
        self._hang_up()
        super().close()
