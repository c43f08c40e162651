"""Encodes keys as bytes that sort and compare as the keys do.

A key is a tag byte, which orders the kinds, and a body:

    None         10
    -inf         16
    integer      20+n, then n big-endian bytes; if negative 20-n, then their complement.
                 Past 8 bytes: 29 (17 if negative), a 4-byte n, then the bytes.
    float        its floor as an integer; if it has a fraction, FF and its 8 ordered bytes
    Decimal      as the greatest float or integer that is not above it; if it is more than that,
                 FE, the digits after the point of its distance from its floor, and 00
    inf, NaN     2A, 2B; a NaT counts as NaN
    str, bytes   30, 31, then the bytes (UTF-8). In a tuple, 00 becomes 00 FF and 00 ends it.
    date         40, then its ordinal as an integer
    datetime     41 if naive, 42 if aware, then microseconds as an integer; if it has nanoseconds
                 beyond those, FE and their number in 2 bytes
    UUID         48, then its 16 bytes
    tuple        50, its items, 00

So ("a", 300) is 50 30 61 00 22 01 2C 00. Equal keys such as 1, 1.0 and True share their bytes;
where decoding would not give the key back, a record also carries the original as a value. So what
follows FE is never decoded. A numpy scalar stands for the Python value that equals it.
"""

import math
import struct
from datetime import UTC, date, datetime, timedelta
from decimal import MAX_PREC, Context, Decimal
from typing import Any
from uuid import UUID

from asyncmr.base import python_values
from asyncmr.base.serialization import pack_value

END, NONE, MINUS_INFINITY, ZERO, INFINITY, NAN = 0x00, 0x10, 0x16, 0x20, 0x2A, 0x2B
STR, BYTES, DATE, NAIVE, AWARE, TUPLE, MORE = 0x30, 0x31, 0x40, 0x41, 0x42, 0x50, 0xFF
IDENTIFIER, FINER = 0x48, 0xFE
BIG = 9
MAX_DEPTH = 100
MAX_EXPONENT = 10_000  # Of a Decimal.

_MICROSECOND = timedelta(microseconds=1)
_SIGN_BIT, _ALL_BITS = 1 << 63, (1 << 64) - 1
_CONSTANTS = {NONE: None, MINUS_INFINITY: -math.inf, INFINITY: math.inf, NAN: math.nan}


def encode_key(key: Any) -> bytes:
    return key_parts(key, secondary=False)[0]


def key_parts(key: Any, secondary: bool) -> tuple[bytes, int, bytes]:
    """Returns a key's sort bytes, the length of the prefix that is its group, and its original.

    The original is the key packed as a value. It is empty if the sort bytes decode to the same key.
    """
    out = bytearray()
    exact = _append(out, key, 0)
    group_size = len(out)
    if secondary:
        if not isinstance(key, tuple) or len(key) != 2:
            raise TypeError(f"with secondary_sort a key is a pair (group, order), not {key!r:.80}")
        group = bytearray([TUPLE])
        _append(group, key[0], 1)
        group_size = len(group)
    return bytes(out), group_size, b"" if exact else pack_value(_original(key))


def _original(key: Any) -> Any:
    if type(key) is tuple:
        return tuple(map(_original, key))
    return key if isinstance(key, str | bytes | float) else python_values.scalar(key)


def _append(out: bytearray, key: Any, depth: int) -> bool:
    """Appends the encoding of `key`. Returns whether decoding it gives exactly the same key."""
    if key is None:
        out.append(NONE)
        return True
    if isinstance(key, str):
        _append_string(out, STR, key.encode("utf-8", "surrogatepass"), depth)
        return type(key) is str
    if isinstance(key, bytes):
        _append_string(out, BYTES, key, depth)
        return type(key) is bytes
    if isinstance(key, int):
        _append_integer(out, int(key))
        return type(key) is int
    if isinstance(key, float):
        _append_float(out, key)
        return type(key) is float and not key.is_integer()
    if isinstance(key, datetime):
        _append_moment(out, key)
        return type(key) is datetime and key.tzinfo is None and not key.fold
    if isinstance(key, date):
        out.append(DATE)
        _append_integer(out, key.toordinal())
        return type(key) is date
    if isinstance(key, tuple):
        if depth >= MAX_DEPTH:
            raise ValueError(f"a key may nest tuples at most {MAX_DEPTH} deep")
        out.append(TUPLE)
        exact = [_append(out, item, depth + 1) for item in key]
        out.append(END)
        return type(key) is tuple and all(exact)
    if isinstance(key, Decimal):
        _append_decimal(out, key)
        return False
    if isinstance(key, UUID):
        out += bytes([IDENTIFIER]) + key.bytes
        return type(key) is UUID
    if (own := python_values.scalar(key)) is not key:
        return _append(out, own, depth)
    if python_values.numpy_kind(key) == "M":
        _append_moment(out, key)
        return False
    kind = type(key)
    raise TypeError(
        f"a key cannot be of type {kind.__module__}.{kind.__qualname__}".replace("builtins.", "")
        + ": use None, bool, int, float, Decimal, str, bytes, date, datetime, UUID, or a tuple "
        "of these"
    )


def _append_moment(out: bytearray, key: Any) -> None:
    if key != key:
        out.append(NAN)
        return
    moment, nanoseconds = python_values.with_nanoseconds(key)
    aware = moment.utcoffset() is not None
    out.append(AWARE if aware else NAIVE)
    origin = datetime.min.replace(tzinfo=UTC if aware else None)
    _append_integer(out, datetime.__sub__(moment, origin) // _MICROSECOND)
    if nanoseconds:
        out += bytes([FINER]) + nanoseconds.to_bytes(2)


def _append_decimal(out: bytearray, number: Decimal) -> None:
    if not number.is_finite():
        _append_float(out, math.nan if number.is_nan() else float(number))
        return
    if abs(number.adjusted()) > MAX_EXPONENT:
        raise ValueError(f"a Decimal in a key may have an exponent of at most {MAX_EXPONENT:,}")
    floor, below = math.floor(number), float(number)
    if Decimal.from_float(below) > number:
        below = math.nextafter(below, -math.inf)
    if below > floor:
        _append_float(out, below)
    else:
        _append_integer(out, floor)
    if number != Decimal.from_float(max(below, floor)):
        fraction = Context(prec=MAX_PREC).subtract(number, floor)
        out += bytes([FINER]) + f"{fraction:f}"[2:].rstrip("0").encode() + bytes([END])


def _append_string(out: bytearray, tag: int, text: bytes, depth: int) -> None:
    out.append(tag)
    out += text.replace(b"\0", b"\0\xff") + b"\0" if depth else text


def _append_integer(out: bytearray, number: int) -> None:
    size = (number.bit_length() + 7) // 8
    body = (size.to_bytes(4) if size >= BIG else b"") + abs(number).to_bytes(size)
    out.append(ZERO - min(size, BIG) if number < 0 else ZERO + min(size, BIG))
    out += _complement(body) if number < 0 else body


def _append_float(out: bytearray, number: float) -> None:
    if not math.isfinite(number):
        out.append(NAN if math.isnan(number) else INFINITY if number > 0 else MINUS_INFINITY)
        return
    _append_integer(out, math.floor(number))
    if not number.is_integer():
        bits = int.from_bytes(struct.pack(">d", number))
        out.append(MORE)
        out += (bits ^ (_ALL_BITS if number < 0 else _SIGN_BIT)).to_bytes(8)


def _complement(body: bytes) -> bytes:
    return bytes(byte ^ 0xFF for byte in body)


def decode_key(data: bytes) -> Any:
    reader = _Reader(data)
    try:
        key = reader.key(0)
    except (OverflowError, TypeError) as error:
        raise ValueError("damaged key") from error
    if reader.position != len(data):
        raise ValueError("damaged key")
    return key


class _Reader:
    def __init__(self, data: bytes) -> None:
        self.data = data
        self.position = 0

    def take(self, size: int) -> bytes:
        self.position += size
        if self.position > len(self.data):
            raise ValueError("damaged key")
        return self.data[self.position - size : self.position]

    def skip(self, byte: int) -> bool:
        found = self.data.startswith(bytes([byte]), self.position)
        self.position += found
        return found

    def key(self, depth: int) -> Any:
        tag = self.take(1)[0]
        if tag in _CONSTANTS:
            return _CONSTANTS[tag]
        if abs(tag - ZERO) <= BIG:
            return self.number(tag - ZERO)
        if tag in (STR, BYTES):
            text = self.escaped() if depth else self.take(len(self.data) - self.position)
            return text.decode("utf-8", "surrogatepass") if tag == STR else text
        if tag == IDENTIFIER:
            return UUID(bytes=self.take(16))
        if depth >= MAX_DEPTH + (tag != TUPLE):
            raise ValueError("damaged key")
        if tag == DATE:
            return date.fromordinal(self.key(depth + 1))
        if tag in (NAIVE, AWARE):
            origin = datetime.min.replace(tzinfo=UTC if tag == AWARE else None)
            return origin + self.key(depth + 1) * _MICROSECOND
        if tag == TUPLE:
            items = []
            while not self.skip(END):
                items.append(self.key(depth + 1))
            return tuple(items)
        raise ValueError("damaged key")

    def number(self, signed_size: int) -> int | float:
        def unsigned(size: int) -> int:
            body = self.take(size)
            return int.from_bytes(_complement(body) if signed_size < 0 else body)

        magnitude = unsigned(unsigned(4) if abs(signed_size) == BIG else abs(signed_size))
        if not self.skip(MORE):
            return -magnitude if signed_size < 0 else magnitude
        bits = int.from_bytes(self.take(8))
        bits ^= _SIGN_BIT if bits & _SIGN_BIT else _ALL_BITS
        return float(struct.unpack(">d", bits.to_bytes(8))[0])

    def escaped(self) -> bytes:
        pieces = []
        while True:
            pieces.append(self.take(self.data.index(END, self.position) - self.position))
            self.position += 1
            if not self.skip(MORE):
                return b"\0".join(pieces)
