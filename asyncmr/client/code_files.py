"""Choosing the files of the user's own code that travel with a job.

No reading of code can tell all that it will import or open, so files are chosen by where they are:
whatever could be imported from beside the job goes along. That place may also hold much else, so
there is a limit, and the files are taken in this order:

1. The modules that the job is known to import. These are never left out.
2. All other files of their packages, data files too.
3. The other modules and packages beside the job.
"""

import ast
import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from importlib.machinery import EXTENSION_SUFFIXES, PathFinder
from itertools import chain, islice, takewhile
from pathlib import Path

from asyncmr.base import limits
from asyncmr.base.errors import TooLarge
from asyncmr.base.units import format_size

_MODULE_SUFFIXES = ".py", *EXTENSION_SUFFIXES
_LISTED_ENTRIES = 2 * limits.CODE_FILES  # How much of one package or directory is looked at.
_PROJECT_FILES = {"pyproject.toml", "setup.py"}  # A directory with one is no part of this project.


class CodeFiles:
    def __init__(self, roots: Iterable[Path], search_path: Sequence[Path] = ()) -> None:
        """`roots` are the user's own directories on Python's `search_path` for modules."""
        self._search_path = list(map(str, search_path))
        self.files: dict[str, Path] = {}  # By their paths in the bundle.
        self.libraries: dict[str, None] = {}  # Directories of libraries that do not travel.
        self.warnings: list[str] = []
        self._roots = list(dict.fromkeys(roots))
        self._package_roots: dict[str, Path] = {}
        self.packages: dict[str, Path] = {}  # Those that the job imports from.

    def add_root(self, root: Path, package: str) -> None:
        """Look in `root` too, but only for one package."""
        self._package_roots[package] = root

    def add_module(self, name: str) -> None:
        """Add a module, its parents and what they import, if they are under a root."""
        parts = name.split(".")
        if parts[0] == "asyncmr" or parts[0] in sys.builtin_module_names:
            return
        roots = [*filter(None, [self._package_roots.get(parts[0])]), *self._roots]
        for length in range(1, len(parts) + 1):
            stem = "/".join(parts[:length])
            endings = "/__init__.py", *_MODULE_SUFFIXES
            candidates = ((root, stem + ending) for root in roots for ending in endings)
            if found := next(((r, path) for r, path in candidates if (r / path).is_file()), None):
                if parts[0] in _compiled_libraries(found[0]):
                    self.libraries[str(found[0])] = None
                    return
                if not self._is_hidden(found[0], parts[0]):
                    self.add_file(*found)

    def _is_hidden(self, root: Path, name: str) -> bool:
        """Whether Python would import a module of that name from a directory before this one."""
        earlier = list(takewhile(str(root).__ne__, self._search_path))
        spec = str(root) in self._search_path and PathFinder.find_spec(name, earlier)
        return bool(spec and spec.origin)

    def add_file(self, root: Path, path: str) -> None:
        if path in self.files:
            return
        if len(self.files) >= limits.CODE_FILES:
            raise TooLarge(f"a job may import at most {limits.CODE_FILES:,} modules of its own")
        self.files[path] = root / path
        if "/" in path:
            self.packages[_import_name(path)] = root / _import_name(path)
        with suppress(SyntaxError, ValueError):  # The worker reports it, as it would for REST.
            source = (root / path).read_bytes() if path.endswith(".py") else b""
            for name in _imported(ast.parse(source), path.split("/")[:-1]):
                self.add_module(name)

    def complete_packages(self) -> None:
        room = limits.PACKAGE_BYTES
        for package in self.packages.values():
            found = _sized(islice(_files_under(package), _LISTED_ENTRIES))
            # Modules first, and then the smallest, so that a large data set is what stays behind.
            for size, path in sorted(found, key=lambda f: (not _is_module(f[1].name), f[0])):
                if (name := path.relative_to(package.parent).as_posix()) in self.files:
                    continue
                if size > room or len(self.files) >= limits.CODE_FILES:
                    self.warnings.append(
                        f"not all of the package {package.name} was sent to the workers: {name} "
                        f"is past the limit of {limits.CODE_FILES:,} files and "
                        f"{format_size(limits.PACKAGE_BYTES)}; a side file has no such limit"
                    )
                    break
                self.files[name], room = path, room - size

    def add_neighbours(self) -> None:
        """A package goes whole or not at all, so that one which is missing fails loudly."""
        room, taken = limits.NEIGHBOUR_BYTES, set(map(_import_name, self.files))
        taken |= {"asyncmr", *sys.stdlib_module_names}
        for root in self._roots:
            entries = sorted(_entries(root), key=lambda entry: (entry.is_dir(), entry.name))
            for entry in entries:
                name = _import_name(entry.name)
                if name in taken or name in _compiled_libraries(root):
                    continue
                if self._is_hidden(root, name) or (entry.is_dir() and name != entry.name):
                    continue
                found = _sized(islice(_importable(entry), limits.CODE_FILES + 1))
                size = sum(size for size, _ in found)
                if found and size <= room and len(self.files) + len(found) <= limits.CODE_FILES:
                    self.files |= {path.relative_to(root).as_posix(): path for _, path in found}
                    room -= size
                    taken.add(name)


def _import_name(path: str) -> str:
    return path.partition("/")[0].partition(".")[0]


def _is_module(name: str) -> bool:
    return name.endswith(_MODULE_SUFFIXES)


def _entries(folder: Path) -> list[os.DirEntry[str]]:
    with suppress(OSError), os.scandir(folder) as listing:
        entries = islice(listing, _LISTED_ENTRIES)
        return [e for e in entries if not e.name.startswith(".") and e.name != "__pycache__"]
    return []


def _files_under(folder: Path) -> Iterator[Path]:
    for entry in _entries(folder):
        if entry.is_file():
            yield Path(entry)
        elif entry.is_dir() and not folder.resolve().is_relative_to(Path(entry).resolve()):
            yield from _files_under(Path(entry))


def _importable(entry: os.DirEntry[str]) -> Iterator[Path]:
    """A module; all of a package; or the modules of a directory that has no `__init__.py`.

    Such a directory may hold anything, so it is entered only if it has a module within two levels.
    """
    path = Path(entry)
    if not entry.is_dir():
        yield from [path] * _is_module(entry.name)
    elif os.path.isfile(path / "__init__.py"):
        yield from _files_under(path)
    elif not entry.is_symlink():
        names = {inner.name: inner for inner in _entries(path)}
        below = (
            e.name for inner in names.values() if inner.is_dir() for e in _entries(Path(inner))
        )
        nearby = islice(chain(names, below), _LISTED_ENTRIES)
        if _PROJECT_FILES.isdisjoint(names) and any(map(_is_module, nearby)):
            for inner in names.values():
                yield from _importable(inner)


def _sized(found: Iterable[Path]) -> list[tuple[int, Path]]:
    readable = (path for path in found if os.path.isfile(path) and os.access(path, os.R_OK))
    return [(path.stat().st_size, path) for path in readable]


@cache
def _compiled_libraries(root: Path) -> set[str]:
    """What pip installed in `root` with extensions. Those suit one kind of machine and Python."""
    names = set()
    for record in root.glob("*.dist-info/RECORD"):
        files = [line.partition(",")[0] for line in record.read_text("utf-8").splitlines()]
        if any(file.endswith(tuple(EXTENSION_SUFFIXES)) for file in files):
            names |= set(map(_import_name, files))
    return names


def _imported(tree: ast.AST, package: list[str]) -> Iterator[str]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = package[: len(package) - node.level + 1] if node.level else []
            base = [*base, *filter(None, [node.module])]
            yield from (".".join([*base, alias.name]) for alias in node.names)
