"""How a worker is set up, and what it finds out about its machine."""

import os
import socket
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit

import psutil

from asyncmr.errors import Unavailable


def machine_cpus() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def machine_memory_bytes() -> int:
    return psutil.virtual_memory().total


def address_toward(url: str) -> str:
    """The address of the interface that reaches `url`. No packet is sent."""
    parts = urlsplit(url)
    try:
        found = socket.getaddrinfo(parts.hostname, parts.port or 80, type=socket.SOCK_DGRAM)
        family, kind, _, _, address = min(found, key=lambda entry: entry[0] != socket.AF_INET)
        with socket.socket(family, kind) as probe:
            probe.connect(address)
            return str(probe.getsockname()[0])
    except OSError as error:
        raise Unavailable(f"no route to the coordinator at {url}: {error}") from None


@dataclass
class WorkerConfig:
    coordinator: str
    token: str
    data_directories: list[Path]
    name: str | None = None
    listen: tuple[str, int] | None = None
    advertise: str | None = None
    rack: str = "default"
    slots: int = field(default_factory=machine_cpus)
    memory_bytes: int = field(default_factory=machine_memory_bytes)
    scan_bytes_per_s: int = 8 << 20
