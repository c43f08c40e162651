"""SQLite syncs in C, so it reaches the simulated disk through a virtual file system."""

import asyncio
import os
from contextlib import contextmanager

import apsw

_JOURNALS = apsw.SQLITE_OPEN_WAL | apsw.SQLITE_OPEN_MAIN_JOURNAL
_NOWHERE = 1 << 62


class _File(apsw.VFSFile):
    def __init__(self, base, name, flags):
        # Like SQLite's own file system, sync the directory along with a journal's first sync.
        self._is_new_journal = bool(flags[0] & _JOURNALS)
        self._path = name.filename() if isinstance(name, apsw.URIFilename) else name
        self._changed_from = 0  # Spares the disk from reading the whole log at each commit.
        super().__init__(base, name, flags)

    def xWrite(self, data, offset):
        self._changed_from = min(self._changed_from, offset)
        super().xWrite(data, offset)

    def xTruncate(self, size):
        self._changed_from = min(self._changed_from, size)
        super().xTruncate(size)

    def xSync(self, flags):
        disk = asyncio.get_running_loop().machine.disk
        disk.sync_file(self._path, self._changed_from)
        if self._is_new_journal:
            disk.sync_directory(os.path.dirname(self._path))
        self._is_new_journal, self._changed_from = False, _NOWHERE


class _FileSystem(apsw.VFS):
    def __init__(self):
        self._base = apsw.vfs_names()[0]
        super().__init__("simulated", self._base, makedefault=True)

    def xOpen(self, name, flags):
        return _File(self._base, name, flags)

    def xDelete(self, name, syncs_directory):
        super().xDelete(name, False)
        if syncs_directory:
            asyncio.get_running_loop().machine.disk.sync_directory(os.path.dirname(name))


@contextmanager
def installed():
    usual, files = apsw.vfs_names()[0], _FileSystem()
    try:
        yield
    finally:
        files.unregister()
        apsw.set_default_vfs(usual)
