"""Lets modules be imported under the names that they had in an earlier release.

A stored job is a pickle, which names the modules of its classes and any others of ours that its
functions might use. So a module that moves after a release must be listed here.
"""

import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType

# (old package, new package, modules). A module that was also renamed is written `old:new`.
_MOVES = (
    ("", ".base", "background compression durable limits paths units"),
    ("", ".base", "loops:event_loops typed:serialization"),
    ("", ".wire", "api layout:block_index metrics options protocol tasks tls tokens web"),
    ("", ".jobs", "builtin_jobs bundle job job_files pipeline streaming"),
    ("", ".engines", "embedded local_cluster spark"),
    (".formats", ".formats", "names:registry packed:msgpack_files tables:csv_files"),
    (".formats", ".formats", "whole:whole_files"),
    (".storage", ".storage.blocks", "block_file block_store peers reader writer"),
    (".storage", ".storage.metadata", "database ledger:block_references namespace trash"),
    (".storage", ".storage.replication", "placement repair replicas:replica_map"),
    (".scheduler", ".scheduler", "books:task_states"),
    (".worker", "", "kernel"),
    (".worker", ".worker", "link:control_link logs:task_logs runners:runner_pool"),
    (".worker", ".worker", "scan:replica_scanner template:fork_server"),
    (".coordinator", ".coordinator", "blocks:block_manager members:membership"),
    (".coordinator", ".coordinator.jobs", "launches submission"),
    (".coordinator", ".coordinator.routes", "openapi routing webhdfs"),
    (".coordinator", ".coordinator.routes.files", "downloads uploads"),
)
MOVED = {
    f"asyncmr{old}.{name.split(':')[0]}": f"asyncmr{new}.{name.split(':')[-1]}"
    for old, new, names in _MOVES
    for name in names.split()
} | {"asyncmr.errors": "asyncmr"}  # Its classes are now in two modules; the package has them all.


def _new_name(name: str) -> str | None:
    """Every import asks this, so it looks up the name's packages and does not search."""
    old = name
    while old and old not in MOVED:
        old = old.rpartition(".")[0]
    return MOVED[old] + name.removeprefix(old) if old else None


class _OldNames(MetaPathFinder, Loader):
    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        return ModuleSpec(name, self) if _new_name(name) else None

    def exec_module(self, module: ModuleType) -> None:
        # The import system hands out whatever stands under the name once this returns.
        sys.modules[module.__name__] = import_module(str(_new_name(module.__name__)))


def install() -> None:
    # First, or a moved package's modules would be found by their files and loaded a second time.
    sys.meta_path.insert(0, _OldNames())
