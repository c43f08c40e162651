"""Remembers a shard's recent writes, so that a retry is answered and not repeated."""

import time
from collections import OrderedDict

from msgspec import Struct
from msgspec.msgpack import Decoder, encode

from asyncmr.base import limits


class Receipt(Struct, array_like=True):
    request: bytes
    fingerprint: bytes
    offset: int  # Of its first record, if records are numbered.


_PACKED = Decoder(list[Receipt])


class Receipts:
    def __init__(self) -> None:
        self._by_request: OrderedDict[bytes, tuple[Receipt, float]] = OrderedDict()

    def add(self, receipt: Receipt) -> None:
        if receipt.request:
            self._by_request[receipt.request] = receipt, time.monotonic()

    def get(self, request: bytes) -> Receipt | None:
        found = self._by_request.get(request)
        return found[0] if found else None

    def forget(self, requests: list[bytes]) -> None:
        for request in requests:
            self._by_request.pop(request, None)

    def expire(self) -> None:
        before, known = time.monotonic() - limits.RETRY_WINDOW_S, self._by_request
        while known and next(iter(known.values()))[1] < before:
            known.popitem(last=False)

    def packed_from(self, offset: int) -> bytes:
        """Those of the appends at this offset and later, which the next owner will need."""
        found = []
        for receipt, _ in reversed(self._by_request.values()):
            if receipt.offset < offset:
                break
            found.append(receipt)
        return encode(found[::-1]) if found else b""

    def add_packed(self, packed: bytes) -> None:
        for receipt in _PACKED.decode(packed):
            self.add(receipt)
