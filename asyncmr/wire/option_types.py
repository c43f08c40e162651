"""A job's options as keywords, for editors and type checkers. `options.py` checks their values."""

from collections.abc import Mapping, Sequence
from os import PathLike
from typing import Any, TypedDict

from asyncmr.wire.options import Compression, OutputMode

Paths = str | PathLike[str] | Sequence[str | PathLike[str]]


class ReadingOptions(TypedDict, total=False):
    input_format: Any  # A name or a `Format`, or a dict of those by the name of an input.
    encoding: str | None
    delimiter: str | None
    record_delimiter: str | None
    skip_rows: int | None


class ClassKeywords(TypedDict, total=False):
    cell: str | None
    follow: bool | None
    flush: bool | None
    reset: bool | None
    output_mode: OutputMode | None
    partitions: Sequence[str] | None
    part_suffix: str | None
    requirements: Paths | None
    task_gpus: float | None
    max_bad_files: int | None


class UnnamedJobOptions(ReadingOptions, ClassKeywords, total=False):
    reducers: int | None
    output_format: Any
    max_bad_records: int | None
    compression: Compression | None
    escape_formulas: bool | None
    memory: int | str | None
    split_size: int | str | None
    ordered: bool | None
    secondary_sort: bool | None
    params: Mapping[str, Any] | None
    files: Paths | None
    overwrite: bool | None
    replication: int | None
    max_attempts: int | None
    task_timeout: float | None
    task_memory: int | str | None
    task_cpus: int | None
    speculative: bool | None
    queue: str | None


class JobOptions(UnnamedJobOptions, total=False):
    name: str | None
