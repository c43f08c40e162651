"""Runs a command as a filter. Its three pipes are polled together, so that none can deadlock."""

import codecs
import errno
import fcntl
import os
import re
import select
import shutil
import signal
import subprocess
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress

from asyncmr.jobs.streaming import Command
from asyncmr.worker.runner.failures import TaskError
from asyncmr.worker.runner.task import Task

_PIPE_BYTES = 1 << 20
_TRICKLE_BYTES = 32 << 10
_TAIL_BYTES = 2000
_LINGER_S = 2.0
_COUNTER = re.compile(rb"reporter:counter:([^,]*),([^,]*),\s*([-+]?[0-9]{1,18})\s*")


def run_filter(
    task: Task, command: Command, environment: dict[str, str], chunks: Iterable[bytes]
) -> Iterator[bytes]:
    """Feed `chunks` to the command, and yield what it prints. It need not read its input."""
    process, stderr = _start(task, command, environment), _Stderr(task)
    with process:
        try:
            yield from _exchange(task, process, iter(chunks), stderr)
        finally:
            process.kill()
    stderr.take(b"\n" * bool(stderr.partial))
    if process.returncode and not command.may_fail:
        raise TaskError(_failure(command, process.returncode, stderr.tail))


def _start(task: Task, command: Command, more: dict[str, str]) -> subprocess.Popen[bytes]:
    context = task.context
    environment = os.environ | {
        "PATH": f"{task.directory}:{os.environ.get('PATH', os.defpath)}",
        "PWD": str(task.directory),
        "ASYNCMR_JOB_ID": context.job_id,
        "ASYNCMR_ATTEMPT_ID": context.attempt_id,
        "ASYNCMR_WORKER": context.worker,
        "ASYNCMR_INPUT_PATH": context.input_path or "",
    }

    def spawn(*arguments: str) -> subprocess.Popen[bytes]:
        pipe = subprocess.PIPE
        return subprocess.Popen(
            arguments, bufsize=0, stdin=pipe, stdout=pipe, stderr=pipe, env=environment | more
        )

    program, *rest = command.arguments
    program = os.path.abspath(program) if os.path.isfile(program) else program
    try:
        return spawn(program, *rest)
    except OSError as error:
        if error.errno == errno.ENOEXEC:  # It has no #! line, so it is a shell script.
            return spawn("/bin/sh", shutil.which(program) or program, *rest)
        if error.errno not in (errno.ENOENT, errno.EACCES, errno.E2BIG):
            raise
        reason = _why_it_cannot_run(program) or error.strerror
        raise TaskError(f"cannot run `{command.text}`: {reason}") from None


def _exchange(
    task: Task, process: subprocess.Popen[bytes], chunks: Iterator[bytes], stderr: "_Stderr"
) -> Iterator[bytes]:
    assert process.stdin and process.stdout and process.stderr
    feed, out, err = (pipe.fileno() for pipe in (process.stdin, process.stdout, process.stderr))
    poll, open_pipes, unsent = select.poll(), {feed, out, err}, memoryview(b"")
    for pipe in open_pipes:
        os.set_blocking(pipe, False)
        poll.register(pipe, select.POLLOUT if pipe == feed else select.POLLIN)
        with suppress(AttributeError, OSError):  # Only Linux has it, up to a quota.
            fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)

    # A child that it left may still print its part of the output, or hold the pipes for ever.
    is_over, linger_left_s = False, _LINGER_S
    while open_pipes and not is_over:
        has_exited, moved, since = process.poll() is not None, 0, time.monotonic()
        is_over = has_exited and (out not in open_pipes or linger_left_s <= 0)
        for pipe, _ in poll.poll(0 if is_over else 50):
            size = 0
            if pipe != feed:
                size = len(data := os.read(pipe, _PIPE_BYTES))
                if pipe == err:
                    stderr.take(data)
                elif data:
                    paused = time.monotonic()
                    yield data
                    since += time.monotonic() - paused
            elif unsent := unsent or memoryview(next(filter(None, chunks), b"")):
                with suppress(BrokenPipeError):
                    size = os.write(feed, unsent)
                    unsent = unsent[size:]
            moved += size
            task.heartbeats += bool(size) and pipe != err
            if not size:
                poll.unregister(pipe)
                open_pipes.remove(pipe)
                if pipe == feed:
                    process.stdin.close()
        if 0 < moved < _TRICKLE_BYTES:
            time.sleep(0.001)  # Let the pipe fill, or each of its small writes would wake us.
        linger_left_s -= has_exited * (time.monotonic() - since)
    if out in open_pipes:
        task.warnings.append(
            f"a command left a child that still held its stdout after {_LINGER_S:g} s; "
            "whatever that printed later is lost, so `wait` for it"
        )
    process.wait()


class _Stderr:
    """Reads a command's stderr: applies its counter and status lines, and logs the rest."""

    def __init__(self, task: Task) -> None:
        self.partial = self.tail = b""
        self._task = task

    def take(self, data: bytes) -> None:
        whole, ending, self.partial = (self.partial + data).rpartition(b"\n")
        if len(self.partial) > _PIPE_BYTES:
            whole, ending, self.partial = whole + ending + self.partial, b"", b""
        text = whole + ending
        if b"reporter:" in text:
            text = b"".join(line for line in text.splitlines(True) if not self._is_report(line))
        self.tail = (self.tail + text)[-_TAIL_BYTES:]
        with suppress(OSError):
            os.write(2, text)

    def _is_report(self, line: bytes) -> bool:
        context = self._task.context
        if counter := _COUNTER.fullmatch(line):
            group, name = (part.decode(errors="replace").strip() for part in counter.group(1, 2))
            # Hadoop reserves no group named as ours is, and its jobs must run unchanged.
            context._increment("Job" if group == "job" else group, name, int(counter[3]))
        elif line.startswith(b"reporter:status:"):
            context.status = line.split(b":", 2)[2].decode(errors="replace").strip()
        else:
            return False
        self._task.heartbeats += 1
        return True


def _failure(command: Command, status: int, tail: bytes) -> str:
    how = f"exited with status {status}"
    if status < 0:
        how = f"was killed by signal {-status} ({signal.strsignal(-status)})"
    # The shell names a missing program itself, but not what is wrong with a script.
    scripts = (word for word in command.text.split() if os.path.isfile(word))
    if status in (2, 126, 127) and (
        reason := next(filter(None, map(_why_it_cannot_run, scripts)), None)
    ):
        how += f": {reason}"
    said = tail.decode(errors="replace").strip()
    return f"the command `{command.text}` {how}" + (said and f"\nits stderr ends:\n{said}")


def _why_it_cannot_run(program: str) -> str | None:
    """Explain why a program cannot run, if that can be told.

    The system says only "not found", whether the script is missing or its interpreter.
    """
    name = os.path.basename(program)
    path = program if os.path.isfile(program) else shutil.which(program)
    if path is None:
        return f"{program} is neither among the job's files nor on the worker's PATH"
    with suppress(OSError), open(path, "rb") as file:
        first = file.readline(1000)
        if first.startswith(codecs.BOM_UTF8 + b"#!"):
            return f"{name} has a BOM before its #! line; save it as UTF-8 without one"
        if first.startswith(b"#!") and first.endswith(b"\r\n"):
            return f"the #! line of {name} ends in CRLF; save it with Unix line endings (LF)"
        words = os.fsdecode(first[2:]).split()[:2] if first.startswith(b"#!") else []
        for needed in words if words and words[0].endswith("/env") else words[:1]:
            if not needed.startswith("-") and not shutil.which(needed):
                return f"the interpreter {needed}, which {name} names, is missing on the worker"
    return None
