"""Decides which paths, jobs and checkpoints a user may touch, where that takes the metadata."""

import re
from collections.abc import Iterator

from asyncmr.base import globs, paths
from asyncmr.base.errors import Forbidden
from asyncmr.continuous import checkpoints
from asyncmr.continuous.checkpoints import Checkpoint
from asyncmr.storage.metadata import namespace
from asyncmr.storage.metadata.database import Transaction
from asyncmr.wire.api import Role
from asyncmr.wire.users import User

_IN_SYSTEM = re.compile(rf"({re.escape(paths.SYSTEM)}/[^/]+)/([^/]+)")


def _is_kept_to_own_jobs(user: User, role: Role) -> bool:
    return user.role != "admin" and (role != "read" or bool(user.paths))


def is_guarded(user: User, role: Role, path: str) -> bool:
    """Whether `check_path` needs the metadata.

    The system directory holds code that will run, and results that a client will unpickle. So even
    a token without paths may change only its own files there.
    """
    return _is_kept_to_own_jobs(user, role) and paths.is_within(path, paths.SYSTEM)


def check_path(tx: Transaction, user: User, role: Role, path: str) -> None:
    """`role` is "read" if the path is only to be read."""
    if not is_guarded(user, role, path):
        user.check_reach(path)
    elif not _owns(tx, user, role, path):
        raise Forbidden(f"{path} does not belong to a job of {user.name}")


def _owns(tx: Transaction, user: User, role: Role, path: str) -> bool:
    folder, name = found.groups() if (found := _IN_SYSTEM.match(path)) else ("", "")
    if folder == paths.STAGING:
        return user.has_role("run") and name.rpartition(".")[0] == user.name
    if folder == paths.RESULTS:
        return _is_own_job(tx, user, name)
    if folder == paths.CONTINUOUS_REJECTS:
        return role == "read" and sees_checkpoint(user, checkpoints.find(tx, name))
    return False


def check_pattern(tx: Transaction, user: User, pattern: str) -> None:
    """Check that all that could match an input may be read."""
    check_path(tx, user, "read", globs.fixed_part(pattern) if pattern.startswith("/") else pattern)


def _is_own_job(tx: Transaction, user: User, job_id: str) -> bool:
    return bool(tx.rows("SELECT 1 FROM jobs WHERE id = ? AND owner = ?", job_id, user.nonce))


def check_job(tx: Transaction, user: User, role: Role, job_id: str) -> None:
    """A job's status and logs may show any path, so a token with paths sees only its own jobs."""
    if _is_kept_to_own_jobs(user, role) and not _is_own_job(tx, user, job_id):
        raise Forbidden(f"{job_id!r:.80} is not a job of {user.name}")


def sees_checkpoint(user: User, checkpoint: Checkpoint | None) -> bool:
    if not checkpoint:
        return not user.paths
    return all(map(user.reaches, filter(None, [checkpoint.input, checkpoint.output])))


def check_checkpoint(tx: Transaction, user: User, name: str) -> None:
    if (found := checkpoints.find(tx, name)) and not sees_checkpoint(user, found):
        raise user.out_of_reach(f"the checkpoint {name}")


class _VisibleTree(namespace.Tree):
    """The namespace, less all that a user may not see."""

    def __init__(self, tx: Transaction, user: User) -> None:
        super().__init__(tx)
        self._user = user

    def stat(self, path: str) -> paths.Node | None:
        node = super().stat(path)
        return node if node and self._user.sees(node.path, node.is_directory) else None

    def children(self, path: str) -> Iterator[paths.Node]:
        return (n for n in super().children(path) if self._user.sees(n.path, n.is_directory))


def tree_for(tx: Transaction, user: User, pattern: str) -> namespace.Tree:
    """The tree in which to match a pattern that has been checked."""
    is_whole = not user.paths or paths.is_within(pattern, paths.SYSTEM)
    return namespace.Tree(tx) if is_whole else _VisibleTree(tx, user)


def visible_children(
    tx: Transaction, user: User, path: str, after: str = "", limit: int | None = None
) -> list[namespace.Inode]:
    """The entries of a directory. Above the user's paths, only those that lead to them."""
    directory = namespace.get(tx, path)
    if user.reaches(path) or paths.is_within(path, paths.SYSTEM):
        return namespace.children(tx, directory, after, limit or -1)
    inner = path.rstrip("/") + "/"
    names = {own[len(inner) :].partition("/")[0] for own in user.paths if own.startswith(inner)}
    found = filter(
        None, (namespace.find(tx, inner + name) for name in sorted(names) if name > after)
    )
    return [inode for inode in found if user.sees(inner + inode.name, inode.is_directory)][:limit]
