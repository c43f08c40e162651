"""Formats by name, and the job options that adjust them."""

import copy
from typing import Any

from asyncmr import formats
from asyncmr.errors import InvalidRequest
from asyncmr.formats import Format

BY_NAME: dict[str, type[Format]] = {
    "text": formats.Text,
    "csv": formats.Csv,
    "tsv": formats.Tsv,
    "jsonl": formats.JsonLines,
    "msgpack": formats.Msgpack,
    "parquet": formats.Parquet,
    "wholefile": formats.WholeFile,
    "binary": formats.Binary,
}


def format_of(chosen: Any) -> Format:
    """A format that the caller may change, from a name, a class or an instance."""
    if isinstance(chosen, str | None):
        if (name := (chosen or "text").lower()) not in BY_NAME:
            raise InvalidRequest(f"unknown format {chosen!r}; choose from {', '.join(BY_NAME)}")
        chosen = BY_NAME[name]
    chosen = chosen() if isinstance(chosen, type) else copy.copy(chosen)
    if not isinstance(chosen, Format):
        raise InvalidRequest(f"{chosen!r:.80} is neither a format's name nor a Format")
    return chosen


def adjust(chosen: list[Format], option: str, value: Any) -> None:
    """Set an option on those of the formats that have it."""
    takers = [format_ for format_ in chosen if hasattr(format_, option)]
    if value and not takers:
        names = ", ".join(name for name, kind in BY_NAME.items() if hasattr(kind, option))
        raise InvalidRequest(f"the option {option} needs one of these formats: {names}")
    if value and len({isinstance(format_, formats.Text) for format_ in takers}) > 1:
        raise InvalidRequest(
            f"the option {option} would end the text's records and also part the table's cells; "
            f"give it to one format, as in Csv({option}=...)"
        )
    for format_ in takers if value is not None else []:
        setattr(format_, option, value)
