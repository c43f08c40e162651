"""The jobs that can be run by name."""

import re
from posixpath import splitext
from typing import Any

from asyncmr import aggregate, kernel
from asyncmr.base import compression
from asyncmr.base.errors import BadInput, InvalidRequest
from asyncmr.jobs.job import Job, Pairs
from asyncmr.jobs.streaming import StreamingJob

_FORMATS_BY_SUFFIX = {
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), "jsonl"),
    **dict.fromkeys((".txt", ".md", ".rst"), "wholefile"),
    ".csv": "csv",
    ".tsv": "tsv",
    ".parquet": "parquet",
    ".log": "text",
}


class WordCount(Job):
    """Counts how often each word occurs."""

    name = "wordcount"
    reduce = aggregate.sum

    def map(self, offset: int, line: str) -> Pairs:
        # As a loop that yields (word, 1), but the kernel counts these without making the pairs.
        return kernel.Words(line) if type(line) is str else ((word, 1) for word in line.split())


class Grep(Job):
    """Keeps the lines that match a regular expression, in input order."""

    name = "grep"
    params = {"pattern": None}

    def __init__(self) -> None:
        pattern = self.params["pattern"]
        if not isinstance(pattern, str):
            raise InvalidRequest("grep needs a pattern: -p pattern=REGEX")
        try:
            self._search = re.compile(pattern).search
        except re.error as error:
            raise InvalidRequest(f"bad pattern {pattern!r}: {error}") from None

    def map(self, offset: int, line: str) -> Pairs | None:
        return [(None, line)] if self._search(line) else None


class Sort(StreamingJob):
    """Sorts lines in byte order, across all part files."""

    name = "sort"
    key_fields = 0
    ordered = True


class Index(Job):
    """Makes a document of each row, of each whole file, or of each line of text."""

    name = "index"
    params = {"id": "id", "field": None}

    @staticmethod
    def format_of(inputs: list[str]) -> str:
        """Choose the input's format by the names of its files."""
        names = (
            path.lower().removesuffix(
                compression.SUFFIXES.get(compression.codec_of(path) or "", "")
            )
            for path in inputs
        )
        found = {_FORMATS_BY_SUFFIX.get(splitext(name)[1]) for name in names} or {"jsonl"}
        if len(found) > 1 or not (chosen := found.pop()):
            raise InvalidRequest(
                "the names of the input's files do not tell one format; give input_format as "
                "jsonl, csv, parquet, wholefile or text"
            )
        return chosen

    def map(self, key: Any, value: Any) -> Pairs:
        if isinstance(value, str):
            place = key if isinstance(key, str) else f"{self.context.input_path}:{key}"
            yield place, {self.params["field"]: value} if self.params["field"] else value
            return
        wanted = self.params["id"]
        if not isinstance(value, dict):
            raise BadInput(f"a document is an object with named fields, not {value!r:.80}")
        name = (
            wanted
            if wanted in value
            else next((n for n in value if n.lower() == wanted.lower()), None)
        )
        if name is None or value[name] in (None, ""):
            raise BadInput(
                f"a row of {self.context.input_path} has no {wanted!r}; "
                f"name its id with -p id=NAME: {value!r:.200}"
            )
        yield value.pop(name) if wanted == "id" else value[name], value


BUILTIN_JOBS: dict[str, type] = {"wordcount": WordCount, "grep": Grep, "sort": Sort, "index": Index}
