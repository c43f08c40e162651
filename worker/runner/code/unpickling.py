"""Unpickles a job, and restores what it needs of its script: source lines, logging and names."""

import io
import linecache
import logging
import pickle
import sys
from functools import cache
from multiprocessing.reduction import ForkingPickler
from pathlib import Path
from typing import Any

import msgspec

from asyncmr.base import serialization
from asyncmr.base.errors import InvalidRequest
from asyncmr.jobs import bundle


class _Unpickler(pickle.Unpickler):
    """Unpickles a job whose references to files point into its unpacked bundle."""

    def __init__(self, pickled: bytes, folder: Path) -> None:
        super().__init__(io.BytesIO(pickled))
        self._folder = folder

    def persistent_load(self, saved: tuple[str, bool]) -> Path | str:
        """The path of a file that travelled in the bundle."""
        place, is_path_object = saved
        return self._folder / place if is_path_object else f"{self._folder}/{place}"


@cache
def manifest_in(folder: Path) -> bundle.Manifest:
    return msgspec.msgpack.decode((folder / bundle.MANIFEST).read_bytes(), type=bundle.Manifest)


def job_in(folder: Path) -> tuple[Any, dict[str, Any]]:
    """The job of an unpacked bundle, and the options that were pickled with it."""
    job, overrides, _ = _contents(folder)
    return job, overrides


@cache
def _contents(folder: Path) -> tuple[Any, dict[str, Any], list[Any]]:
    manifest = manifest_in(folder)
    if manifest.python not in (None, bundle.PYTHON):
        raise InvalidRequest(
            f"the job was pickled by Python {manifest.python}, but this worker runs Python "
            f"{bundle.PYTHON}; use the same minor version, or submit the job as a file"
        )
    for name, lines in manifest.sources.items():
        linecache.cache[name] = sum(map(len, lines)), None, lines, name
    if settings := manifest.logging:
        layout = settings.format or logging.BASIC_FORMAT
        logging.basicConfig(format=layout, datefmt=settings.date_format)
        for name, level in settings.levels.items():
            logging.getLogger(name).setLevel(level)
    job, overrides, by_value = _Unpickler(manifest.pickled or b"", folder).load()
    serialization.register_classes(by_value)
    _make_picklable(folder, by_value)
    return job, overrides, by_value


def _make_picklable(folder: Path, by_value: list[Any]) -> None:
    """Let the job pickle its own functions and classes, which arrived without their modules.

    Those of a script are put back into `__main__`. For `multiprocessing`, each is pickled as its
    index in the bundle, which a child process can load for itself.
    """
    places = {id(item): index for index, item in enumerate(by_value)}

    def reduce_by_place(pickler: ForkingPickler, item: Any) -> Any:
        return (_item_at, (folder, places[id(item)])) if id(item) in places else NotImplemented

    ForkingPickler.reducer_override = reduce_by_place  # type: ignore[method-assign,assignment]
    for item in reversed(by_value):  # A decorated function comes before the one inside it.
        if item.__module__ == "__main__" and item.__qualname__.isidentifier():
            setattr(sys.modules["__main__"], item.__qualname__, item)


def _item_at(folder: Path, index: int) -> Any:
    return _contents(folder)[2][index]
