"""Reads Thrift calls from a stream, and encodes their answers.

The first bytes of each call show its protocol, binary or compact, and whether it is framed.
thriftpy2's readers trust lengths and skip unknown fields, so only its writers are used.
A struct is read as a dict by field number, and a map as a tuple of pairs.
"""

import asyncio
import struct
from dataclasses import dataclass
from typing import Any

from thriftpy2.protocol import TBinaryProtocol, TCompactProtocol
from thriftpy2.thrift import TMessageType, TType
from thriftpy2.transport import TMemoryBuffer

from asyncmr.base import limits
from asyncmr.base.errors import InvalidRequest, TooLarge

CALL_BYTES = 64 * limits.MIB
_CALL_VALUES = 5_000_000  # A value may take one byte here, and a hundred in memory.
_DEPTH = 16
_BINARY, _COMPACT = 0x80, 0x82
_WIDTHS = {TType.BYTE: 1, TType.I16: 2, TType.I32: 4, TType.I64: 8}
_COMPACT_TYPES = {
    1: TType.BOOL,
    2: TType.BOOL,
    3: TType.BYTE,
    4: TType.I16,
    5: TType.I32,
    6: TType.I64,
    7: TType.DOUBLE,
    8: TType.STRING,
    9: TType.LIST,
    10: TType.SET,
    11: TType.MAP,
    12: TType.STRUCT,
}


@dataclass
class Header:
    name: str
    number: int
    is_compact: bool
    is_framed: bool

    def answer(self, result: Any, is_exception: bool = False) -> bytes:
        buffer = TMemoryBuffer()
        protocol = (TCompactProtocol if self.is_compact else TBinaryProtocol)(buffer)
        kind = TMessageType.EXCEPTION if is_exception else TMessageType.REPLY
        protocol.write_message_begin(self.name, kind, self.number)
        protocol.write_struct(result)
        protocol.write_message_end()
        data: bytes = buffer.getvalue()
        return len(data).to_bytes(4) + data if self.is_framed else data


class Reader:
    """Reads one call in the binary protocol."""

    def __init__(self, stream: asyncio.StreamReader, frame: int | None) -> None:
        self._stream = stream
        self._frame = frame
        self._size = 1  # The byte that names the protocol has been read.
        self._values = 0

    async def _take(self, count: int) -> bytes:
        self._size += count
        if self._frame is not None and self._size > self._frame:
            raise InvalidRequest("the call is longer than its frame")
        if self._size > CALL_BYTES:
            raise TooLarge(f"the call is past the limit of {CALL_BYTES:,} bytes")
        return await self._stream.readexactly(count)

    async def _integer(self, code: int) -> int:
        return int.from_bytes(await self._take(_WIDTHS[code]), signed=True)

    async def _length(self) -> int:
        return int.from_bytes(await self._take(4))

    async def _boolean(self) -> bool:
        return await self._take(1) != b"\0"

    async def _list_start(self) -> tuple[int, int]:
        return (await self._take(1))[0], await self._length()

    async def _map_start(self) -> tuple[int, int, int]:
        key, value = await self._take(2)
        return key, value, await self._length()

    async def _struct(self, depth: int) -> dict[int, Any]:
        fields = {}
        while code := (await self._take(1))[0]:
            number = int.from_bytes(await self._take(2))
            fields[number] = await self._value(code, depth)
        return fields

    async def _value(self, code: int, depth: int) -> Any:
        self._count()
        if code == TType.STRING:
            return await self._take(await self._length())
        if code == TType.BOOL:
            return await self._boolean()
        if code in _WIDTHS:
            return await self._integer(code)
        if code == TType.DOUBLE:  # No call takes one, so only its type matters.
            return struct.unpack("d", await self._take(8))[0]
        if (depth := depth + 1) > _DEPTH:
            raise InvalidRequest("the call is nested too deeply")
        if code == TType.STRUCT:
            return await self._struct(depth)
        if code in (TType.LIST, TType.SET):
            item, count = await self._list_start()
            return [await self._value(item, depth) for _ in range(count)]
        if code == TType.MAP:
            key, item, count = await self._map_start()
            pairs = [
                (await self._value(key, depth), await self._value(item, depth))
                for _ in range(count)
            ]
            return tuple(pairs)
        raise InvalidRequest("the call has a value of no Thrift type")

    def _count(self) -> None:
        self._values += 1
        if self._values > _CALL_VALUES:
            raise TooLarge(f"the call is past the limit of {_CALL_VALUES:,} values")

    async def _name(self) -> str:
        if (length := await self._length()) > 200:
            raise InvalidRequest("this is not a Thrift call")
        return (await self._take(length)).decode(errors="replace")

    async def header(self) -> Header:
        if await self._take(3) != bytes([1, 0, TMessageType.CALL]):
            raise InvalidRequest("this is not a Thrift call")
        name = await self._name()
        return Header(name, await self._integer(TType.I32), False, self._frame is not None)

    async def arguments(self) -> dict[int, Any]:
        fields = await self._struct(0)
        if self._frame not in (None, self._size):
            raise InvalidRequest("the call is shorter than its frame")
        return fields


class _CompactReader(Reader):
    async def _length(self) -> int:
        number = 0
        for shift in range(0, 70, 7):
            [byte] = await self._take(1)
            number |= (byte & 0x7F) << shift
            if byte < 0x80 and number < 1 << 64:
                return number
        raise InvalidRequest("a number in the call is too long")

    async def _integer(self, code: int) -> int:
        if code == TType.BYTE:
            return await super()._integer(code)
        zigzag = await self._length()
        return (zigzag >> 1) ^ -(zigzag & 1)

    async def _boolean(self) -> bool:
        return await self._take(1) == b"\1"

    async def _halves(self) -> tuple[int, int]:
        return divmod((await self._take(1))[0], 16)

    async def _list_start(self) -> tuple[int, int]:
        count, item = await self._halves()
        return _COMPACT_TYPES.get(item, 0), await self._length() if count == 15 else count

    async def _map_start(self) -> tuple[int, int, int]:
        count = await self._length()
        key, value = await self._halves() if count else (0, 0)
        return _COMPACT_TYPES.get(key, 0), _COMPACT_TYPES.get(value, 0), count

    async def _struct(self, depth: int) -> dict[int, Any]:
        fields: dict[int, Any] = {}
        number = 0
        while True:
            step, code = await self._halves()
            if not code:
                return fields
            number = number + step if step else await self._integer(TType.I16)
            if code <= 2:  # A boolean field's type is its value.
                self._count()
                fields[number] = code == 1
            else:
                fields[number] = await self._value(_COMPACT_TYPES.get(code, 0), depth)

    async def header(self) -> Header:
        if (await self._take(1))[0] != TMessageType.CALL << 5 | 1:
            raise InvalidRequest("this is not a Thrift call")
        number = await self._length()
        return Header(await self._name(), number, True, self._frame is not None)


async def reader_for(first: bytes, stream: asyncio.StreamReader) -> Reader:
    """Start on the call whose first byte has been read."""
    frame = None
    if first[0] < _BINARY:
        frame = int.from_bytes(first + await stream.readexactly(3))
        first = await stream.readexactly(1)
    if first[0] not in (_BINARY, _COMPACT):
        raise InvalidRequest("this is not a Thrift call")
    return (Reader if first[0] == _BINARY else _CompactReader)(stream, frame)
