"""Keeps the named tokens in the metadata."""

import re
import secrets
import time

from msgspec.msgpack import Decoder, encode

from asyncmr.base import globs, limits, paths
from asyncmr.base.errors import AlreadyExists, InvalidRequest, NotFound, TooLarge
from asyncmr.base.units import parse_duration
from asyncmr.storage.metadata.database import Transaction
from asyncmr.wire.api import CreateToken
from asyncmr.wire.users import ADMIN, User

_USER = Decoder(User)
_NAME_PREFIX = re.compile(r"[A-Za-z0-9_.-]{0,200}")


def everyone(tx: Transaction) -> list[User]:
    return list(map(_USER.decode, tx.column("SELECT record FROM tokens ORDER BY name")))


def new_user(wanted: CreateToken) -> User:
    if wanted.role == "admin" and wanted.paths:
        raise InvalidRequest("an admin can make any other token, so it cannot be kept to paths")
    now = time.time()
    lifetime_s = None if wanted.expires is None else parse_duration(wanted.expires)
    if lifetime_s == 0:
        raise InvalidRequest(
            "a token cannot expire at once; leave out `expires` for one that lasts"
        )
    reach = tuple(dict.fromkeys(map(_checked_prefix, wanted.paths or ())))
    expires = lifetime_s and now + lifetime_s
    return User(wanted.name, wanted.role, reach, now, expires, secrets.token_hex(16))


def _checked_prefix(prefix: str) -> str:
    if (resource := paths.resource_of(prefix)) and _NAME_PREFIX.fullmatch(resource.name):
        return prefix
    if not prefix.startswith("/") or globs.fixed_part(prefix) != prefix:
        raise InvalidRequest(
            f"a token's path is a directory such as /sales, or the start of names such as "
            f"table://sales-, with no wildcard; not {prefix!r:.80}"
        )
    if paths.is_within(path := paths.normalize(prefix), paths.SYSTEM):
        raise InvalidRequest(f"a token's path cannot be in {paths.SYSTEM}")
    return path


def create(tx: Transaction, user: User) -> None:
    if user.name == ADMIN.name:
        raise AlreadyExists("admin is the name of the cluster's own token")
    if tx.rows("SELECT 1 FROM tokens WHERE name = ?", user.name):
        raise AlreadyExists(f"there is a token named {user.name} already; revoke it first")
    if tx.value("SELECT count() FROM tokens") >= limits.TOKENS:
        raise TooLarge(f"a cluster may have at most {limits.TOKENS:,} tokens")
    tx.rows("INSERT INTO tokens VALUES (?, ?)", user.name, encode(user))
    tx.users = everyone(tx)


def revoke(tx: Transaction, name: str) -> str:
    if name == ADMIN.name:
        raise InvalidRequest("to change the cluster's own token, restart every server with another")
    if not tx.rows("DELETE FROM tokens WHERE name = ? RETURNING name", name):
        raise NotFound(f"there is no token named {name!r:.80}")
    tx.users = everyone(tx)
    return name
