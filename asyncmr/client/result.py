"""What a finished job gives back."""

import os
import tempfile
import weakref
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from asyncmr.base import paths
from asyncmr.base.errors import InvalidRequest
from asyncmr.formats import Msgpack, Source
from asyncmr.jobs.job_files import importable
from asyncmr.wire.api import Counters, JobStatus
from asyncmr.wire.option_types import JobOptions

# A job that is given no output runs with these, so that a `Result` can read its pairs.
PAIRS_OPTIONS: JobOptions = {
    "output_format": "msgpack",
    "compression": "none",
    "escape_formulas": False,
}


class Result:
    """A job's counters and, if it was given no output, its pairs. They can be iterated again."""

    def __init__(self, status: JobStatus, job: Any = None) -> None:
        self.status = status
        # Values may be instances of classes that a job's file defines.
        is_file = isinstance(job, str | os.PathLike) and ".py" in os.fspath(job)
        self._code_folder = Path(job).resolve().parent if is_file else None
        self.logs = ""  # What an embedded run's tasks printed; a cluster keeps its own.
        self.rejects: list[dict[str, Any]] = []  # Without an output directory to hold `_rejects`.
        self._spool: Path | None = None
        self._classes: object = None  # Keeps alive the classes that the spool refers to.

    @property
    def counters(self) -> Counters:
        return self.status.counters

    def _make_spool(self) -> Path:
        """The pairs wait in a temporary file, since they may not fit in memory."""
        descriptor, name = tempfile.mkstemp(prefix="asyncmr-result-")
        os.close(descriptor)
        self._spool = Path(name)
        weakref.finalize(self, self._spool.unlink, missing_ok=True)
        return self._spool

    def __iter__(self) -> Iterator[tuple[Any, Any]]:
        if self._spool is None:
            output = paths.display(self.status.output)
            raise InvalidRequest(f"the job wrote to {output}; leave out `output` to get its pairs")
        with self._spool.open("rb") as file, importable(self._code_folder):
            yield from Msgpack().read(Source(f"the result of job {self.status.id}", file))

    def __repr__(self) -> str:
        return f"<Result of job {self.status.id}>"
