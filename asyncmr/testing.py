"""Running a job inside a unit test.

def test_words_are_counted():
    result = asyncmr.testing.run(WordCount, ["to be", "or not to be"])
    assert dict(result) == {"be": 2, "not": 1, "or": 1, "to": 2}
"""

import copy
import json
import shutil
import sys
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Mapping
from itertools import accumulate, starmap
from pathlib import Path
from typing import Any, Unpack

from asyncmr.base import paths, serialization
from asyncmr.base.errors import InvalidRequest
from asyncmr.client.result import PAIRS_OPTIONS, Result
from asyncmr.engines import in_process
from asyncmr.engines.memory_inputs import Input
from asyncmr.formats.rows import as_row
from asyncmr.jobs.batch_job import is_batch_job
from asyncmr.jobs.job import Job
from asyncmr.wire.option_types import JobOptions
from asyncmr.wire.options import check_names
from asyncmr.worker.runner.steps.base import Step

__all__ = ["run"]

_REFUSED = {
    "the values go to map as they are": (
        "input_format encoding delimiter record_delimiter skip_rows max_bad_files"
    ),
    "the pairs are returned, not written": (
        "output output_format compression escape_formulas overwrite replication cell "
        "output_mode partitions part_suffix"
    ),
    "each task runs once, in this process": (
        "max_attempts task_timeout task_memory task_cpus speculative queue task_gpus requirements"
    ),
}


def run(job: Any, values: Any, **options: Unpack[JobOptions]) -> Result:
    """Run a job in this process, through the task code of a real cluster, and return its pairs.

    `job` is whatever `asyncmr.run` takes. `map` gets a copy of each of `values` as its value. If
    all are strings, its key is the byte offset that the line would have in a text file; otherwise
    it is the value's index. For named inputs, give a dict of names and their values.

    For a batch job, `values` is a table, a data frame, or a list of dicts or of lines.

    The first task that fails raises `JobFailed`, whose cause is the job's own exception.
    """
    _check_options(options)
    is_named = isinstance(values, Mapping)
    named = values.items() if isinstance(values, Mapping) else [("", values)]
    if is_named and not (values and all(isinstance(name, str) and name for name in values)):
        raise InvalidRequest("a dict as `values` maps the names of inputs to their values")
    names = [name for name, _ in named]
    taken = [(name, _checked_values(name, its_values)) for name, its_values in named]

    def prepare(steps: list[Step]) -> list[Input]:
        convert = _table_input if is_batch_job(steps[0].job) else _input_of
        return list(starmap(convert, taken))

    for name, its_values in taken if isinstance(job, type) and issubclass(job, Job) else ():
        _refuse_table(name, its_values)
    with (
        serialization.classes_by_reference() as classes,
        in_process.run(job, dict(options | PAIRS_OPTIONS), names, prepare) as finished,
    ):
        result = Result(finished.status, job)
        result._classes = classes
        _collect(finished.output, result)
    for warning in result.status.warnings:
        print(f"warning: {warning}", file=sys.stderr)
    return result


def _check_options(options: Mapping[str, Any]) -> None:
    paths.refuse_resource(options.get("output"), "testing.run")
    for reason, names in _REFUSED.items():
        for name in names.split():
            is_what_happens = (name, options.get(name)) in [("max_attempts", 1), (name, None)]
            if not is_what_happens:
                raise InvalidRequest(f"testing.run does not take {name}, since {reason}")
    check_names(options)


def _label(name: str) -> str:
    return f"values[{name!r}]" if name else "values"


def _checked_values(name: str, given: Any) -> Any:
    paths.refuse_resource(given, "testing.run")
    if hasattr(given, "columns"):
        return given
    if isinstance(given, str | bytes | bytearray | Mapping) or not isinstance(given, Iterable):
        hint = "; a dict as `values` holds named inputs, so put a record in a list" if name else ""
        raise InvalidRequest(
            f"{_label(name)} must be an iterable of what map gets, such as a list of lines, "
            f"not {given!r:.80}{hint}"
        )
    return list(given)


def _refuse_table(name: str, values: Any) -> None:
    if not isinstance(values, list):  # Iterating a table gives its columns, or only their names.
        raise InvalidRequest(
            f"{_label(name)} is a table; give its rows, as in frame.to_dict('records')"
        )


def _table_input(name: str, values: Any) -> Input:
    from asyncmr.columnar import schemas, yielded
    from asyncmr.formats import arrow_columns

    if isinstance(values, list):
        rows = [{"line": v} if isinstance(v, str) else as_row(None, v) for v in values]
        values = arrow_columns.table_of(rows, None)
    table = schemas.concatenated(list(yielded.tables_in(values)))
    return Input(name, f"<{_label(name)}>", len(table), table=table if table.num_columns else None)


def _input_of(name: str, values: Any) -> Input:
    _refuse_table(name, values)
    is_text = all(isinstance(value, str) for value in values)
    sizes = (len(value.encode(errors="replace")) + 1 if is_text else 1 for value in values)
    keys = list(accumulate(sizes, initial=0))

    def read(start: int, end: int) -> Iterator[tuple[int, Any]]:
        # A map may change its value, and an ordered job maps some values twice.
        for index in range(bisect_left(keys, start), bisect_left(keys, end)):
            yield keys[index], copy.deepcopy(values[index])

    return Input(name, f"<{_label(name)}>", keys[-1], read)


def _collect(output: Path, result: Result) -> None:
    with result._make_spool().open("wb") as spool:
        for path in sorted(output.rglob("part-*")):
            with path.open("rb") as part:
                shutil.copyfileobj(part, spool)
    if (rejects := output / paths.REJECTS).exists():
        result.rejects = list(map(json.loads, rejects.read_bytes().splitlines()))
