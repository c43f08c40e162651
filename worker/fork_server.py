"""The process that runners are forked from: warm, single-threaded, and free of user code.

The daemon sends it a socket, and it forks a runner that talks on that socket. It reports each
start and exit. When the daemon's end closes, however the daemon died, it kills them all.
"""

import gc
import importlib
import os
import select
import signal
import socket
import struct
import subprocess
import sys
from contextlib import suppress

from asyncmr.worker import thread_limits

# Whether it has exited, the process id, and the exit code.
REPORT = struct.Struct("?ii")
# The standard library would otherwise import these again in every runner.
_LOADED_ON_USE = "zipfile", "encodings.cp437", "encodings.idna", "encodings.ascii"
_SECRETS = "ASYNCMR_TOKEN", "ASYNCMR_ETCD_USER"  # All servers may share one file of settings.
_ARROW = "--with-arrow"
_FOR_BATCH_JOBS = "asyncmr.worker.runner.batch.step", "pyarrow.acero"  # They take half a second.
ForkServer = tuple[subprocess.Popen[bytes], socket.socket]


def start(with_arrow: bool = False) -> ForkServer:
    """`with_arrow` has it import what batch jobs need, for tasks of one CPU."""
    ours, theirs = socket.socketpair()
    environment = {name: value for name, value in os.environ.items() if name not in _SECRETS}
    environment["PYTHONHASHSEED"] = "0"
    if with_arrow:  # A process that forks must have no other threads.
        environment |= thread_limits.variables(1) | {
            "JE_ARROW_MALLOC_CONF": "background_thread:false"
        }
    with theirs:
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__, str(theirs.fileno()), *[_ARROW] * with_arrow],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            pass_fds=[theirs.fileno()],
            env=environment,
            start_new_session=True,  # So that it outlives a signal to the worker's group.
        )
    return process, ours


def stop(process: subprocess.Popen[bytes], channel: socket.socket) -> None:
    """The fork server kills its runners, waits for them, and exits."""
    with suppress(OSError):
        channel.shutdown(socket.SHUT_RDWR)
    channel.close()
    process.wait()


def kill_group(pid: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(pid, signal.SIGKILL)


def _serve(daemon: socket.socket, with_arrow: bool) -> None:
    from asyncmr.worker.runner import main

    for name in _LOADED_ON_USE:
        importlib.import_module(name)
    for name in _FOR_BATCH_JOBS if with_arrow else ():
        with suppress(Exception):  # A task will meet the same error, and report it.
            importlib.import_module(name)
    gc.freeze()  # The collector would otherwise touch, and so copy, every page after a fork.
    woken, wake = socket.socketpair()
    wake.setblocking(False)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    signal.set_wakeup_fd(wake.fileno())
    runners: set[int] = set()
    try:
        while True:
            if woken in select.select([daemon, woken], [], [])[0]:
                woken.recv(4096)
                while runners and (exited := os.waitpid(-1, os.WNOHANG))[0]:
                    pid, status = exited
                    runners.remove(pid)
                    kill_group(pid)
                    daemon.sendall(REPORT.pack(True, pid, os.waitstatus_to_exitcode(status)))
                continue
            descriptors = socket.recv_fds(daemon, 1, 1)[1]
            if not descriptors:
                return
            with socket.socket(fileno=descriptors[0]) as channel:
                channel.set_inheritable(False)
                if (pid := os.fork()) == 0:
                    try:
                        os.setpgid(0, 0)
                        signal.set_wakeup_fd(-1)
                        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
                        for inherited in daemon, woken, wake:
                            inherited.close()
                        main.serve(channel)
                    finally:
                        os._exit(1)
            with suppress(OSError):  # Both sides set it, so that it holds whichever runs first.
                os.setpgid(pid, pid)
            runners.add(pid)
            daemon.sendall(REPORT.pack(False, pid, 0))
    finally:
        for pid in runners:
            kill_group(pid)
        for pid in runners:
            os.waitpid(pid, 0)


if __name__ == "__main__":
    gc.set_threshold(50_000, 20, 20)  # Jobs make many short-lived tuples and few cycles.
    with suppress(ConnectionError):
        _serve(socket.socket(fileno=int(sys.argv[1])), _ARROW in sys.argv)
    os._exit(0)
