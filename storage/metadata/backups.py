"""Restores the coordinator's metadata from a backup."""

import secrets
import shutil
import tempfile
from contextlib import closing
from pathlib import Path

import apsw

from asyncmr.base import durable
from asyncmr.base.errors import Conflict, NotFound
from asyncmr.storage.data_directory import DataDirectory
from asyncmr.storage.metadata.database import FILE_NAME


def _cluster_of(backup: Path) -> str:
    if not backup.is_file():
        raise NotFound(f"the backup {backup} does not exist")
    try:
        flags = apsw.SQLITE_OPEN_READONLY | apsw.SQLITE_OPEN_URI
        with closing(apsw.Connection(f"{backup.absolute().as_uri()}?immutable=1", flags)) as sql:
            if (verdict := sql.execute("PRAGMA integrity_check(1)").get) != "ok":
                raise apsw.CorruptError(verdict)
            return str(sql.execute("SELECT value FROM settings WHERE name = 'cluster'").get)
    except apsw.Error as error:
        raise Conflict(f"{backup} is not a whole backup of asyncmr's metadata: {error}") from None


def restore(backup: Path, target: Path) -> Path | None:
    """Install a backup in the directory `target`. Return where any old metadata was moved."""
    cluster = _cluster_of(backup)
    with closing(DataDirectory(target, "coordinator")) as directory:
        draft = Path(shutil.copyfile(backup, directory.path / "restored.draft"))
        with closing(apsw.Connection(str(draft))) as sql:
            # Going back is a change too. Otherwise a journal in etcd would be replayed over it.
            query = "INSERT INTO runs SELECT ?, coalesce(max(commits), 0) + 1 FROM runs"
            sql.execute(query, [secrets.token_hex(8)])
        set_aside = None
        if old_files := list(directory.path.glob(FILE_NAME + "*")):
            set_aside = Path(tempfile.mkdtemp(prefix="before-restore-", dir=directory.path))
            for path in old_files:
                path.rename(set_aside / path.name)
        durable.rename(draft, directory.path / FILE_NAME)
        directory.bind(cluster)
    return set_aside
