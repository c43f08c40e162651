"""The jobs that can be run by name."""

import re

from asyncmr import aggregate
from asyncmr.base.errors import InvalidRequest
from asyncmr.jobs.job import Job, Pairs
from asyncmr.jobs.streaming import StreamingJob


class WordCount(Job):
    name = "wordcount"
    reduce = aggregate.sum

    def map(self, offset: int, line: str) -> Pairs:
        for word in line.split():
            yield word, 1


class Grep(Job):
    """The lines in which a regular expression matches, in input order."""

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
    """Lines in byte order, across the part files."""

    name = "sort"
    key_fields = 0
    ordered = True


BUILTIN_JOBS: dict[str, type] = {"wordcount": WordCount, "grep": Grep, "sort": Sort}
