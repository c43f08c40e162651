"""Runs tasks as another account than the worker's, which must then be root.

That account may pass through a data directory, but open only its jobs' directories, its logs and
its packages. It owns none of the directories above those, so it cannot swap them for links.
"""

import os
import pwd
import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path

from asyncmr.base.errors import InvalidRequest

_PASSAGE = 0o711
_SHARED = "jobs", "logs"


class TaskAccount:
    def __init__(self, name: str) -> None:
        try:
            self._entry = entry = pwd.getpwnam(name)
        except KeyError:
            raise InvalidRequest(f"--run-as: this machine has no account {name!r}") from None
        self.name = name
        self._groups = os.getgrouplist(name, entry.pw_gid)
        # Another account's packages could have been tampered with.
        self.environments = f"environments-{entry.pw_uid}"

    def check(self, secrets: Iterable[Path]) -> list[str]:
        """Raise unless the account can be kept from the worker's secrets. Returns warnings."""
        if os.geteuid() != 0:
            raise InvalidRequest("--run-as needs a worker that runs as root")
        if self._entry.pw_uid == 0:
            raise InvalidRequest(
                f"--run-as {self.name} would give tasks all of the worker's rights"
            )
        for path in secrets:
            if self._may("-r", path):
                raise InvalidRequest(
                    f"{self.name} can read {path}; let root own it, with mode 0600"
                )
        needed = Path(sys.base_prefix), Path(sys.prefix), Path(__file__).parent
        return [
            f"tasks run as {self.name}, who cannot read {path}, so their imports may fail"
            for path in dict.fromkeys(needed)
            if not self._may("-r", path)
        ]

    def _may(self, test: str, path: Path) -> bool:
        ids = self._entry
        command = ["test", test, str(path.absolute())]
        return not subprocess.call(
            command, user=ids.pw_uid, group=ids.pw_gid, extra_groups=self._groups
        )

    def prepare(self, top: Path) -> None:
        """Open a data directory to the account. From now on, this process makes private files."""
        if top.stat().st_uid == self._entry.pw_uid:
            raise InvalidRequest(f"{self.name} owns the data directory {top}; let root own it")
        os.umask(0o077)
        for path in top.iterdir():
            if not path.is_symlink():
                path.chmod(path.stat().st_mode & 0o700)
        for path in *(top / name for name in _SHARED), top:
            path.mkdir(exist_ok=True)
            path.chmod(_PASSAGE)
        self._give(top / self.environments)
        if not self._may("-x", top):
            raise InvalidRequest(
                f"{self.name} cannot reach {top}; choose a --data-dir whose parent directories "
                "anyone may pass through, such as /var/lib/asyncmr"
            )

    def _give(self, directory: Path) -> None:
        directory.mkdir(exist_ok=True)
        os.chown(directory, self._entry.pw_uid, self._entry.pw_gid)

    def admit(self, job_directory: Path, log: Path) -> None:
        """Make what an attempt will write to."""
        self._give(job_directory)
        log.parent.mkdir(exist_ok=True)
        log.parent.chmod(_PASSAGE)
        log.touch()
        os.chown(log, self._entry.pw_uid, self._entry.pw_gid)

    def assume(self) -> None:
        """Become this account for good. A runner does so before it loads any of a job's code."""
        entry = self._entry
        os.setgroups(self._groups)
        os.setgid(entry.pw_gid)
        os.setuid(entry.pw_uid)
        os.umask(0o022)
        os.environ.update(HOME=entry.pw_dir, USER=self.name, LOGNAME=self.name)
