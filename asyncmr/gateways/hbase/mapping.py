"""Converts between HBase's bytes and a table's keys, cell names, values and times."""

from typing import Any

from asyncmr.base import stored_values
from asyncmr.base.errors import Conflict, InvalidRequest
from asyncmr.kernel.plain.keys import BYTES, STR
from asyncmr.tables import keys

LONGS = range(-(1 << 63), 1 << 63)
_LATEST = LONGS[-1]  # HBase's way to give no timestamp.
_TIMESTAMPS = range(_LATEST // 1000)
_HEX = "$hex:"


def _text_or_bytes(data: bytes) -> str | bytes:
    try:
        return data.decode()
    except UnicodeDecodeError:
        return data


def key_of(row: bytes) -> bytes:
    """Encode a row's key: as text if it is UTF-8, and otherwise as bytes."""
    return keys.encode(_text_or_bytes(row))


def bytes_key_of(row: bytes) -> bytes:
    return bytes([BYTES]) + row


def row_of(key: bytes) -> bytes:
    """The reverse of `key_of`. It fails for a key that no HBase call could name."""
    if key[0] in (STR, BYTES) and key_of(key[1:]) == key:
        return key[1:]
    raise foreign_key(keys.boundary(key))


def foreign_key(key: Any) -> Conflict:
    return Conflict(
        f"the table has the key {key!r:.80}, which HBase's clients cannot name: "
        "a key must be text, or bytes that are not UTF-8"
    )


def spans(low: bytes, high: bytes | None) -> list[tuple[bytes, bytes]]:
    """Return the ranges of text keys and of bytes keys for the rows from `low` up to `high`.

    An open end takes in the keys of other types, so that a scan fails instead of missing them.
    """
    text, raw = bytes([STR]), bytes([BYTES])
    return [
        (text + low if low else keys.FIRST, raw if high is None else text + high),
        (raw + low, keys.BEYOND if high is None else raw + high),
    ]


def after_prefix(prefix: bytes) -> bytes | None:
    stem = prefix.rstrip(b"\xff")
    return stem[:-1] + bytes([stem[-1] + 1]) if stem else None


def family_of(column: bytes) -> str:
    if isinstance(family := _text_or_bytes(column.partition(b":")[0]), bytes):
        raise InvalidRequest(f"a family's name must be UTF-8, not {family!r:.80}")
    return family


def name_of(column: bytes) -> str:
    """A cell's name is text, so a qualifier that is not is spelled in hexadecimal."""
    _, colon, qualifier = column.partition(b":")
    if isinstance(text := _text_or_bytes(qualifier), bytes) or text.startswith(_HEX):
        text = _HEX + qualifier.hex()
    return family_of(column) + colon.decode() + text


def column_of(name: str) -> bytes:
    family, _, qualifier = name.partition(":")
    if not qualifier.startswith(_HEX):
        return name.encode()
    try:
        column = f"{family}:".encode() + bytes.fromhex(qualifier.removeprefix(_HEX))
        if name_of(column) == name:
            return column
    except ValueError:
        pass
    raise Conflict(f"the cell {name!r:.80} has a name that HBase's clients cannot spell")


def shown(value: Any) -> bytes:
    if type(value) is bytes:
        return value
    if type(value) is int and value in LONGS:
        return value.to_bytes(8, signed=True)
    if type(value) is not str:
        return stored_values.to_json(value)
    try:
        return value.encode()
    except UnicodeEncodeError:
        raise Conflict(f"the text {value!r:.80} has a surrogate, so it has no UTF-8") from None


def time_of(timestamp: int | None) -> int | None:
    """Return a millisecond's last microsecond, so that a change covers all that came within it."""
    if timestamp is None or timestamp == _LATEST:
        return None
    if timestamp not in _TIMESTAMPS:
        raise InvalidRequest(
            f"a timestamp is in milliseconds, from 0 to {_TIMESTAMPS[-1]:,}, not {timestamp:,}"
        )
    return timestamp * 1000 + 999
