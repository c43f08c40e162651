"""The checksums that S3 clients may send with a body, and how those of parts are joined."""

import base64
import hashlib
from collections.abc import Callable, Mapping
from functools import partial
from typing import Protocol

import xxhash
from awscrt import checksums as crt

from asyncmr.wire.objects import Checksum, ChecksumType, Content, S3Error


class Hash(Protocol):
    def update(self, data: bytes, /) -> None: ...

    def digest(self) -> bytes: ...


class _Crc:
    def __init__(self, algorithm: str) -> None:
        self._extend, self._join, self._size = _CRCS[algorithm]
        self._value = 0

    def update(self, data: bytes) -> None:
        self._value = self._extend(data, self._value)

    def append(self, digest: bytes, size: int) -> None:
        """Go on as if `size` bytes with this CRC had been read."""
        self._value = self._join(self._value, int.from_bytes(digest), size)

    def digest(self) -> bytes:
        return self._value.to_bytes(self._size)


_CRCS = {
    "CRC32": (crt.crc32, crt.combine_crc32, 4),
    "CRC32C": (crt.crc32c, crt.combine_crc32c, 4),
    "CRC64NVME": (crt.crc64nvme, crt.combine_crc64nvme, 8),
}
HASHES: dict[str, Callable[[], Hash]] = {
    **{name: partial(_Crc, name) for name in _CRCS},
    "MD5": partial(hashlib.md5, usedforsecurity=False),
    "SHA1": hashlib.sha1,
    "SHA256": hashlib.sha256,
    "SHA512": hashlib.sha512,
    "XXHASH64": xxhash.xxh64,
    "XXHASH3": xxhash.xxh3_64,
    "XXHASH128": xxhash.xxh3_128,
}


def header_of(algorithm: str) -> str:
    return f"x-amz-checksum-{algorithm.lower()}"


HEADERS = {header_of(algorithm): algorithm for algorithm in HASHES}


def in_base64(running: Hash) -> str:
    return base64.b64encode(running.digest()).decode()


def algorithm_named(name: str | None) -> str | None:
    if name and name.upper() not in HASHES:
        raise S3Error("InvalidRequest", f"a checksum's algorithm is one of {', '.join(HASHES)}")
    return name.upper() if name else None


def stated_algorithm(headers: Mapping[str, str]) -> str | None:
    """Return the algorithm of the checksum that the headers hold, or promise in a trailer."""
    names = {*headers, headers.get("x-amz-trailer", "").lower()}
    stated = [algorithm for name, algorithm in HEADERS.items() if name in names]
    if len(stated) > 1:
        raise S3Error("InvalidRequest", "give at most one x-amz-checksum- header")
    return stated[0] if stated else None


def type_for(algorithm: str | None, wanted: str | None) -> ChecksumType:
    """Return how a multipart upload's checksum is made. Only CRCs can cover the full object."""
    possible: list[ChecksumType] = []
    if algorithm and algorithm != "CRC64NVME":
        possible.append("COMPOSITE")
    if algorithm in _CRCS:
        possible.append("FULL_OBJECT")
    chosen = [kind for kind in possible if wanted in (None, kind)]
    if wanted and not chosen:
        raise S3Error("InvalidRequest", f"the checksum type {wanted} does not go with {algorithm}")
    return chosen[0] if chosen else "FULL_OBJECT"


def joined(algorithm: str, kind: ChecksumType, parts: list[Content]) -> Checksum:
    whole = HASHES[algorithm]()
    for part in parts:
        if not part.checksum or part.checksum.algorithm != algorithm:
            raise S3Error("InvalidRequest", f"not every part has a {algorithm} checksum")
        digest = base64.b64decode(part.checksum.value)
        if isinstance(whole, _Crc) and kind == "FULL_OBJECT":
            whole.append(digest, part.size)
        else:
            whole.update(digest)
    return Checksum(algorithm, in_base64(whole) + f"-{len(parts)}" * (kind == "COMPOSITE"), kind)
