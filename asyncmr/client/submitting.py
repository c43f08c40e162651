"""Turning what a caller passed into a request, and staging the local files that it names."""

import ast
import io
import os
import sys
import uuid
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

from asyncmr import bundle, paths
from asyncmr.api import JobRequest
from asyncmr.builtin_jobs import BUILTIN_JOBS
from asyncmr.client import shipping
from asyncmr.errors import InvalidRequest, NotFound
from asyncmr.job import is_job, name_of
from asyncmr.job_files import load_locally
from asyncmr.options import check_names, checked
from asyncmr.pipeline import declared, parts_of


class Submission:
    """`what` is a job, or the fields of a request that say what to run."""

    def __init__(
        self, what: Any, inputs: Any, output: Any, options: dict[str, Any], staging: str = ""
    ) -> None:
        check_names(options)
        options = {name: value for name, value in options.items() if value is not None}
        if not isinstance(options.get("params", {}), dict):
            raise InvalidRequest("`params` must be a dict of names and values")
        job = None if isinstance(what, dict) else checked_job(what)
        self._staging = staging or f"{paths.STAGING}/{uuid.uuid4().hex}"
        self._uploads: dict[str, Path | bytes] = {}

        files = [self._stage(*found) for found in side_files(job, options.pop("files", None))]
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
        self._uploads[path] = source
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


def side_files(job: Any, given: Any) -> list[tuple[Path | str, str]]:
    """Each one's local path, or else its path as the cluster knows it, and its name in a task.

    Those that a class names are looked for beside its file, then in the current directory.
    """
    if given is not None:
        return list(dict.fromkeys(_find(wanted, Path()) for wanted in paths.listed(given)))
    home = None
    if isinstance(job, str):
        path, name = bundle.split_reference(job)
        has_some = job not in BUILTIN_JOBS and _mentions_files(Path(path).resolve())
        home, job = Path(path).parent, load_locally(Path(path), name) if has_some else None
    found = [
        _find(wanted, home or _folder_of(part))
        for part in parts_of(job)
        for wanted in paths.listed(declared(part, "files") or [])
    ]
    return list(dict.fromkeys(found))


def _folder_of(job: Any) -> Path:
    return Path(getattr(sys.modules.get(job.__module__), "__file__", None) or "job.py").parent


def _find(wanted: Any, home: Path) -> tuple[Path | str, str]:
    reference = os.fspath(wanted)
    is_literal = any((folder / reference).is_file() for folder in (home, Path()))
    path, name = bundle.side_file_name(reference, is_literal)
    if isinstance(wanted, bundle.InCluster) or "://" in path:
        return path, name
    for folder in home, Path():
        if (folder / path).is_file():
            return folder / path, name
    raise NotFound(f"the side file {path} does not exist, or is a directory")


def _mentions_files(path: Path) -> bool:
    """Only then is the file run here: its imports may exist only on the workers."""
    for name, source in shipping.modules_of(path).items():
        with suppress(SyntaxError, ValueError):
            for node in ast.walk(ast.parse(source)):
                is_keyword = isinstance(node, ast.keyword) and node.arg == "files"
                if "files" in _class_attributes(node) or (is_keyword and name == path.name):
                    return True
    return False


def _class_attributes(node: ast.AST) -> list[str | None]:
    body = node.body if isinstance(node, ast.ClassDef) else []
    targets = [t for s in body for t in getattr(s, "targets", [getattr(s, "target", None)])]
    return [getattr(target, "id", None) for target in targets]
