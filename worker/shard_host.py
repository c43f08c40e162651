"""Starts a worker's shard host when the coordinator first has a shard for it, and is its `main`.

The host reads its settings from its standard input, and exits when the worker's end of that closes.
"""

import asyncio
import gc
import logging
import os
import pickle
import resource
import signal
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress

import uvloop

from asyncmr.base.errors import Error
from asyncmr.shards import host
from asyncmr.shards.host import Facilities, HostConfig, Kinds

log = logging.getLogger("asyncmr")
_RESTART_S = 1.0


class ShardHostProcess:
    def __init__(self, config: Callable[[], HostConfig]) -> None:
        self._config = config
        self._process: subprocess.Popen[bytes] | None = None
        self._started_at = -_RESTART_S

    def start(self) -> None:
        """Does nothing if the host is running, or has only just failed to."""
        now = asyncio.get_running_loop().time()
        if (self._process and self._process.poll() is None) or now < self._started_at + _RESTART_S:
            return
        self.stop()
        self._started_at = now
        try:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__],
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
            )
            assert self._process.stdin
            self._process.stdin.write(pickle.dumps((self._config(), log.getEffectiveLevel())))
        except OSError as error:
            log.error("cannot start the shard host: %s", error)

    def stop(self) -> None:
        if process := self._process:
            self._process = None
            with process:
                process.kill()


def kinds(facilities: Facilities) -> Kinds:
    from asyncmr.search.shard import IndexShards  # The worker never loads tantivy or RocksDB.
    from asyncmr.tables.region import Regions
    from asyncmr.topics.partition import Partitions

    return {
        "table": Regions(facilities).new,
        "topic": Partitions(facilities).new,
        "index": IndexShards(facilities).new,
    }


async def serve(config: HostConfig) -> None:
    await asyncio.to_thread(host.clear_folders, config.data_directories)
    async with host.running(config, kinds) as running:
        gc.freeze()
        await running.keep_leases()


def _exit_with_worker() -> None:
    os.read(sys.stdin.fileno(), 1)
    os._exit(0)


def _main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C stops the worker, which stops the host.
    try:
        config, level = pickle.load(sys.stdin.buffer)
    except EOFError:
        return  # The worker has died already.
    threading.Thread(target=_exit_with_worker, daemon=True).start()
    logging.basicConfig(level=level, format="%(asctime)s %(levelname)s %(message)s")
    with suppress(OSError, ValueError):  # Each region keeps its files open.
        most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    gc.set_threshold(20_000)
    try:
        uvloop.run(serve(config))
    except Error as error:
        log.error("the shard host cannot run: %s", error)
    os._exit(0)


if __name__ == "__main__":
    _main()
