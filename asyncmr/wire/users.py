"""Users: what the holder of a named token may do, and how a server recognizes one.

A user's token is derived from the cluster's token and a stored nonce. So the metadata holds no
secret, and any server that has the cluster's token and the list of users can check one.
"""

import hashlib
import hmac
import re
import time
from collections.abc import Iterable
from typing import get_args

from msgspec import Struct

from asyncmr.base import paths
from asyncmr.base.errors import Forbidden, Unauthorized
from asyncmr.wire import tokens
from asyncmr.wire.api import Role

_RANKS = {role: rank for rank, role in enumerate(get_args(Role))}


class User(Struct, frozen=True, omit_defaults=True):
    """It is stored, so a new field needs a default."""

    name: str
    role: Role
    paths: tuple[str, ...] = ()  # Directories, and prefixes such as `table://sales-`. Empty: all.
    created: float = 0.0
    expires: float | None = None
    nonce: str = ""  # Tells apart tokens of one name. Only the cluster's own token has none.

    @property
    def is_named(self) -> bool:
        """Whether this is a named token, and not the cluster's own."""
        return bool(self.nonce)

    @property
    def has_expired(self) -> bool:
        return self.expires is not None and time.time() >= self.expires

    def has_role(self, role: Role) -> bool:
        return _RANKS[self.role] >= _RANKS[role]

    def reaches(self, target: str) -> bool:
        """`target` is a normalized path, a URL such as `table://sales`, or an outside path."""
        if not self.paths:
            return True
        if paths.resource_of(target):
            return target.startswith(self.paths)
        is_ordinary = target.startswith("/") and not paths.is_within(target, paths.SYSTEM)
        return is_ordinary and any(paths.is_within(target, own) for own in self.paths)

    def sees(self, path: str, is_directory: bool) -> bool:
        """Whether a listing shows a path. It shows the directories that lead into the reach."""
        leads_there = is_directory and any(paths.is_within(own, path) for own in self.paths)
        return leads_there or path == "/" or self.reaches(path)

    def check_role(self, role: Role) -> None:
        if not self.has_role(role):
            raise Forbidden(f"this needs the role {role}, and {self.name} has {self.role}")

    def check_reach(self, target: str) -> None:
        if not self.reaches(target):
            raise self.out_of_reach(paths.without_passwords(target))

    def out_of_reach(self, what: str) -> Forbidden:
        return Forbidden(f"{what} is outside the paths of {self.name}: {', '.join(self.paths)}")


ADMIN = User("admin", "admin")  # Whoever has the cluster's own token.


def name_in(token: str) -> str | None:
    """The user's name, if this has the form of a named token."""
    return found[1] if (found := re.fullmatch(r"([\w.@-]+)\.[0-9a-f]{48}", token)) else None


def _digest(secret: str) -> bytes:
    """Secrets are looked up by their digests, so that the time of a lookup tells nothing."""
    return hashlib.sha256(secret.encode(errors="replace")).digest()


class UnknownToken(Unauthorized):
    """Unlike one that has expired, it may have been sent in the wrong way."""


class Keyring:
    """The tokens that are valid now."""

    def __init__(self, cluster_token: str, users: Iterable[User] = ()) -> None:
        self._cluster_token = cluster_token
        # Not the token itself, with which the credentials of tasks are signed.
        self._key = hmac.digest(b"users", cluster_token.encode(), "sha256")
        self.replace(users)

    def replace(self, users: Iterable[User]) -> None:
        self.users = list(users)
        secrets = {self.token_of(user): user for user in [ADMIN, *self.users]}
        self._by_nonce = {user.nonce: user for user in secrets.values()}
        self._by_token = {_digest(token): user for token, user in secrets.items()}
        self._by_cookie = {_digest(tokens.page_cookie(t)): user for t, user in secrets.items()}

    def token_of(self, user: User) -> str:
        if not user.is_named:
            return self._cluster_token
        return f"{user.name}.{hmac.digest(self._key, user.nonce.encode(), 'sha256')[:24].hex()}"

    def user_of(self, token: str) -> User:
        if not (user := self._by_token.get(_digest(token))):
            raise UnknownToken("the token is missing or wrong")
        self.check_valid(user)
        return user

    def user_of_cookie(self, cookie: str) -> User | None:
        user = self._by_cookie.get(_digest(cookie))
        return user if user and not user.has_expired else None

    def named(self, name: str) -> User | None:
        return next((user for user in [ADMIN, *self.users] if user.name == name), None)

    def is_revoked(self, user: User) -> bool:
        return user.nonce not in self._by_nonce

    def check_valid(self, user: User) -> None:
        """For a connection that stays open, which may outlast its token."""
        if self.is_revoked(user):
            raise Unauthorized(f"the token of {user.name} has been revoked")
        if user.has_expired:
            raise Unauthorized(f"the token of {user.name} has expired")
