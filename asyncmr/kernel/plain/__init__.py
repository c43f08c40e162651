"""The kernel in plain Python: its specification, and the fallback without a compiler."""

from asyncmr.base.serialization import pack_value, unpack_value

from .applied import Applied, Chained
from .buffer import KeyTable, SortBuffer
from .columns import fold_slots, hash_values, number_values, whole_csv_rows
from .keys import decode_key, encode_key
from .merge import Groups, Merger
from .text import Lines, Words, count_lines, format_text, rejoin_lines

__all__ = [
    "Applied",
    "Chained",
    "Groups",
    "KeyTable",
    "Lines",
    "Merger",
    "SortBuffer",
    "Words",
    "count_lines",
    "decode_key",
    "encode_key",
    "fold_slots",
    "format_text",
    "hash_values",
    "number_values",
    "pack_value",
    "rejoin_lines",
    "unpack_value",
    "whole_csv_rows",
]
