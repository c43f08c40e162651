"""A bundle is a zip file that carries a job to workers that do not have its code.

It holds the user's modules and packages under their import paths, and a manifest. The manifest
names the job's file, or holds a pickle of three things: the job or None, the options that JSON
cannot carry, and the classes and functions that were pickled by value.
"""

import functools
import sys
from typing import Any

from msgspec import Struct

from asyncmr.base.errors import InvalidRequest

MANIFEST = "__asyncmr__.msgpack"
PYTHON = f"{sys.version_info.major}.{sys.version_info.minor}"


class LogSettings(Struct):
    """The logging setup of the submitting script, from `logging.basicConfig` and `setLevel`."""

    levels: dict[str, int]  # By logger. The root's name is empty.
    format: str | None
    date_format: str | None


class Manifest(Struct):
    """Describes the job in a bundle, and what a worker needs to load it."""

    job: str | None = None  # `file.py`, `file.py:Name` or a built-in's name.
    pickled: bytes | None = None
    python: str | None = PYTHON  # None if the pickle holds no code, and so suits any Python.
    sources: dict[str, list[str]] = {}  # Lines of pickled code by file name, for tracebacks.
    logging: LogSettings | None = None
    libraries: list[str] = []  # Directories to add to the end of a worker's import path.
    warnings: list[str] = []
    requirements: list[str] = []  # Of a pickled job, which may need them to be unpickled.


def cached(function: Any, parameters: dict[str, Any]) -> Any:
    """Wraps a function in `functools.lru_cache` again when it is unpickled. Pickles call this."""
    return functools.lru_cache(**parameters)(function)


def split_reference(job: str) -> tuple[str, str | None]:
    """Splits `file.py:Name` into the path and the name. The name is None if there is none."""
    path, colon, name = job.rpartition(":")
    return (path, name) if colon and name.isidentifier() and path.endswith(".py") else (job, None)


class InCluster(str):
    """The path of a side file that is already stored in the cluster, and so needs no upload."""


def side_file_name(reference: str, is_literal: bool = False) -> tuple[str, str]:
    """Splits `path` or `path#name` into the path and the file's name in a task's directory."""
    path, mark, name = reference.rpartition("#")
    if is_literal or not mark:
        return reference, reference.rstrip("/").rpartition("/")[2]
    if name in ("", ".", "..") or "/" in name:
        raise InvalidRequest(f"in {reference}, the name after # must be a plain file name")
    return path, name
