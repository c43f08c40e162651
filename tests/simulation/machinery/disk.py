"""A real directory that remembers what has been synced, and can lose the rest.

Syncing a file keeps its bytes, and syncing a directory keeps its names. A power cut may keep, undo
or tear any other change, so a deleted file can also come back.
"""

import os
from dataclasses import dataclass, field
from itertools import count
from random import Random

_SECTOR_BYTES = 512


@dataclass(eq=False)
class _File:
    link: str  # A hard link that outlasts the file's own name, and stops its inode being reused.
    synced: bytearray = field(default_factory=bytearray)


def _read(path, start=0):
    with open(path, "rb", buffering=0) as file:
        file.seek(start)
        return file.read()


class Disk:
    def __init__(self, home, random):
        self.path = home / "disk"
        self.before_sync = None
        self._home, self._random = str(home), random
        self._files = {}  # By inode.
        self._synced_names = {}  # By directory. A name leads to a file, or None if a directory.
        self._numbers = count()
        self.path.mkdir(parents=True)

    def _spare_path(self):
        return f"{self._home}/{next(self._numbers)}"

    def _file(self, path, inode):
        if inode not in self._files:
            self._files[inode] = _File(self._spare_path())
            os.link(path, self._files[inode].link)
        return self._files[inode]

    def _names(self, folder):
        if not os.path.isdir(folder):
            return {}
        with os.scandir(folder) as entries:
            return {e.name: None if e.is_dir() else self._file(e.path, e.inode()) for e in entries}

    def sync_file(self, path, changed_from=0):
        if self.before_sync:
            self.before_sync()
        synced = self._file(path, os.stat(path).st_ino).synced
        start = min(changed_from, len(synced))
        synced[start:] = _read(path, start)

    def sync_directory(self, path):
        if self.before_sync:
            self.before_sync()
        self._synced_names[path] = self._names(path)

    def has_synced(self, content, folder=None):
        """Whether a file that is not deleted has these bytes, and no power cut could take them."""
        folder = folder or str(self.path)
        return any(
            content in file.synced and os.stat(file.link).st_nlink > 1
            if file
            else self.has_synced(content, f"{folder}/{name}")
            for name, file in self._synced_names.get(folder, {}).items()
        )

    def damage(self, path):
        """Change one byte, as a failing medium would."""
        content = bytearray(_read(path) or b"\0")  # A power cut may have emptied it.
        content[self._random.randrange(len(content))] ^= 0xFF
        path.write_bytes(content)
        self._file(path, path.stat().st_ino).synced = content

    def snapshot(self):
        """What a killed process leaves. Returns a call that puts the disk back in this state."""
        state = dict(self._walk(str(self.path)))
        names = {folder: dict(names) for folder, names in self._synced_names.items()}
        synced = {file: bytearray(file.synced) for file in self._files.values()}

        def restore():
            self._rebuild(state)
            self._synced_names = names
            for file in synced:
                file.synced = synced[file]

        return restore

    def snapshot_after_power_cut(self):
        state = dict(self._survivors(str(self.path), self._random.choice([0, 0, 0.5, 0.9])))
        return lambda: self._rebuild_as_synced(state)

    def erase(self):
        self._rebuild_as_synced({})

    def _walk(self, folder):
        for name, file in sorted(self._names(folder).items()):
            path = f"{folder}/{name}"
            yield path, file and (file, _read(file.link))
            if not file:
                yield from self._walk(path)

    def _survivors(self, folder, luck):
        """`luck` is the chance that a change which was not synced has reached the medium."""
        now, synced = self._names(folder), self._synced_names.get(folder, {})
        for name in sorted(now | synced):
            names, path = now if self._random.random() < luck else synced, f"{folder}/{name}"
            if file := names.get(name):
                yield path, (_File(""), self._torn(file.synced, _read(file.link), luck))
            elif name in names:
                yield path, None
                yield from self._survivors(path, luck)

    def _torn(self, old, new, luck):
        random = Random(self._random.random())  # So that later draws do not depend on the content.
        if old == new or not luck:
            return bytes(old)
        size = len(new if random.random() < luck else old)
        old, new = old[:size].ljust(size, b"\0"), new + old[len(new) :]
        sectors = (slice(at, min(size, at + _SECTOR_BYTES)) for at in range(0, size, _SECTOR_BYTES))
        return b"".join((new if random.random() < luck else old)[sector] for sector in sectors)

    def _rebuild(self, state):
        """Every file is made anew, so the dead process's descriptors and locks cannot reach it."""
        os.rename(self.path, self._spare_path())
        self.path.mkdir()
        self._files = {}
        for path, entry in state.items():
            if not entry:
                os.mkdir(path)
                continue
            file, content = entry
            with open(path, "wb", buffering=0) as made:
                made.write(content)
                self._files[os.fstat(made.fileno()).st_ino] = file
            file.link = self._spare_path()
            os.link(path, file.link)

    def _rebuild_as_synced(self, state):
        self._rebuild(state)
        self._synced_names = {}
        for path, entry in state.items():
            folder, name = os.path.split(path)
            self._synced_names.setdefault(folder, {})[name] = entry and entry[0]
            if entry:
                entry[0].synced = bytearray(entry[1])
