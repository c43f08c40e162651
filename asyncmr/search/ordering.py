"""The order of a search's hits, which is the same in every shard, and cursors into it."""

import base64
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import msgspec

from asyncmr import kernel
from asyncmr.base.errors import InvalidRequest
from asyncmr.search.api import FIRST_CURSOR, Search
from asyncmr.search.fields import Field, Fields

_KEY = re.compile(r"(-?)(.+?)(?:[\s:]+(asc|desc))?", re.IGNORECASE | re.DOTALL)
_INVERTED = bytes(range(255, -1, -1))


class Key(NamedTuple):
    field: Field | None  # None is the score.
    is_descending: bool


def _key(fields: Fields, written: str) -> Key:
    minus, name, way = found.groups() if (found := _KEY.fullmatch(written.strip())) else ("",) * 3
    is_descending = bool(minus) or (way or "").lower() == "desc"
    if name == "_score" or (name == "score" and name not in fields.by_name):
        if way and not is_descending:
            raise InvalidRequest("the score sorts only from the highest down")
        return Key(None, True)
    if (field := fields.get(name)).type == "text":
        raise InvalidRequest(f"the text field {name} cannot be sorted by; a keyword field can")
    return Key(field, is_descending)


class Order:
    """Without a sort or a cursor, equal scores come in any order, which is quicker."""

    def __init__(self, fields: Fields, search: Search) -> None:
        self.keys = [_key(fields, written) for written in search.sort] or [Key(None, True)]
        if len({key.field for key in self.keys}) < len(self.keys):
            raise InvalidRequest("the sort has a field twice")
        self.is_total = bool(search.sort) or search.cursor is not None
        named = [key.field for key in self.keys]
        if fields.id in named:
            del self.keys[named.index(fields.id) + 1 :]
        elif self.is_total:
            self.keys.append(Key(fields.id, False))
        self._names = [[field and field.name, is_descending] for field, is_descending in self.keys]
        self.after = (
            None if search.cursor in (None, FIRST_CURSOR) else self._place(search.cursor or "")
        )

    def rank(self, values: Sequence[Any]) -> list[tuple[bool, bytes]]:
        """Return what sorts as the hit should. One without a value comes last."""
        encoded = (kernel.encode_key((value,)) for value in values)
        return [
            (value is None, own.translate(_INVERTED) if key.is_descending else own)
            for key, value, own in zip(self.keys, values, encoded, strict=True)
        ]

    def cursor(self, values: list[Any]) -> str:
        return (
            base64.urlsafe_b64encode(msgspec.msgpack.encode([self._names, values]))
            .decode()
            .rstrip("=")
        )

    def _place(self, cursor: str) -> list[Any]:
        try:
            packed = base64.urlsafe_b64decode(cursor + "==")
            names, values = msgspec.msgpack.decode(packed, type=tuple[Any, list[Any]])
            pairs = zip(self.keys, values, strict=True)
            if names == self._names and all(_suits(key.field, value) for key, value in pairs):
                return list(values)
        except (ValueError, msgspec.DecodeError):
            pass
        raise InvalidRequest('a cursor is "*", or the `next` of a search that had the same sort')


def _suits(field: Field | None, value: Any) -> bool:
    kind = {"keyword": str, "float": float}.get(field.type, int) if field else float
    return type(value) is kind or bool(field and value is None)
