"""Looks up formats by name, and applies the job options that adjust them."""

import copy
from typing import Any

from asyncmr import formats
from asyncmr.base.errors import InvalidRequest
from asyncmr.formats import Format
from asyncmr.formats.csv_files import SparkCsv

BY_NAME: dict[str, type[Format]] = {
    "text": formats.Text,
    "csv": formats.Csv,
    "tsv": formats.Tsv,
    "spark-csv": SparkCsv,
    "jsonl": formats.JsonLines,
    "msgpack": formats.Msgpack,
    "parquet": formats.Parquet,
    "wholefile": formats.WholeFile,
    "binary": formats.Binary,
}


def format_of(chosen: Any) -> Format:
    """Makes a format from a name, a class or an instance. The caller gets its own copy."""
    if isinstance(chosen, str | None):
        if (name := (chosen or "text").lower()) not in BY_NAME:
            raise InvalidRequest(f"unknown format {chosen!r}; choose from {', '.join(BY_NAME)}")
        chosen = BY_NAME[name]
    chosen = chosen() if isinstance(chosen, type) else copy.copy(chosen)
    if not isinstance(chosen, Format):
        raise InvalidRequest(f"{chosen!r:.80} is neither a format's name nor a Format")
    return chosen


def adjust(chosen: list[Format], option: str, value: Any) -> None:
    """Sets a job option on the formats that accept it. Raises if it is set and none does."""
    taker = formats.Text if option == "record_delimiter" else formats.Csv
    takers = [format_ for format_ in chosen if isinstance(format_, taker)]
    if value and not takers:
        names = ", ".join(name for name, kind in BY_NAME.items() if issubclass(kind, taker))
        raise InvalidRequest(f"the option {option} needs one of these formats: {names}")
    for format_ in takers if value is not None else []:
        setattr(format_, option.removeprefix("record_"), value)
