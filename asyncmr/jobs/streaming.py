"""Jobs whose mapper and reducer are programs that read and write lines."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

from asyncmr import kernel
from asyncmr.formats import Source, lines
from asyncmr.jobs.job import KEYWORDS, Context, Runnable
from asyncmr.wire.options import KEYWORD_OPTIONS, check_names
from asyncmr.wire.tasks import File, Slice


class Command(NamedTuple):
    """A program to run as a mapper, combiner or reducer."""

    arguments: list[str]
    text: str  # As the user wrote it.
    may_fail: bool = False  # Whether a non-zero exit status is ignored.


class Cut(NamedTuple):
    """How a line is split into key and value. These are the arguments of `split_line`."""

    separator: bytes
    fields: int
    keeps_separator: bool


# A mapper, combiner or reducer: a program, a function over chunks of lines, or None for no change.
Filter = Command | Callable[[Iterable[bytes]], Iterator[bytes]] | None
OpenSource = Callable[[Slice], AbstractContextManager[Source]]


class StreamingJob(Runnable):
    """A job whose mapper, combiner and reducer are shell commands that filter stdin to stdout.

    Lines are bytes, and are never decoded. They are sorted and grouped by their first `key_fields`
    tab-separated fields, or by the whole line if that is 0. Other keywords, like the attributes of
    a subclass, are job options.
    """

    mapper: str | None = None
    combiner: str | None = None
    reducer: str | None = None
    key_fields = 1

    def __init__(
        self,
        mapper: str | None = None,
        reducer: str | None = None,
        *,
        combiner: str | None = None,
        key_fields: int | None = None,
        **options: Any,
    ) -> None:
        check_names(options)
        own = {"mapper": mapper, "combiner": combiner, "reducer": reducer, "key_fields": key_fields}
        given = {name: value for name, value in (own | options).items() if value is not None}
        if keywords := {name: given.pop(name) for name in KEYWORD_OPTIONS if name in given}:
            given[KEYWORDS] = keywords
        vars(self).update(given)

    def _dialect(self) -> "Dialect":
        return Dialect(self)


class Dialect:
    """The rules by which a streaming job turns files into lines, and lines into records.

    This class has asyncmr's own rules, which leave lines unchanged. `HadoopDialect` has Hadoop's.
    """

    archives: dict[str, str] = {}  # Side files to unpack, and the directory for each.
    links: dict[str, str] = {}  # Links to make in a task's directory: name to local path.
    counter_aliases: dict[str, tuple[str, str]] = {}
    divides_itself = False  # Whether `divide` chooses the splits, in place of the scheduler.
    reduces_nothing = True  # Whether a reducer runs when it has no input.
    writes_empty_parts = True
    sort_key: Callable[[bytes], bytes] | None = None
    partition: Callable[[bytes, int], int] | None = None

    def __init__(self, job: StreamingJob) -> None:
        self.mapper, self.combiner, self.reducer = map(
            self._shell, (job.mapper, job.combiner, job.reducer)
        )
        self.mapped = self.combined = Cut(b"\t", job.key_fields, True)
        self.combiner_joiner = self.reducer_joiner = b""  # Put between key and value.

    def _shell(self, text: str | None) -> Filter:
        return Command(["/bin/sh", "-c", text], text) if text else None

    def divide(self, inputs: list[tuple[str, list[File]]], open_source: OpenSource) -> list[Slice]:
        """Returns the input of each map task. It is called only if `divides_itself` is set."""
        raise NotImplementedError

    def read(self, source: Source) -> Iterator[tuple[int, bytes]]:
        """Yields the mapper's input in chunks, as (number of records, lines)."""
        for offset, chunk in lines.line_chunks(source):
            if offset == 0:
                lines.check_is_text(source, chunk)
            chunk = lines.ended_by_lf(chunk)
            yield kernel.count_lines(chunk), chunk

    def environment(self, context: Context, piece: Slice | None) -> dict[str, str]:
        """Returns extra environment variables for a task's commands."""
        return {}

    def as_written(self, chunk: bytes, phase: str) -> bytes:
        """Converts the last command's output to the lines that go into a part file."""
        return chunk
