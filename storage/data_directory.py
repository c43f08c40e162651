"""Locks a server's data directory, and checks that it has the right role and format.

A directory belongs to one process at a time, one role and one cluster. Its `identity.json` records
the role, the cluster and the format of all that is stored in it:
{"format": 1, "role": "worker", "id": "5f0c...", "cluster": "9be1...", "name": "w1"}
"""

import fcntl
import os
import secrets
from pathlib import Path

import msgspec

from asyncmr.base import durable
from asyncmr.base.errors import Conflict

FORMAT = 1


class Identity(msgspec.Struct):
    format: int
    role: str
    id: str
    cluster: str | None = None
    name: str | None = None


class DataDirectory:
    """An open data directory, locked against other processes until `close`."""

    def __init__(self, path: Path, role: str) -> None:
        self.path = path.absolute()
        durable.make_directories(self.path, 0o700)
        self.identity_path = self.path / "identity.json"
        self._lock = (self.path / "lock").open("a+")
        try:
            self._take_lock()
            self.identity = self._read_identity(role)
        except BaseException:
            self.close()
            raise

    def _take_lock(self) -> None:
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            holder = (self.path / "lock").read_text().strip()
            raise Conflict(
                f"the data directory {self.path} is in use by another process (pid {holder}); "
                "give each process its own --data-dir"
            ) from None
        self._lock.truncate(0)
        os.write(self._lock.fileno(), f"{os.getpid()}\n".encode())

    def _read_identity(self, role: str) -> Identity:
        if not self.identity_path.exists():
            return Identity(FORMAT, role, secrets.token_hex(16))
        try:
            identity = msgspec.json.decode(self.identity_path.read_bytes(), type=Identity)
        except msgspec.DecodeError as error:
            raise Conflict(f"{self.identity_path} is damaged: {error}") from None
        if identity.format > FORMAT:
            raise Conflict(
                f"{self.path} has format {identity.format}, from a newer asyncmr; "
                f"this one reads up to format {FORMAT}"
            )
        if identity.role != role:
            raise Conflict(f"{self.path} is a {identity.role}'s data directory, not a {role}'s")
        return identity

    def bind(self, cluster: str | None, name: str | None = None) -> None:
        """Durably record the cluster, and the worker's name, that this directory belongs to."""
        bound = msgspec.structs.replace(self.identity, cluster=cluster, name=name)
        if bound != self.identity or not self.identity_path.exists():
            durable.write(self.identity_path, msgspec.json.encode(bound) + b"\n")
            self.identity = bound

    def close(self) -> None:
        self._lock.close()
