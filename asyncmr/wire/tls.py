"""Optional TLS."""

import os
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from asyncmr.base.errors import InvalidRequest

if TYPE_CHECKING:
    import ssl


@dataclass(frozen=True)
class Tls:
    """PEM files: what a server shows, and whom a client trusts in place of the system's list."""

    certificate: Path | None = None
    key: Path | None = None
    authority: str | None = None

    def serving(self) -> "ssl.SSLContext | None":
        import ssl

        if self.certificate is None:
            if self.key:
                raise InvalidRequest("--tls-key goes with --tls-cert")
            return None
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        try:
            context.load_cert_chain(self.certificate, self.key)
        except OSError as error:
            raise InvalidRequest(f"cannot use {self.certificate} and its key: {error}") from None
        return context


def given_authority(path: str | os.PathLike[str] | None = None) -> str | None:
    path = path or os.environ.get("ASYNCMR_TLS_CA")
    return os.path.abspath(path) if path else None


@cache
def trusting(authority: str | None) -> "ssl.SSLContext":
    import ssl

    try:
        return ssl.create_default_context(cafile=authority)
    except OSError as error:
        raise InvalidRequest(f"cannot read the certificates in {authority}: {error}") from None
