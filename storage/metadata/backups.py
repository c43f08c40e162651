"""Restoring the coordinator's metadata from a backup."""

import shutil
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

from asyncmr.base import durable
from asyncmr.base.errors import Conflict, NotFound
from asyncmr.storage.data_directory import DataDirectory
from asyncmr.storage.metadata.database import FILE_NAME


def _cluster_of(backup: Path) -> str:
    if not backup.is_file():
        raise NotFound(f"the backup {backup} does not exist")
    try:
        with closing(sqlite3.connect(f"{backup.absolute().as_uri()}?immutable=1", uri=True)) as sql:
            if (verdict := sql.execute("PRAGMA integrity_check").fetchone()[0]) != "ok":
                raise sqlite3.DatabaseError(verdict)
            return str(
                sql.execute("SELECT value FROM settings WHERE name = 'cluster'").fetchone()[0]
            )
    except sqlite3.DatabaseError as error:
        raise Conflict(f"{backup} is not a whole backup of asyncmr's metadata: {error}") from None


def restore(backup: Path, target: Path) -> Path | None:
    """Returns where the metadata that was there has been moved."""
    cluster = _cluster_of(backup)
    with closing(DataDirectory(target, "coordinator")) as directory:
        draft = Path(shutil.copyfile(backup, directory.path / "restored.draft"))
        set_aside = None
        if old_files := list(directory.path.glob(FILE_NAME + "*")):
            set_aside = Path(tempfile.mkdtemp(prefix="before-restore-", dir=directory.path))
            for path in old_files:
                path.rename(set_aside / path.name)
        durable.rename(draft, directory.path / FILE_NAME)
        directory.bind(cluster)
    return set_aside
