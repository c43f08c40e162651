"""The engine behind `asyncmr.run`: a coordinator and a worker inside the calling process.

Tasks still run in runner processes, one for each core.
"""

import os
import sys
import tempfile
from collections.abc import AsyncIterator, Iterator
from contextlib import ExitStack, asynccontextmanager, closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

from asyncmr.base import paths
from asyncmr.wire import tokens
from asyncmr.wire.option_types import JobOptions
from asyncmr.worker import fork_server

if TYPE_CHECKING:
    from asyncmr.client.blocking import Client
    from asyncmr.client.result import Result


@contextmanager
def cluster(started: fork_server.ForkServer, slots: int | None = None) -> Iterator["Client"]:
    """Start a coordinator and one worker, and remove all that they stored afterwards.

    The caller starts the fork server, so that it loads on another core while aiohttp loads here.
    """
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="asyncmr-")))
        stack.callback(fork_server.stop, *started)

        from asyncmr.base.event_loops import LoopThread
        from asyncmr.client.blocking import Client

        token = tokens.new_token()
        loop = stack.enter_context(closing(LoopThread()))
        url = stack.enter_context(loop.entered(_servers(folder, token, slots, started)))
        yield stack.enter_context(Client(url, token=token))


@asynccontextmanager
async def _servers(
    folder: Path, token: str, slots: int | None, started: fork_server.ForkServer
) -> AsyncIterator[str]:
    from asyncmr.coordinator import server
    from asyncmr.coordinator.config import CoordinatorConfig
    from asyncmr.worker import daemon
    from asyncmr.worker.config import WorkerConfig, named_gpus

    # A caller that holds the GIL silences both sides, and the one worker cannot be replaced.
    config = CoordinatorConfig(
        token, folder / "coordinator", ("127.0.0.1", 0), worker_timeout_s=3600
    )
    async with server.running(config) as coordinator:
        worker_config = WorkerConfig([coordinator.url], token, [folder / "worker"], name="local")
        worker_config.slots = slots or worker_config.slots
        worker_config.gpus = named_gpus(os.environ.get("ASYNCMR_GPUS"))
        # Environments outlast this run.
        worker_config.environments = tokens.home().absolute() / "environments"
        worker_config.preloads_arrow = False  # That pays only from the second job on.
        async with daemon.running(worker_config, started) as worker:
            await worker.joined()
            try:
                yield coordinator.url
            finally:
                await coordinator.jobs.wind_up()
                coordinator.members.stop_listening()


def localized(inputs: Any) -> Any:
    """Turn inputs, in any shape that `submit` takes, into `file:` paths on this machine."""
    return paths.mapped(paths.as_local, inputs)


def run(job: Any, input: Any, output: Any = None, **options: Unpack[JobOptions]) -> "Result":
    """Run a job on local files, using every core.

    Without `output`, the result can be iterated for its (key, value) pairs.
    """
    input, output = localized(input), output and paths.as_local(output)
    with cluster(fork_server.start()) as client:
        try:
            result = client.run(job, input, output, **options)
        finally:
            logs = "".join(client.job(status.id).logs() for status in client.jobs())
            print(logs, end="", file=sys.stderr)
        for warning in result.status.warnings:
            print(f"warning: {warning}", file=sys.stderr)
        result.logs = logs
        return result
