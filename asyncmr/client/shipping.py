"""Packing a job's code into a bundle."""

import ast
import dis
import functools
import io
import linecache
import marshal
import os
import pickle
import sys
import sysconfig
import threading
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import cloudpickle
import msgspec

from asyncmr import bundle, limits, typed
from asyncmr.errors import InvalidRequest, TooLarge
from asyncmr.pipeline import parts_of

_LIBRARIES = tuple({sysconfig.get_path(name) + os.sep for name in ("stdlib", "platstdlib")})
_CACHED = type(functools.cache(len))
_by_value = threading.Lock()


class Modules:
    """The user's own modules that some code imports, by their paths in the bundle."""

    def __init__(self, roots: Iterable[Path]) -> None:
        self.files: dict[str, bytes] = {}
        self._roots = list(roots)
        self._package_roots: dict[str, Path] = {}

    def add_root(self, root: Path, package: str) -> None:
        """Look in `root` too, but only for one package."""
        self._package_roots[package] = root

    def add(self, name: str) -> None:
        """Add a module, its parents and what they import, if they are under a root."""
        parts = name.split(".")
        if parts[0] == "asyncmr" or parts[0] in sys.builtin_module_names:
            return
        roots = [*filter(None, [self._package_roots.get(parts[0])]), *self._roots]
        for length in range(1, len(parts) + 1):
            stem = "/".join(parts[:length])
            candidates = [(root, stem + end) for root in roots for end in ("/__init__.py", ".py")]
            if found := next(((r, path) for r, path in candidates if (r / path).is_file()), None):
                self.add_file(*found)

    def add_file(self, root: Path, path: str) -> None:
        if path in self.files:
            return
        if len(self.files) >= limits.CODE_FILES:
            raise TooLarge(f"a job may ship at most {limits.CODE_FILES:,} modules")
        self.files[path] = source = (root / path).read_bytes()
        with suppress(SyntaxError, ValueError):  # The worker reports it, as it would for REST.
            for name in _imported(ast.parse(source), path.split("/")[:-1]):
                self.add(name)


def modules_of(job_file: Path) -> dict[str, bytes]:
    """A job file and the modules beside it that it imports."""
    modules = Modules([job_file.parent])
    modules.add_file(job_file.parent, job_file.name)
    return modules.files


def _imported(tree: ast.AST, package: list[str]) -> Iterator[str]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = package[: len(package) - node.level + 1] if node.level else []
            base = [*base, *filter(None, [node.module])]
            yield from (".".join([*base, alias.name]) for alias in node.names)


class _Recorder(cloudpickle.Pickler):  # type: ignore[misc]
    """Notes the classes, code and modules that a pickle refers to."""

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file, protocol=5)
        self.classes: list[type] = []
        self.modules: set[str] = set()
        self.filenames: set[str] = set()

    def reducer_override(self, obj: Any) -> Any:
        if isinstance(obj, CodeType):  # cloudpickle would drop the file's name from tracebacks.
            return marshal.loads, (marshal.dumps(obj),)
        if isinstance(obj, functools.cached_property):  # It holds a lock.
            return functools.cached_property, (obj.func,), {"attrname": obj.attrname}
        if isinstance(obj, _CACHED):  # It is always pickled by name, even from a script.
            if obj.__module__ in {"__main__", *cloudpickle.list_registry_pickle_by_value()}:
                return bundle.cached, (obj.__wrapped__, obj.cache_parameters())
            self.modules.add(obj.__module__)
        reduced = super().reducer_override(obj)
        if isinstance(obj, ModuleType):
            self.modules.add(obj.__name__)
        elif isinstance(obj, type | FunctionType) and reduced is NotImplemented:
            self.modules.add(obj.__module__ or "")
        elif isinstance(obj, type) and obj.__module__ != "builtins":
            self.classes.append(obj)
        elif isinstance(obj, FunctionType):
            self.filenames.add(obj.__code__.co_filename)
            self.modules.update(_imported_by_code(obj.__code__, obj.__globals__.get("__package__")))
        return reduced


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


def _pickle(job: Any, overrides: dict[str, Any], manifest: bundle.Manifest) -> dict[str, bytes]:
    homes = _home_modules(parts_of(job))
    recorder, out = _Recorder(io.BytesIO()), io.BytesIO()
    try:
        with _pickled_by_value(homes):
            recorder.dump((job, overrides))
            _Recorder(out).dump((job, overrides, recorder.classes))
    except (pickle.PicklingError, TypeError) as error:
        raise InvalidRequest(
            f"the job cannot be sent to the workers: {error}. "
            "Create such objects in setup(), not as globals or class attributes"
        ) from error
    for cls in recorder.classes:
        typed.register_class(cls)
    manifest.pickled = out.getvalue()
    if not (recorder.filenames or recorder.classes):
        manifest.python = None
    manifest.sources = {name: linecache.getlines(name) for name in recorder.filenames}

    roots = [Path(entry).absolute() for entry in sys.path]
    modules = Modules(root for root in roots if not _is_library(root))
    own_packages = {home.__name__.partition(".")[0] for home in homes}
    for name in sorted(recorder.modules):
        # A module may be installed, or found by some hook, and still be the user's own.
        root = _root_of(sys.modules[name]) if name in sys.modules else None
        if root and (not _is_library(root) or name.partition(".")[0] in own_packages):
            modules.add_root(root, name.partition(".")[0])
        modules.add(name)
    return modules.files


def make_bundle(job: Any, overrides: dict[str, Any]) -> bytes:
    """`job` is a class or an instance, a local `file.py[:Name]`, or a built-in's name."""
    manifest, files = bundle.Manifest(), {}
    if not isinstance(job, str) or overrides:
        files = _pickle(None if isinstance(job, str) else job, overrides, manifest)
    if isinstance(job, str):
        reference, name = bundle.split_reference(job)
        manifest.job = job
        if reference.endswith(".py"):
            path = Path(reference).resolve()
            files |= modules_of(path)
            manifest.job = path.name + (f":{name}" if name else "")
    out = io.BytesIO()
    with zipfile.ZipFile(out, "w") as archive:
        archive.writestr(bundle.MANIFEST, msgspec.msgpack.encode(manifest))
        for path_in_bundle, source in files.items():
            archive.writestr(path_in_bundle, source)
    return out.getvalue()
