"""Ports that stay free while the process that is to listen on them starts, or restarts."""

import secrets
import socket
from collections import deque
from contextlib import suppress

# Below those that the system hands out for connections and for port 0.
_PORTS = range(20_000, 32_000)
_MOST_CLAIMS = 100
_claims = deque()


def free_port():
    """Holding the UDP port of the same number keeps other test processes from choosing it."""
    claim = socket.socket(type=socket.SOCK_DGRAM)
    _claims.append(claim)
    if len(_claims) > _MOST_CLAIMS:
        _claims.popleft().close()
    for _ in _PORTS:
        address = "127.0.0.1", secrets.choice(_PORTS)
        with suppress(OSError), socket.create_server(address):
            claim.bind(address)
            return address[1]
    raise AssertionError("no port is free")
