"""Manages what tasks print, which is kept in logs/JOB/ATTEMPT.log. Every function blocks."""

import glob
import os
import shutil
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from asyncmr.base import limits
from asyncmr.wire.protocol import Launch, LogPiece

_TAIL_BYTES = 64 * limits.KIB
_CUT = b"\n[asyncmr: the log passed its limit, and a part was dropped here]\n"
_trimming = threading.Lock()


def path_in(data_directory: Path, launch: Launch) -> str:
    """The batches of a continuous job share their logs, or there would be millions."""
    name = launch.attempt.rpartition(".")[0] if launch.is_continuous else launch.attempt
    return f"{data_directory}/logs/{launch.job.id}/{name}.log"


def _size(path: str | Path) -> int:
    with suppress(OSError):
        return os.path.getsize(path)
    return 0


def is_over_limit(path: str) -> bool:
    return _size(path) > limits.TASK_LOG_BYTES


def trim(path: str) -> None:
    """Drop the middle of a log that is over its limit. Nothing may append to it meanwhile."""
    with _trimming, suppress(OSError):
        if is_over_limit(path):
            with open(path, "r+b") as file:
                file.seek(-_TAIL_BYTES, os.SEEK_END)
                tail = file.read(_TAIL_BYTES)
                file.seek(file.truncate(limits.TASK_LOG_BYTES // 2))
                file.write(_CUT + tail)


def close(path: str) -> None:
    """Trim the log of an attempt that has ended, or delete it if it is empty."""
    with suppress(OSError):
        if os.path.getsize(path):
            trim(path)
        else:
            os.unlink(path)


def tail(path: str, size: int = 2000) -> str:
    with suppress(OSError), open(path, "rb") as file:
        file.seek(max(0, file.seek(0, os.SEEK_END) - size))
        return file.read(size).decode(errors="replace").strip()
    return ""


def of_job(data_directories: Iterable[Path], job: str) -> list[Path]:
    folders = [top / "logs" / job for top in data_directories]
    # Path.glob() would raise if a folder is removed as its job ends. glob.glob() does not.
    found = [folder / name for folder in folders for name in glob.glob("*.log", root_dir=folder)]
    return sorted(found, key=lambda path: [int(part) for part in path.name.split(".")[1:3]])


def texts(paths: list[Path], worker: str) -> Iterator[bytes]:
    for path in paths:
        with suppress(FileNotFoundError):
            if text := path.read_bytes():
                yield _headed(f"{path.stem} on {worker}", text)


def last_texts(paths: list[Path], worker: str, most_bytes: int) -> Iterator[bytes]:
    """As `texts`, but only the end of what they have together. Headings say what is left out."""
    earlier, found = list(paths), []
    while earlier and most_bytes:
        path = earlier.pop()
        with suppress(FileNotFoundError), path.open("rb") as file:
            skipped = file.seek(max(0, file.seek(0, os.SEEK_END) - most_bytes))
            if text := file.read(most_bytes):
                cut = f", without its first {skipped:,} bytes" * bool(skipped)
                found.append(_headed(f"{path.stem} on {worker}{cut}", text))
                most_bytes -= len(text)
    # An attempt that prints nothing has an empty log until shortly after its end.
    if left_out := sum(_size(path) > 0 for path in earlier):
        yield f"==> earlier logs on {worker} that are left out: {left_out:,} <==\n".encode()
    yield from reversed(found)


def _headed(heading: str, text: bytes) -> bytes:
    return f"==> {heading} <==\n".encode() + (text if text.endswith(b"\n") else text + b"\n")


def expire(data_directory: Path, keep_s: float, running_jobs: set[str]) -> None:
    for folder in data_directory.glob("logs/*"):
        with suppress(OSError):
            if folder.name not in running_jobs and folder.stat().st_mtime < time.time() - keep_s:
                shutil.rmtree(folder)


def read_on(path: Path, offset: int, is_last: bool) -> LogPiece:
    """The whole lines that a log has gained since `offset`."""
    text = b""
    with suppress(FileNotFoundError), path.open("rb") as file:
        if file.seek(0, os.SEEK_END) < offset:  # It has been trimmed.
            offset = limits.TASK_LOG_BYTES // 2
        file.seek(offset)
        text = file.read()
    text = text if is_last else text[: text.rfind(b"\n") + 1]
    return LogPiece(str(path), text, offset + len(text))
