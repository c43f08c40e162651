"""The cluster's token, and the narrower credentials that are derived from it."""

import hmac
import os
import secrets
from pathlib import Path

from asyncmr.base import durable
from asyncmr.base.errors import InvalidRequest, Unauthorized

DEFAULT_PORT = 8470


def home() -> Path:
    """Where data directories and the token are kept by default."""
    return Path(os.environ.get("ASYNCMR_HOME") or Path.home() / ".asyncmr")


def stored_token_path() -> Path:
    return home() / "token"


def new_token() -> str:
    return secrets.token_hex(24)


def given_token(token_file: Path | None = None) -> str | None:
    """Reads the token from `token_file`, `ASYNCMR_TOKEN_FILE` or `ASYNCMR_TOKEN`, in that order."""
    if token_file is None and (named := os.environ.get("ASYNCMR_TOKEN_FILE")):
        token_file = Path(named)
    if token_file is None:
        token = os.environ.get("ASYNCMR_TOKEN", "").strip()
        return checked_token(token) if token else None
    return checked_token(token_file.read_text(errors="replace").strip())


def checked_token(token: str) -> str:
    if not (token and token.isascii() and token.isprintable()):
        raise InvalidRequest("a token must be one line of ASCII text, and not empty")
    return token


def find_token(token_file: Path | None = None) -> str:
    """Returns the token that was given, or else the stored one. Raises if there is neither."""
    if token := given_token(token_file):
        return token
    if stored_token_path().exists():
        return find_token(stored_token_path())
    raise Unauthorized("no token: set ASYNCMR_TOKEN or give --token-file")


def store_token_once() -> str:
    """Returns the stored token, after creating it if there is none."""
    path = stored_token_path()
    durable.make_directories(path.parent, 0o700)
    if not path.exists():
        draft = path.with_name(f"token.{os.getpid()}")
        with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "w") as file:
            file.write(new_token() + "\n")
        durable.sync(draft)
        try:
            os.link(draft, path)  # Unlike a rename, this cannot replace another process's token.
        except FileExistsError:
            pass
        finally:
            draft.unlink()
        durable.sync(path.parent)
    return find_token(path)


def matches(offered: str, expected: str) -> bool:
    return hmac.compare_digest(offered.encode(errors="replace"), expected.encode())


def credential(token: str, subject: str) -> str:
    """Signs `subject` with the token. The result can be checked, but does not reveal the token."""
    proof = hmac.new(token.encode(), subject.encode(errors="replace"), "sha256")
    return f"{subject}:{proof.hexdigest()}"


def page_cookie(token: str) -> str:
    """Derives the status page's cookie from the token.

    A browser sends a cookie to every port of a host, so it must not work as the token or as a
    credential.
    """
    return hmac.new(b"status page", token.encode(), "sha256").hexdigest()


def subject_of(offered: str, token: str) -> str | None:
    """Returns the subject of a credential, or None if its signature is wrong."""
    subject = offered.rpartition(":")[0]
    return subject if subject.isascii() and matches(offered, credential(token, subject)) else None
