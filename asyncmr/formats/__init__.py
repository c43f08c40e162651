"""How files become records, and records become files."""

from asyncmr.formats.base import Format, Source
from asyncmr.formats.csv_files import Csv, Tsv
from asyncmr.formats.json_lines import JsonLines
from asyncmr.formats.msgpack_files import Msgpack
from asyncmr.formats.parquet import Parquet
from asyncmr.formats.text import Text
from asyncmr.formats.whole_files import Binary, WholeFile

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
