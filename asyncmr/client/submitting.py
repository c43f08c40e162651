"""Turning what a caller passed into a request, and staging the local files that it names."""

import io
import os
import sys
import uuid
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from posixpath import dirname
from typing import IO, Any

from asyncmr.base import limits, paths
from asyncmr.base.errors import InvalidRequest, NotFound, TooLarge
from asyncmr.client import requirement_files, shipping
from asyncmr.client.declared_files import declared_files
from asyncmr.jobs import bundle, source_options
from asyncmr.jobs.builtin_jobs import BUILTIN_JOBS
from asyncmr.jobs.job import is_job, name_of
from asyncmr.jobs.job_files import files_declared_by
from asyncmr.jobs.pipeline import parts_of
from asyncmr.wire.api import JobRequest
from asyncmr.wire.options import check_names, checked

# A side file's local path, or else its path as the cluster knows it, and its name in a task.
SideFile = tuple[Path | str, str]


class Submission:
    """`what` is a job, or the fields of a request that say what to run."""

    @classmethod
    async def of(
        cls, what: Any, inputs: Any, output: Any, options: dict[str, Any], user: str | None = None
    ) -> "Submission":
        check_names(options)
        job = None if isinstance(what, dict) else checked_job(what)
        found = await side_files(job, options.get("files"))
        if (wanted := options.get("requirements")) is not None:
            options = options | {"requirements": requirement_files.expanded(wanted)}
        if isinstance(partition := options.get("partitions"), str):
            options = options | {"partitions": [partition]}
        return cls(job or what, inputs, output, options | {"files": None}, found, user)

    def __init__(
        self,
        what: Any,
        inputs: Any,
        output: Any,
        options: dict[str, Any],
        side_files: list[SideFile] | None,
        user: str | None = None,
    ) -> None:
        options = {name: value for name, value in options.items() if value is not None}
        if not isinstance(options.get("params", {}), dict):
            raise InvalidRequest("`params` must be a dict of names and values")
        job = None if isinstance(what, dict) else what
        owner = f"{user}." if user else ""  # A named token may stage only under its name.
        self._staging = f"{paths.STAGING}/{owner}{uuid.uuid4().hex}"
        self._uploads: dict[str, Path | bytes] = {}

        files = None if side_files is None else [self._stage(*found) for found in side_files]
        fields = {name: value for name, value in options.items() if _is_plain(name, value)}
        pickled = {name: value for name, value in options.items() if name not in fields}
        if job is None:
            fields |= what | pickled
        elif isinstance(job, str) and job in BUILTIN_JOBS and not pickled:
            fields["job"] = job
        else:
            name = (
                Path(bundle.split_reference(job)[0]).stem if isinstance(job, str) else name_of(job)
            )
            fields["job"] = self._stage(shipping.make_bundle(job, pickled), f"{name}.zip")
        fields |= {"files": files, "input": paths.mapped(_absolute, inputs)}
        self.request = checked(fields | {"output": output and _absolute(output)}, JobRequest)

    def _stage(self, source: Path | bytes | str, name: str) -> str:
        if isinstance(source, str):
            return f"{source}#{name}"
        path = f"{self._staging}/{len(self._uploads)}/{name}"
        found = {name: source} if isinstance(source, bytes) else dict(files_of(source, name))
        self._uploads |= {f"{dirname(path)}/{inner}": file for inner, file in found.items()}
        return path

    def uploads(self) -> Iterator[tuple[str, IO[bytes]]]:
        for path, source in self._uploads.items():
            with io.BytesIO(source) if isinstance(source, bytes) else source.open("rb") as file:
                yield path, file


def _absolute(given: Any) -> str:
    path: str = os.fspath(given)
    return paths.as_local(path) if paths.local_path(path) else path


def _is_plain(name: str, value: Any) -> bool:
    """Whether JSON carries an option unchanged."""
    if name != "params" and not name.endswith("_format"):
        return True
    items = value.values() if isinstance(value, dict) else [value]
    return all(type(item) in (str, bool) for item in items)


def checked_job(job: Any) -> Any:
    if is_job(job):
        return job
    if not isinstance(job, str | os.PathLike):
        raise InvalidRequest(f"{job!r:.80} is not a job: subclass asyncmr.Job")
    job = os.fspath(job)
    path = bundle.split_reference(job)[0]
    if job not in BUILTIN_JOBS and not path.endswith(".py"):
        builtins = ", ".join(BUILTIN_JOBS)
        raise InvalidRequest(f"the job {job} is neither a .py file nor a built-in ({builtins})")
    if job not in BUILTIN_JOBS and not os.path.isfile(path):
        raise NotFound(f"the job file {path} does not exist")
    return job


async def side_files(job: Any, given: Any) -> list[SideFile] | None:
    """None if the job's file cannot be loaded here to tell.

    Those that a class names are looked for beside its file, then in the current directory.
    """
    if given is not None:
        found = [_find(wanted, Path()) for wanted in paths.listed(given)]
    elif isinstance(job, str) and job not in BUILTIN_JOBS:
        file, name = bundle.split_reference(job)
        if (names := await declared_files(job)) is None:
            names = source_options.listed_in(Path(file), name, "files", may_be_attribute=True)
            if not names:
                return None
        found = [_find(wanted, Path(file).parent) for wanted in names]
    else:
        parts = parts_of(job)
        found = [_find(wanted, _folder_of(p)) for p in parts for wanted in files_declared_by(p)]
    return list(dict.fromkeys(found))


def _folder_of(job: Any) -> Path:
    return Path(getattr(sys.modules.get(job.__module__), "__file__", None) or "job.py").parent


def _find(wanted: Any, home: Path) -> SideFile:
    reference = os.fspath(wanted)
    is_literal = any((folder / reference).exists() for folder in (home, Path()))
    path, name = bundle.side_file_name(reference, is_literal)
    if isinstance(wanted, bundle.InCluster) or "://" in path:
        return path, name
    for folder in home, Path():
        if (local := folder / path).is_file() or local.is_dir():
            return local, local.resolve().name if name in (".", "..") else name
    if path.startswith("/"):
        return path, name  # The coordinator will tell whether the cluster has it.
    raise NotFound(f"the side file {path} does not exist")


def files_of(source: Path, name: str) -> Iterator[tuple[str, Path]]:
    """A side file, or each file of a directory, with its path in a task's directory."""
    if not source.is_dir():
        yield name, source
        return
    walked = os.walk(source, followlinks=True, onerror=_raise)
    found = (Path(folder, file) for folder, _, files in walked for file in files)
    if len(files := list(islice(found, limits.SIDE_FILES + 1))) > limits.SIDE_FILES:
        raise TooLarge(f"{source} has over {limits.SIDE_FILES:,} files; send it as an archive")
    if not files:
        raise NotFound(f"the side directory {source} has no files")
    yield from ((f"{name}/{file.relative_to(source)}", file) for file in files)


def _raise(error: OSError) -> None:
    raise error
