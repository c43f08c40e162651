"""Formats by name."""

from asyncmr.errors import InvalidRequest
from asyncmr.formats import Format, Msgpack, Text

BY_NAME: dict[str, type[Format]] = {"text": Text, "msgpack": Msgpack}


def format_class(name: str) -> type[Format]:
    if name.lower() not in BY_NAME:
        raise InvalidRequest(f"unknown format {name!r}; choose from {', '.join(BY_NAME)}")
    return BY_NAME[name.lower()]
