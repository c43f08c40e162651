"""Disks that are soon full."""

import shutil
import subprocess

import pytest

UNSHARE = "unshare", "--map-root-user", "--mount"
can_mount = pytest.mark.skipif(
    not shutil.which("unshare") or subprocess.run([*UNSHARE, "true"]).returncode != 0,
    reason="a small disk needs a mount namespace",
)


def on_small_disk(name, size):
    """A command prefix. The mount is the server's own, and goes with it."""
    script = f'mkdir {name} && mount -t tmpfs -o size={size} tmpfs {name} && exec "$@"'
    return *UNSHARE, "sh", "-c", script, "sh"
