"""Making changes on a local disk outlast a crash."""

import os
from pathlib import Path


def sync(path: str | Path) -> None:
    """Flush a file's bytes, or a directory's names."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def rename(draft: Path, path: Path) -> None:
    sync(draft)
    os.replace(draft, path)
    sync(path.parent)


def write(path: Path, content: bytes) -> None:
    draft = path.with_name(path.name + ".draft")
    draft.write_bytes(content)
    rename(draft, path)
