"""Packing a job's code into a bundle."""

import dis
import functools
import io
import linecache
import logging
import marshal
import os
import pickle
import sys
import sysconfig
import threading
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import cloudpickle
import msgspec

from asyncmr.base import paths, pickling, random_generators, serialization
from asyncmr.base.errors import InvalidRequest
from asyncmr.client.code_files import CodeFiles
from asyncmr.jobs import bundle
from asyncmr.jobs.pipeline import Pipeline, declared, parts_of

_LIBRARIES = tuple({sysconfig.get_path(name) + os.sep for name in ("stdlib", "platstdlib")})
_CACHED = type(functools.cache(len))
_COPIED_GENERATOR = (
    "the job carries a random generator that was made before it was submitted, so its tasks draw "
    "the same numbers; make the generator in setup()"
)
_by_value = threading.Lock()


class _Recorder(pickling.Pickler):  # type: ignore[misc]
    """Notes the classes, code and modules that a pickle refers to."""

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file, protocol=5)
        self.by_value: list[Any] = []  # Classes and functions.
        self.has_generator = False
        self._shared_generators = random_generators.shared()
        self.modules: set[str] = set()
        self.filenames: set[str] = set()

    def reducer_override(self, obj: Any) -> Any:
        if isinstance(obj, CodeType):  # cloudpickle would drop the file's name from tracebacks.
            return marshal.loads, (marshal.dumps(obj),)
        if id(obj) in self._shared_generators:
            return random_generators.of_module, (self._shared_generators[id(obj)],)
        self.has_generator |= random_generators.is_own(obj)
        if isinstance(obj, functools.cached_property):  # It holds a lock.
            return functools.cached_property, (obj.func,), {"attrname": obj.attrname}
        if isinstance(obj, _CACHED):  # It is always pickled by name, even from a script.
            if obj.__module__ in {"__main__", *cloudpickle.list_registry_pickle_by_value()}:
                self.by_value.append(obj)
                return bundle.cached, (obj.__wrapped__, obj.cache_parameters())
            self.modules.add(obj.__module__)
        reduced = super().reducer_override(obj)
        if isinstance(obj, ModuleType):
            self.modules.add(obj.__name__)
        elif isinstance(obj, type | FunctionType) and reduced is NotImplemented:
            self.modules.add(obj.__module__ or "")
        elif isinstance(obj, type) and obj.__module__ != "builtins":
            self.by_value.append(obj)
        elif isinstance(obj, FunctionType):
            self.by_value.append(obj)
            self.filenames.add(obj.__code__.co_filename)
            self.modules.update(_imported_by_code(obj.__code__, obj.__globals__.get("__package__")))
        return reduced


class _Relocator(_Recorder):
    """Code that is pickled by value finds its package's data by paths on this machine.

    Each such path is replaced by its place in the bundle, and the worker completes it.
    """

    def __init__(self, file: io.BytesIO, code: CodeFiles, packages: set[str]) -> None:
        super().__init__(file)
        self._shipped = code.files
        self._folders = {
            str(spelling): name
            for name, folder in code.packages.items()
            if name in packages
            for spelling in (folder, folder.resolve())
        }

    def persistent_id(self, obj: Any) -> tuple[str, bool] | None:
        for folder, package in self._folders.items() if isinstance(obj, str | Path) else ():
            if f"{obj}/".startswith(f"{folder}/"):
                place = package + str(obj).removeprefix(folder)
                # A file that stayed behind may still be there, if the worker shares the disk.
                if os.path.normpath(place) in self._shipped or not os.path.isfile(obj):
                    return place, isinstance(obj, Path)
        return None


def _imported_by_code(code: CodeType, package: str | None) -> Iterator[str]:
    """Imports inside a function that has no source file to scan."""
    for instruction in dis.get_instructions(code):
        if instruction.opname == "IMPORT_NAME":
            for base in {instruction.argval, f"{package}.{instruction.argval}".rstrip(".")}:
                yield from (base, *(f"{base}.{name}" for name in code.co_names))
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _imported_by_code(inner, package)


def _home_modules(values: Iterable[Any]) -> list[ModuleType]:
    names = {(value if isinstance(value, type) else type(value)).__module__ for value in values}
    foreign = {"asyncmr", *sys.stdlib_module_names}
    return [
        sys.modules[n] for n in names if n in sys.modules and n.partition(".")[0] not in foreign
    ]


@contextmanager
def _pickled_by_value(modules: list[ModuleType]) -> Iterator[None]:
    """A job from a module then travels as one from a script: with the globals that it uses."""
    with _by_value:
        added = [
            m for m in modules if m.__name__ not in cloudpickle.list_registry_pickle_by_value()
        ]
        for module in added:
            cloudpickle.register_pickle_by_value(module)
        try:
            yield
        finally:
            for module in added:
                cloudpickle.unregister_pickle_by_value(module)


def _is_library(path: Path) -> bool:
    return f"{path}{os.sep}".startswith(_LIBRARIES) or not {
        "site-packages",
        "dist-packages",
    }.isdisjoint(path.parts)


def _root_of(module: ModuleType) -> Path | None:
    """The directory from which a module is imported."""
    if not (file := getattr(module, "__file__", None)):
        return None
    path = Path(file).absolute()
    return path.parents[
        min(len(path.parents) - 1, module.__name__.count(".") + (path.stem == "__init__"))
    ]


def _code_of(names: set[str], homes: list[ModuleType]) -> CodeFiles:
    """The files for a pickle that refers to these modules. Its jobs were defined in `homes`."""
    roots = [Path(entry).absolute() for entry in sys.path]
    code = CodeFiles((root for root in roots if not _is_library(root)), roots)
    own_packages = {home.__name__.partition(".")[0] for home in homes}
    # A job's own package goes along for its data files, although the job is pickled by value.
    packages = {name for name in own_packages if _is_package(sys.modules.get(name))}
    for name in sorted(names | packages):
        # A module may be installed, or found by some hook, and still be the user's own.
        root = _root_of(sys.modules[name]) if name in sys.modules else None
        if root and (not _is_library(root) or name.partition(".")[0] in own_packages):
            code.add_root(root, name.partition(".")[0])
        code.add_module(name)
    code.complete_packages()
    return code


def _is_package(module: ModuleType | None) -> bool:
    return os.path.basename(getattr(module, "__file__", None) or "") == "__init__.py"


def _pickle(job: Any, overrides: dict[str, Any], manifest: bundle.Manifest) -> CodeFiles:
    homes = _home_modules(parts_of(job))
    recorder, out = _Recorder(io.BytesIO()), io.BytesIO()
    try:
        with _pickled_by_value(homes):
            recorder.dump((job, overrides))
            code = _code_of(recorder.modules, homes)
            with_data = {name.partition("/")[0] for name in code.files if not name.endswith(".py")}
            with_data &= {home.__name__.partition(".")[0] for home in homes}
            pickler = _Relocator(out, code, with_data) if with_data else _Recorder(out)
            pickler.dump((job, overrides, recorder.by_value))
    except (pickle.PicklingError, TypeError) as error:
        raise InvalidRequest(
            f"the job cannot be sent to the workers: {error}. "
            "Create such objects in setup(), not as globals or class attributes"
        ) from error
    serialization.register_classes(recorder.by_value)
    manifest.pickled = out.getvalue()
    manifest.sources = {name: linecache.getlines(name) for name in recorder.filenames}
    if not recorder.by_value:
        manifest.python = None
    if homes or recorder.by_value:
        code.add_neighbours()
        manifest.logging = _log_settings()
    code.warnings += [_COPIED_GENERATOR] * recorder.has_generator
    return code


def _log_settings() -> bundle.LogSettings | None:
    """None if this process shows no more than warnings, as a task does anyway."""
    loggers = {"": logging.root, **logging.root.manager.loggerDict}
    levels = {name: level for name in loggers if (level := getattr(loggers[name], "level", 0))}
    if min(levels.values(), default=logging.WARNING) >= logging.WARNING:
        return None
    formatter = next((h.formatter for h in logging.root.handlers if h.formatter), None)
    is_plain = formatter and type(formatter._style) is logging.PercentStyle
    layout = (formatter._fmt, formatter.datefmt) if formatter and is_plain else (None, None)
    return bundle.LogSettings(levels, *layout)


def _code_of_file(path: Path) -> CodeFiles:
    code = CodeFiles([path.parent])
    code.add_file(path.parent, path.name)
    code.complete_packages()
    code.add_neighbours()
    return code


def _requirements_of(job: Any) -> Iterator[str]:
    if (own := declared(job, "requirements")) is not None:
        yield from map(str, paths.listed(own))
    elif isinstance(job, Pipeline):
        for step in job.steps:
            yield from _requirements_of(step)


def make_bundle(job: Any, overrides: dict[str, Any]) -> bytes:
    """`job` is a class or an instance, a local `file.py[:Name]`, or a built-in's name."""
    manifest, found = bundle.Manifest(), []
    if not isinstance(job, str) or overrides:
        found.append(_pickle(None if isinstance(job, str) else job, overrides, manifest))
    if not isinstance(job, str):
        manifest.requirements = list(_requirements_of(job))
    else:
        reference, name = bundle.split_reference(job)
        manifest.job = job
        if reference.endswith(".py"):
            path = Path(reference).resolve()
            found.append(_code_of_file(path))
            manifest.job = path.name + (f":{name}" if name else "")
    manifest.libraries = [root for code in found for root in code.libraries]
    manifest.warnings = [warning for code in found for warning in code.warnings]
    files = {name: path for code in found for name, path in code.files.items()}
    out = io.BytesIO()
    with zipfile.ZipFile(out, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr(bundle.MANIFEST, msgspec.msgpack.encode(manifest))
        for name, path in files.items():
            archive.writestr(name, path.read_bytes())
    return out.getvalue()
