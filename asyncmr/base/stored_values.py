"""The values that cells hold, as msgpack and as JSON. Unlike a job's values, none is ever a pickle.

None, bool, 64-bit int, float, str, bytes, list and dict are plain msgpack. The other types are
extensions. Number 1 is a tuple, and holds its items as a list. The rest hold ASCII text: 2 is a
larger integer in hexadecimal, 3 a Decimal, 4 a date, 5 a datetime and 6 a UUID.

JSON spells what it lacks as an object with one member, such as {"$date": "2024-01-02"}.
"""

import base64
import json
import math
import re
from collections.abc import Callable, Mapping
from datetime import date, datetime
from decimal import Decimal
from functools import partial
from typing import Any
from uuid import UUID

import msgpack

from asyncmr.base import python_values
from asyncmr.base.errors import InvalidRequest, TooLarge

_TUPLE, _INTEGER, _DECIMAL, _DATE, _DATETIME, _UUID = range(1, 7)
_FROM_TEXT: dict[int, Callable[[str], Any]] = {
    _INTEGER: partial(int, base=16),
    _DECIMAL: Decimal,
    _DATE: date.fromisoformat,
    _DATETIME: datetime.fromisoformat,
    _UUID: UUID,
}
DEPTH = 100  # Unpacking much deeper tuples would overflow the C stack.
INTEGER_BITS = 14_000  # Python refuses to print an integer of more than 4,300 digits.
_TOO_DEEP = f"a value contains itself, or is nested more than {DEPTH} deep"
FLAT_TYPES = frozenset({type(None), bool, int, float, str, bytes, Decimal, date, datetime, UUID})


def _extension(code: int, text: str) -> Any:
    return msgpack.ExtType(code, text.encode())


def _stand_in(value: Any) -> Any:
    """Convert a value of a type that msgpack lacks."""
    if python_values.is_missing(value):
        return None
    if (own := python_values.scalar(value)) is not value:
        return _stand_in(own) if isinstance(own, date) else own
    if isinstance(value, tuple):
        return msgpack.ExtType(_TUPLE, _pack(list(value)))
    if isinstance(value, int):
        if value.bit_length() > INTEGER_BITS:
            raise TooLarge(f"an integer is past the limit of {INTEGER_BITS:,} bits")
        return int(value) if -(1 << 63) <= value < 1 << 64 else _extension(_INTEGER, f"{value:x}")
    if isinstance(value, datetime) or python_values.numpy_kind(value) == "M":
        if python_values.with_nanoseconds(value)[1]:
            raise InvalidRequest(f"{value} has nanoseconds; round it, or store it as an integer")
        return _extension(_DATETIME, value.isoformat())
    for kind, code in (date, _DATE), (Decimal, _DECIMAL), (UUID, _UUID):
        if isinstance(value, kind):
            return _extension(code, str(value))
    if isinstance(value, str):
        return str.__str__(value)
    base: Any
    for base in float, bytes, list:
        if isinstance(value, base):
            return base(value)
    if isinstance(value, Mapping):
        return dict(value)
    if (contents := python_values.contents_of(value)) is not None:
        return contents
    raise _unstorable(value)


def _unstorable(value: Any) -> InvalidRequest:
    return InvalidRequest(
        f"a value of type {type(value).__name__} cannot be stored: use None, bool, int, float, "
        "Decimal, str, bytes, date, datetime, UUID, or a tuple, list or dict of these"
    )


def _pack(value: Any) -> bytes:
    packed: bytes = msgpack.Packer(
        default=_stand_in, strict_types=True, unicode_errors="surrogatepass", buf_size=2048
    ).pack(value)
    return packed


def check_contents(value: Any, left: int = DEPTH) -> None:
    """Refuse what msgpack would pack, but `unpack` could not restore."""
    if type(value) in FLAT_TYPES:
        return
    if type(value) in (msgpack.ExtType, msgpack.Timestamp):
        raise _unstorable(value)
    is_container = type(value) is dict or isinstance(value, list | tuple | Mapping)
    if not is_container and (value := python_values.contents_of(value)) is None:
        return
    if not left:
        raise InvalidRequest(_TOO_DEEP)
    for items in (value,) if isinstance(value, list | tuple) else (value, value.values()):
        if not FLAT_TYPES.issuperset(map(type, items)):
            for item in items:
                check_contents(item, left - 1)


def pack(value: Any) -> bytes:
    try:
        packed = _pack(value)
        check_contents(value)
        return packed
    except InvalidRequest:
        raise
    except (RecursionError, ValueError) as error:
        raise InvalidRequest(_TOO_DEEP if "recursion" in str(error) else str(error)) from None


def _restore(code: int, data: bytes) -> Any:
    return tuple(unpack(data)) if code == _TUPLE else _FROM_TEXT[code](data.decode())


unpack: Callable[[Any], Any] = partial(
    msgpack.unpackb, ext_hook=_restore, strict_map_key=False, unicode_errors="surrogatepass"
)


def as_key(value: Any) -> Any:
    """JSON has no tuples, so an array that is given as a key stands for one."""
    try:
        return tuple(map(as_key, value)) if isinstance(value, list) else value
    except RecursionError:
        raise InvalidRequest(_TOO_DEEP) from None


def _datetime(text: str) -> datetime:
    if re.search(r"[.,][0-9]{6}0*[1-9]", text):
        raise ValueError("Python would drop the nanoseconds")
    return datetime.fromisoformat(text)


def _dict(pairs: Any) -> dict[Any, Any]:
    if not (isinstance(pairs, list) and all(isinstance(pair, list) for pair in pairs)):
        raise ValueError("it takes a list of pairs")
    return {as_key(key): value for key, value in pairs}


_SPELLINGS: dict[str, Callable[[Any], Any]] = {
    "$bytes": partial(base64.b64decode, validate=True),
    "$date": date.fromisoformat,
    "$datetime": _datetime,
    "$decimal": lambda text: Decimal(str.strip(text)),
    "$dict": _dict,
    "$float": {"nan": math.nan, "inf": math.inf, "-inf": -math.inf}.__getitem__,
    "$uuid": UUID,
}


def spelled(value: Any) -> Any:
    """Convert a value to the types that JSON has."""
    if isinstance(value, list | tuple):
        return list(map(spelled, value))
    if isinstance(value, dict):
        looks_spelled = len(value) == 1 and next(iter(value)) in _SPELLINGS
        if looks_spelled or not all(isinstance(key, str) for key in value):
            return {"$dict": list(map(spelled, value.items()))}
        return dict(zip(value, map(spelled, value.values()), strict=True))
    if isinstance(value, float) and not math.isfinite(value):
        return {"$float": str(value)}
    if isinstance(value, bytes):
        return {"$bytes": base64.b64encode(value).decode()}
    if isinstance(value, date):
        return {"$datetime" if isinstance(value, datetime) else "$date": value.isoformat()}
    if isinstance(value, Decimal | UUID):
        return {"$uuid" if isinstance(value, UUID) else "$decimal": str(value)}
    return value


def unspelled(value: Any) -> Any:
    """The reverse of `spelled`."""
    if isinstance(value, list):
        return list(map(unspelled, value))
    if not isinstance(value, dict):
        return value
    found = dict(zip(value, map(unspelled, value.values()), strict=True))
    if len(found) != 1 or (name := next(iter(found))) not in _SPELLINGS:
        return found
    try:
        return _SPELLINGS[name](found[name])
    except (ValueError, TypeError, KeyError, ArithmeticError, AttributeError):
        raise InvalidRequest(f"{json.dumps(value[name]):.80} is not a valid {name}") from None


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(f'{text:.40} is not a finite number; write {{"$float": "inf"}} or "nan"')
    return number


def from_json(text: str | bytes, what: str = "the body") -> Any:
    try:
        return unspelled(json.loads(text, parse_float=_finite, parse_constant=_finite))
    except InvalidRequest:
        raise
    except (ValueError, RecursionError) as error:
        raise InvalidRequest(f"{what} is not valid JSON: {error}") from None


def key_from_json(text: str) -> Any:
    return as_key(from_json(text, f"the key {text!r:.80}"))


def to_json(value: Any) -> bytes:
    # A lone surrogate comes out as JSON's own escape for it.
    return json.dumps(spelled(value), ensure_ascii=False).encode(errors="backslashreplace")
