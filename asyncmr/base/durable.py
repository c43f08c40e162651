"""File operations that sync to disk, so that their changes survive a crash."""

import fcntl
import os
from contextlib import suppress
from pathlib import Path


def sync_descriptor(descriptor: int) -> None:
    # On macOS, fsync leaves the data in the drive's cache. Some file systems there offer no more.
    if full_sync := getattr(fcntl, "F_FULLFSYNC", None):
        with suppress(OSError):
            fcntl.fcntl(descriptor, full_sync)
            return
    os.fsync(descriptor)


def sync(path: str | Path) -> None:
    """Flush a file's bytes, or a directory's names."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        sync_descriptor(descriptor)
    finally:
        os.close(descriptor)


def make_directories(path: Path, mode: int = 0o777) -> None:
    if not path.is_dir():
        make_directories(path.parent)
        path.mkdir(mode, exist_ok=True)
        sync(path.parent)


def rename(draft: Path, path: Path) -> None:
    """Sync `draft`, rename it to `path`, and sync the directory."""
    sync(draft)
    os.replace(draft, path)
    sync(path.parent)


def write(path: Path, content: bytes) -> None:
    """Replace a file's content atomically and durably."""
    draft = path.with_name(path.name + ".draft")
    draft.write_bytes(content)
    rename(draft, path)
