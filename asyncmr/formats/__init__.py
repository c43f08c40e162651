"""How files become records, and records become files."""

from asyncmr.formats.base import Format, Source
from asyncmr.formats.json_lines import JsonLines
from asyncmr.formats.packed import Msgpack
from asyncmr.formats.parquet import Parquet
from asyncmr.formats.tables import Csv, Tsv
from asyncmr.formats.text import Text
from asyncmr.formats.whole import Binary, WholeFile

__all__ = [
    "Binary",
    "Csv",
    "Format",
    "JsonLines",
    "Msgpack",
    "Parquet",
    "Source",
    "Text",
    "Tsv",
    "WholeFile",
]
