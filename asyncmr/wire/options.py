"""A job's options. Each has one name: as a class attribute, SDK keyword, REST field and flag.

A released job may own any attribute, so later options are class keywords instead of attributes.
"""

import codecs
import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal, TypeVar

import msgspec
from msgspec import Meta, Struct

from asyncmr.base import limits
from asyncmr.base.errors import InvalidRequest
from asyncmr.base.units import format_size, parse_size

Size = Annotated[int, Meta(ge=0, le=1 << 62)] | str
Count = Annotated[int, Meta(ge=0, le=1 << 62)]
Name = Annotated[str, Meta(max_length=256)]
Delimiter = Annotated[str, Meta(min_length=1, max_length=256)]
Compression = Literal["none", "gzip", "bz2", "xz", "zstd", "deflate"]
OutputMode = Literal["new", "append", "partitions"]

DEFAULT_QUEUE = "default"
_REQUIREMENT = re.compile(r"[A-Za-z0-9](?:(?!\s-)[ -~])*")
_SIZE_RANGES = {
    "memory": (limits.MIN_SORT_BUFFER_BYTES, limits.SORT_BUFFER_BYTES),
    "split_size": (1, 1 << 50),
    "task_memory": (16 * limits.MIB, 1 << 50),
}


class Options(Struct, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    """The options that a user gave.

    For one that is None, the job's class attribute applies, or else the default in `Settings`.
    """

    name: Name | None = None
    reducers: Annotated[int, Meta(ge=0, le=limits.REDUCERS)] | None = None
    input_format: Name | dict[Name, Name] | None = None
    output_format: Name | None = None
    encoding: Name | None = None
    delimiter: Delimiter | None = None
    record_delimiter: Delimiter | None = None
    skip_rows: Count | None = None
    max_bad_records: Count | None = None
    compression: Compression | None = None
    escape_formulas: bool | None = None
    memory: Size | None = None
    split_size: Size | None = None
    ordered: bool | None = None
    secondary_sort: bool | None = None
    params: dict[str, Any] | None = None
    files: list[str] | None = None
    overwrite: bool | None = None
    replication: Annotated[int, Meta(ge=1, le=limits.REPLICATION)] | None = None
    max_attempts: Annotated[int, Meta(ge=1, le=100)] | None = None
    task_timeout: Annotated[float, Meta(ge=0, le=1e9)] | None = None
    task_memory: Size | None = None
    task_cpus: Annotated[int, Meta(ge=1, le=100_000)] | None = None
    speculative: bool | None = None
    queue: Name | None = None
    cell: Name | None = None
    follow: bool | None = None
    flush: bool | None = None
    reset: bool | None = None
    output_mode: OutputMode | None = None
    partitions: Annotated[list[str], Meta(max_length=limits.SUBDIRECTORIES)] | None = None
    part_suffix: Annotated[str, Meta(max_length=32, pattern=r"\A(\.[\w-]+)*\Z")] | None = None
    requirements: list[str] | None = None
    task_gpus: Annotated[float, Meta(ge=0, le=1000)] | None = None
    max_bad_files: Count | None = None

    def __post_init__(self) -> None:
        for name, (least, most) in _SIZE_RANGES.items():
            if (size := getattr(self, name)) is not None:
                setattr(self, name, size := parse_size(size))
                if not least <= size <= most:
                    raise InvalidRequest(
                        f"{name} must be from {format_size(least)} to {format_size(most)}"
                    )
        gpus = self.task_gpus or 0
        if 0 < gpus < 0.001 or (gpus > 1 and gpus % 1):
            raise InvalidRequest("task_gpus is a whole number, or a fraction from 0.001 to 1")
        for requirement in self.requirements or []:
            if not _REQUIREMENT.fullmatch(requirement):
                raise InvalidRequest(
                    f"a requirement is a package, such as numpy==2.1.0, not {requirement!r:.80}; "
                    "indexes and other options of pip are set on the workers"
                )
        if self.partitions:
            self.partitions = [folder.removesuffix("/") for folder in self.partitions]
        if self.encoding is not None:
            try:
                "".encode(self.encoding)
                self.encoding = codecs.lookup(self.encoding).name
            except (LookupError, ValueError):
                raise InvalidRequest(f"unknown encoding {self.encoding!r}") from None

    def given(self) -> dict[str, Any]:
        """Returns the options that are set, by name."""
        return {name: value for name in OPTION_NAMES if (value := getattr(self, name)) is not None}


OPTION_NAMES: tuple[str, ...] = Options.__struct_fields__
KEYWORD_OPTIONS = OPTION_NAMES[OPTION_NAMES.index("cell") :]  # So add new options at the end.
CONTINUOUS_OPTIONS = "follow", "flush", "reset"
READING_OPTIONS = (
    "input_format",
    "encoding",
    "delimiter",
    "record_delimiter",
    "skip_rows",
    "split_size",
)
WRITING_OPTIONS = (
    "output_format",
    "compression",
    "escape_formulas",
    "overwrite",
    "replication",
    "cell",
    "output_mode",
    "partitions",
    "part_suffix",
)


def check_names(options: Mapping[str, Any]) -> None:
    if unknown := options.keys() - set(OPTION_NAMES):
        known = ", ".join(OPTION_NAMES)
        raise InvalidRequest(f"unknown option {min(unknown)!r}; choose from {known}")


class Settings(Struct, kw_only=True, omit_defaults=True):
    """The options that apply to one step of a job, with defaults filled in."""

    name: str = ""
    reducers: int | None = None  # None: chosen from the input size and the slots.
    encoding: str = "utf-8"
    compression: Compression = "none"
    memory: int = 256 * limits.MIB
    split_size: int | None = None  # None: one block, or less if slots would be idle.
    ordered: bool = False
    secondary_sort: bool = False
    max_bad_records: int = 0
    files: list[str] = []
    overwrite: bool = False
    replication: int | None = None  # None: the cluster's default.
    max_attempts: int = 4
    task_timeout: float = 600
    task_memory: int | None = None
    task_cpus: int = 1
    speculative: bool = True
    queue: str = DEFAULT_QUEUE
    cell: str = "value"
    output_mode: OutputMode = "new"
    partitions: list[str] | None = None
    part_suffix: str | None = None
    requirements: list[str] = []
    task_gpus: float = 0
    max_bad_files: int = 0

    @classmethod
    def of(cls, options: Options) -> "Settings":
        given = options.given()
        return cls(**{name: given[name] for name in cls.__struct_fields__ if name in given})


Checked = TypeVar("Checked")


def checked(fields: dict[str, Any], kind: type[Checked]) -> Checked:
    """Builds a message from values that a user gave, or raises `InvalidRequest`."""
    try:
        return msgspec.convert(fields, kind)
    except msgspec.ValidationError as error:
        raise InvalidRequest(f"bad option: {error}".replace("`$.", "`")) from None
