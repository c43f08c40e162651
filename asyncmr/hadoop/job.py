"""A Streaming job that follows Hadoop's rules."""

import os
import re
from collections.abc import Iterator
from functools import partial
from posixpath import basename

from asyncmr import kernel
from asyncmr.base import paths
from asyncmr.base.errors import InvalidRequest
from asyncmr.formats import Source
from asyncmr.hadoop import aggregators
from asyncmr.hadoop.inputs import Input
from asyncmr.hadoop.key_fields import KeyFields
from asyncmr.hadoop.properties import Properties
from asyncmr.jobs.job import Context
from asyncmr.jobs.streaming import Command, Cut, Dialect, Filter, OpenSource, StreamingJob
from asyncmr.wire.tasks import File, Slice

_JAVA_CLASS = re.compile(r"([a-z_]\w*\.)+[A-Z][\w$]*")
_ARGUMENT = re.compile(r"""'([^']*)'?|"([^"]*)"?|([^ '"]+)""")
_SHELL_WORD = re.compile(r"[^\s|;&<>()'\"]+")
_VARIABLE = re.compile(r"\$([A-Za-z_]\w*)|\$\{(\w+)\}")
_COUNTERS = (
    *("Map input", "Map output", "Combine input", "Combine output"),
    *("Reduce input", "Reduce output"),
)


class HadoopJob(StreamingJob):
    """A Hadoop Streaming job. It holds only data, since it is stored as a pickle while it runs."""

    properties: dict[str, str]
    variables: dict[str, str]  # From -cmdenv.
    phase_variables: dict[str, dict[str, str]]  # Values may refer to the worker's variables.
    shipped: dict[str, str]  # Each side file as it was given, and its name in a task.
    archives: dict[str, str]
    is_lazy: bool
    local_directory: str | None = None  # Where an embedded run was started.

    def _dialect(self) -> Dialect:
        return HadoopDialect(self, Properties(self.properties))


def split_command(text: str) -> list[str]:
    """Splits a command as Hadoop does, without a shell: at every quote, and at unquoted spaces."""
    if len(text) > 1 and text[0] == text[-1] == '"':
        text = text[1:-1]
    return [word for found in _ARGUMENT.findall(text) if (word := "".join(found))]


class HadoopDialect(Dialect):
    """Hadoop's rules for splitting input, parsing lines, sorting and partitioning."""

    counter_aliases = {
        f"{name} records".lower().replace(" ", "_"): ("Map-Reduce Framework", f"{name} records")
        for name in _COUNTERS
    }
    divides_itself = True
    reduces_nothing = False

    def __init__(self, job: HadoopJob, properties: Properties) -> None:
        self._job, self._properties = job, properties
        self._reducers = properties.number("mapreduce.job.reduces", 1)
        self._may_fail = not properties.flag("stream.non.zero.exit.is.failure", True)
        self._separator = properties.data("mapreduce.output.textoutputformat.separator") or b"\t"
        self.archives, self.writes_empty_parts = job.archives, not job.is_lazy
        for side in "map.input", "map.output", "reduce.input", "reduce.output":
            if (kind := properties.text(f"stream.{side}", "text")).lower() != "text":
                raise InvalidRequest(f"-io {kind} (stream.{side}) is not supported; use text")

        self.links = {}
        self.mapper = self._filter(job.mapper, "IdentityMapper")
        self._input = Input(properties, has_mapper=bool(self.mapper))
        mapped, self.combined = self._cut("map"), self._cut("reduce")
        self.mapped = mapped if self.mapper else self._input.identity_cut
        self.combiner_joiner = self.reducer_joiner = properties.data(
            "stream.reduce.input.field.separator"
        )
        self.combiner = self.reducer = None
        if self._reducers:
            self._choose_reducer(job)
        self._choose_order(properties)

    def _cut(self, side: str) -> Cut:
        separator = self._properties.data(f"stream.{side}.output.field.separator")
        if not separator:
            raise InvalidRequest(f"stream.{side}.output.field.separator cannot be empty")
        return Cut(
            separator, self._properties.number(f"stream.num.{side}.output.key.fields", 1, 1), False
        )

    def _filter(self, text: str | None, identity: str) -> Filter:
        if text is None or text == f"org.apache.hadoop.mapred.lib.{identity}":
            return None
        if _JAVA_CLASS.fullmatch(text) and text not in self._job.shipped.values():
            raise InvalidRequest(f"the Java class {text} is not provided; give a command")
        if not (words := split_command(text)):
            raise InvalidRequest("a command cannot be empty")
        if basename(words[0]) == self._job.shipped.get(words[0]):
            words[0] = basename(words[0])
        return Command(list(map(self._reachable, words)), text, self._may_fail)

    def _reachable(self, word: str) -> str:
        """Makes the local files that a command's argument names reachable from the task.

        Hadoop runs a local job in the current directory, but a task here has its own. So each file
        gets a link there, or its path is made absolute in the argument that is returned.
        """
        if not (home := self._job.local_directory):
            return word
        for path in dict.fromkeys([word, *_SHELL_WORD.findall(word)]):  # Several after `sh -c`.
            first, found = os.path.normpath(path).partition("/")[0], os.path.join(home, path)
            if first and first not in self._job.shipped.values() and os.path.isfile(found):
                if first == "..":
                    word = word.replace(path, found)
                else:
                    self.links[first] = os.path.join(home, first)
        return word

    def _choose_reducer(self, job: HadoopJob) -> None:
        if (job.reducer or "").lower() == "aggregate":
            self.combiner = partial(aggregators.combine, self.mapped.separator)
            self.reducer = partial(aggregators.reduce, self._separator)
            self.combiner_joiner = self.reducer_joiner = aggregators.JOINER
            self.combined = self.mapped
            return
        self.combiner = self._filter(job.combiner, "IdentityReducer")
        self.reducer = self._filter(job.reducer, "IdentityReducer")
        if not self.reducer:
            self.reducer_joiner = self._separator

    def _choose_order(self, properties: Properties) -> None:
        separator = properties.data("mapreduce.map.output.key.field.separator")
        options = properties.text("mapreduce.partition.keypartitioner.options")
        if properties.text("num.key.fields.for.partition"):
            count = properties.number("num.key.fields.for.partition", 0)
            options = f"-k1,{count}" if count else ""
        if not self.mapper and self._input.has_offset_keys:
            if self.reducer or self.combiner or (self._reducers and self._input.delimiter):
                raise InvalidRequest(
                    "without a mapper command the keys are byte offsets, which Hadoop cannot "
                    "pass to a reducer; give -mapper cat"
                )
            self.sort_key = lambda offset: int(offset).to_bytes(8)
            self.partition = lambda offset, count: (int(offset) & 0x7FFFFFFF) % count

        by_fields = "KeyFieldBasedPartitioner"
        if (
            properties.java_class("mapred.partitioner.class", by_fields, "HashPartitioner")
            == by_fields
        ):
            self.partition = KeyFields(options, separator).partition
        options, by_fields = (
            properties.text("mapreduce.partition.keycomparator.options"),
            "KeyFieldBasedComparator",
        )
        if properties.java_class("mapreduce.job.output.key.comparator.class", by_fields):
            self.sort_key = KeyFields(options, separator).sort_key

    def divide(self, inputs: list[tuple[str, list[File]]], open_source: OpenSource) -> list[Slice]:
        return self._input.divide(inputs, open_source)

    def read(self, source: Source) -> Iterator[tuple[int, bytes]]:
        return self._input.read(source)

    def as_written(self, chunk: bytes, phase: str) -> bytes:
        if phase == "reduce" and not isinstance(self.reducer, Command):
            return chunk
        separator, fields, _ = self.combined if phase == "reduce" else self.mapped
        return kernel.rejoin_lines(chunk, separator, fields, self._separator)

    def environment(self, context: Context, piece: Slice | None) -> dict[str, str]:
        date, time, nonce = context.job_id.split("-")
        job = f"{date}{time}_{int(nonce, 16)}"
        task = f"{job}_{context.phase[0]}_{context.task:06d}"
        attempt = int(context.attempt_id.rpartition(".")[2], 16) % 2**31
        about: dict[str, object] = {
            "mapreduce.job.id": f"job_{job}",
            "mapreduce.job.reduces": self._reducers,
            "mapreduce.task.id": f"task_{task}",
            "mapreduce.task.attempt.id": f"attempt_{task}_{attempt}",
            "mapreduce.task.ismap": str(context.phase == "map").lower(),
            "mapreduce.task.partition": context.task,
        }
        if piece:
            start, length = self._input.as_reported(piece)
            uri = piece.path if paths.is_external(piece.path) else f"hdfs://asyncmr{piece.path}"
            about["mapreduce.map.input.file"] = uri
            about |= {"mapreduce.map.input.start": start, "mapreduce.map.input.length": length}
        own = {
            name: _VARIABLE.sub(lambda found: os.environ.get(found[1] or found[2], ""), value)
            for name, value in self._job.phase_variables[context.phase].items()
        }
        return own | self._properties.exported(about) | self._job.variables
