"""Turning what a caller passed into a request, and uploading what the request names."""

import ast
import io
import os
import sys
import uuid
from contextlib import suppress
from pathlib import Path
from typing import Any

from asyncmr import bundle, paths
from asyncmr.api import JobRequest
from asyncmr.builtin_jobs import BUILTIN_JOBS
from asyncmr.client import shipping, transfers
from asyncmr.client.connection import Connection
from asyncmr.errors import InvalidRequest, NotFound
from asyncmr.job import is_job
from asyncmr.job_files import load_locally
from asyncmr.options import OPTION_NAMES, checked


def _as_paths(inputs: Any) -> Any:
    if isinstance(inputs, str | os.PathLike):
        path = os.fspath(inputs)
        return paths.as_local(path) if paths.local_path(path) else path
    return [_as_paths(item) for item in inputs]


def _is_plain(name: str, value: Any) -> bool:
    """Whether JSON carries an option unchanged."""
    if name == "params":
        return isinstance(value, dict) and all(type(item) in (str, bool) for item in value.values())
    return not name.endswith("_format") or isinstance(value, str)


async def prepare(
    connection: Connection, job: Any, inputs: Any, output: Any, options: dict[str, Any]
) -> JobRequest:
    if unknown := options.keys() - set(OPTION_NAMES):
        raise InvalidRequest(
            f"unknown option {min(unknown)!r}; choose from {', '.join(OPTION_NAMES)}"
        )
    job = _checked_job(job)
    options = {name: value for name, value in options.items() if value is not None}
    if not isinstance(options.get("params", {}), dict):
        raise InvalidRequest("`params` must be a dict of names and values")
    side_files = _side_files(job, options.pop("files", None))
    fields = {name: value for name, value in options.items() if _is_plain(name, value)}
    pickled = {name: value for name, value in options.items() if name not in fields}

    staging = f"{paths.STAGING}/{uuid.uuid4().hex}"
    is_by_name = isinstance(job, str) and job in BUILTIN_JOBS and not pickled
    fields["job"] = job if is_by_name else f"{staging}/{_name_of(job)}.zip"
    fields["files"] = [f"{staging}/{index}/{path.name}" for index, path in enumerate(side_files)]
    fields |= {"input": _as_paths(inputs), "output": None if output is None else _as_paths(output)}
    request = checked(fields, JobRequest)

    if not is_by_name:
        packed = io.BytesIO(shipping.make_bundle(job, pickled))
        await transfers.put(connection, packed, fields["job"], {}, lambda _: None)
    for path, target in zip(side_files, fields["files"], strict=True):
        with path.open("rb") as file:
            await transfers.put(connection, file, target, {}, lambda _: None)
    return request


def _name_of(job: Any) -> str:
    """What lists show until the job has been loaded."""
    if isinstance(job, str):
        return Path(bundle.split_reference(job)[0]).stem
    return str(getattr(job, "__name__", type(job).__name__))


def _checked_job(job: Any) -> Any:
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


def _side_files(job: Any, given: Any) -> list[Path]:
    """Those that a class names are looked for beside its file, then in the current directory."""
    homes = [Path()]
    if given is None and isinstance(job, str):
        path, name = bundle.split_reference(job)
        given = [] if job in BUILTIN_JOBS else _declared_in_file(Path(path), name)
        homes.insert(0, Path(path).parent)
    elif given is None:
        given = getattr(job, "files", None) or []
        file = getattr(sys.modules.get(job.__module__), "__file__", None)
        homes.insert(0, Path(file or "job.py").parent)
    found = []
    for wanted in paths.listed(given):
        path_found = next((home / wanted for home in homes if (home / wanted).is_file()), None)
        if path_found is None:
            raise NotFound(f"the side file {wanted} does not exist, or is a directory")
        found.append(path_found)
    return found


def _declared_in_file(path: Path, name: str | None) -> list[Any]:
    """The file is run here only if it mentions `files`: its imports may exist only on workers."""
    with suppress(SyntaxError, ValueError):
        for node in ast.walk(ast.parse(path.read_bytes())):
            body = node.body if isinstance(node, ast.ClassDef) else []
            targets = [t for s in body for t in getattr(s, "targets", [getattr(s, "target", None)])]
            if any(getattr(target, "id", None) == "files" for target in targets):
                return paths.listed(getattr(load_locally(path, name), "files", None) or [])
    return []
