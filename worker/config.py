"""A worker's settings, and the detection of its machine's CPUs, memory and address."""

import os
import socket
import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit

from asyncmr.base.errors import InvalidRequest, Unavailable
from asyncmr.wire.tls import Tls


def machine_cpus(root: Path = Path("/")) -> int:
    cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    quotas = [
        *_cgroup_limits(root, "", "cpu.max"),
        *_cgroup_limits(root, "cpu", "cpu.cfs_quota_us", "cpu.cfs_period_us"),
    ]
    return max(1, min([cpus, *(quota // period for quota, period in quotas)]))


def machine_memory_bytes(root: Path = Path("/")) -> int:
    limits = [
        *_cgroup_limits(root, "", "memory.max"),
        *_cgroup_limits(root, "memory", "memory.limit_in_bytes"),
    ]
    total = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return min([total, *(limit for [limit] in limits)])


def _cgroup_limits(root: Path, controller: str, *names: str) -> Iterator[list[int]]:
    """Yield the numbers in these files for our cgroup and each of its ancestors.

    For cgroups version 2, `controller` is empty.
    """
    with suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, own = line.split(":", 2)
            for group in (
                [Path(own), *Path(own).parents] if controller in controllers.split(",") else []
            ):
                folder = root / "sys/fs/cgroup" / controller / group.relative_to("/")
                with suppress(OSError):
                    words = [word for name in names for word in (folder / name).read_text().split()]
                    if all(map(str.isdigit, words)):  # "max" and -1 are no limit.
                        yield list(map(int, words))


def named_gpus(given: str | None) -> list[str]:
    """Takes a number of devices, or their names with commas, such as `0,2` or `1,`."""
    if not (given or "").isdecimal():
        names = [name.strip() for name in (given or "").split(",") if name.strip()]
        if len(set(names)) < len(names):
            raise InvalidRequest(f"--gpus names a device twice: {given}")
        return names
    count, visible = int(given or 0), os.environ.get("CUDA_VISIBLE_DEVICES")
    names = [str(n) for n in range(count)] if visible is None else named_gpus(f"{visible},")
    if len(names) < count:
        raise InvalidRequest(f"--gpus is {count}, but CUDA_VISIBLE_DEVICES has only {len(names)}")
    return names[:count]


def address_toward(urls: list[str]) -> str:
    """The address of the interface that reaches the first URL with a route. No packet is sent."""
    parts = urlsplit(url := urls[0])
    try:
        found = socket.getaddrinfo(parts.hostname, parts.port or 80, type=socket.SOCK_DGRAM)
        family, kind, _, _, address = min(found, key=lambda entry: entry[0] != socket.AF_INET)
        with socket.socket(family, kind) as probe:
            probe.connect(address)
            return str(probe.getsockname()[0])
    except OSError as error:
        if urls[1:]:
            return address_toward(urls[1:])
        raise Unavailable(f"no route to the coordinator at {url}: {error}") from None


@dataclass
class WorkerConfig:
    coordinators: list[str]
    token: str
    data_directories: list[Path]
    name: str | None = None
    listen: tuple[str, int] | None = None
    advertise: str | None = None
    rack: str = "default"
    slots: int = field(default_factory=machine_cpus)
    memory_bytes: int = field(default_factory=machine_memory_bytes)
    scan_bytes_per_s: int = 8 << 20
    shard_port: int = 0
    shard_memory_bytes: int = 512 << 20
    gpus: list[str] = field(default_factory=list)  # As `CUDA_VISIBLE_DEVICES` names them.
    environments: Path | None = None  # By default in the first data directory.
    environment_bytes: int = 10 << 30
    # Elsewhere, pyarrow's libraries may not survive a fork.
    preloads_arrow: bool = sys.platform == "linux"
    run_as: str | None = None  # The account for tasks.
    token_file: Path | None = None
    tls: Tls = field(default_factory=Tls)
