"""Builds the SSL contexts for servers and clients that use TLS."""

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
    """The PEM files for TLS. If `authority` is given, it replaces the system's trusted list."""

    certificate: Path | None = None
    key: Path | None = None
    authority: str | None = None

    def serving(self) -> "ssl.SSLContext | None":
        """Returns the context for a server, or None if it has no certificate and serves HTTP."""
        import ssl

        if self.certificate is None:
            if self.key:
                raise InvalidRequest("--tls-key goes with --tls-cert")
            return None
        return self._with_certificate(ssl.create_default_context(ssl.Purpose.CLIENT_AUTH))

    def calling(self) -> "ssl.SSLContext":
        """Returns the context for a client that shows its certificate, if it has one."""
        return self._with_certificate(trusting.__wrapped__(self.authority))

    def _with_certificate(self, context: "ssl.SSLContext") -> "ssl.SSLContext":
        try:
            if self.certificate:
                context.load_cert_chain(self.certificate, self.key)
        except OSError as error:
            raise InvalidRequest(f"cannot use {self.certificate} and its key: {error}") from None
        return context


def given_authority(path: str | os.PathLike[str] | None = None) -> str | None:
    """Returns the file of the authority to trust: `path`, or else `ASYNCMR_TLS_CA`."""
    path = path or os.environ.get("ASYNCMR_TLS_CA")
    return os.path.abspath(path) if path else None


@cache
def trusting(authority: str | None) -> "ssl.SSLContext":
    """Returns a client context that trusts `authority`, or the system's list if that is None."""
    import ssl

    try:
        return ssl.create_default_context(cafile=authority)
    except OSError as error:
        raise InvalidRequest(f"cannot read the certificates in {authority}: {error}") from None
