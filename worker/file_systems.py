"""Names file systems, so that the coordinator can tell which workers share one."""

import socket
from pathlib import Path

# Containers on one machine have different host names, but the same kernel.
_BOOT_ID = Path("/proc/sys/kernel/random/boot_id")
try:
    _MACHINE = _BOOT_ID.read_text().strip()
except OSError:
    _MACHINE = socket.gethostname()


def name_of(device: int) -> str:
    return f"{_MACHINE}/{device:016x}"
