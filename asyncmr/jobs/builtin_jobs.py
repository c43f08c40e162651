"""The jobs that can be run by name."""

import re

from asyncmr import aggregate
from asyncmr.base.errors import InvalidRequest
from asyncmr.jobs.job import Job, Pairs
from asyncmr.jobs.streaming import StreamingJob


class WordCount(Job):
    """Counts how often each word occurs."""

    name = "wordcount"
    reduce = aggregate.sum

    def map(self, offset: int, line: str) -> Pairs:
        for word in line.split():
            yield word, 1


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


BUILTIN_JOBS: dict[str, type] = {"wordcount": WordCount, "grep": Grep, "sort": Sort}
