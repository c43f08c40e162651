"""Submits a job from the command line and follows it, on a remote or an embedded cluster."""

import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

from asyncmr import kernel
from asyncmr.base import errors, paths
from asyncmr.cli import progress
from asyncmr.cli.common import connect, load_aiohttp, say
from asyncmr.cli.continuous_results import ContinuousResults
from asyncmr.engines import embedded
from asyncmr.worker import fork_server

if TYPE_CHECKING:
    from asyncmr.client.blocking import Client
    from asyncmr.client.job_handles import JobHandle


class Session:
    """A command's connection to the cluster that runs its job."""

    def __init__(self, client: "Client", is_embedded: bool, logs_to: TextIO | None) -> None:
        # An embedded cluster's logs are deleted when it stops, so they are always shown.
        self._logs_to = logs_to or (sys.stderr if is_embedded else None)
        self.client = client
        self.is_embedded = is_embedded

    def submit(self, job: Any, inputs: Any, output: str | None, **options: Any) -> "JobHandle":
        if self.is_embedded:
            inputs, output = embedded.localized(inputs), output and paths.as_local(output)
        return self.client.submit(job, inputs, output, **options)

    def follow(self, handle: "JobHandle", detach: bool = False) -> None:
        """Show progress until the job ends, and print its result if it has no output."""
        results = ContinuousResults(self.client)
        try:
            if detach and not handle.status().error:
                print(handle.id)
                return
            with progress.job() as show:
                results.print_until_end(handle, show)
                status = handle.wait(on_status=show)
        except BrokenPipeError:  # As after `| head`.
            handle.cancel()
            raise
        except KeyboardInterrupt:
            try:
                results.print_new(status := handle.cancel())
                say(f"job {handle.id} {status.state}")
            except (errors.Error, KeyboardInterrupt) as error:
                reason = str(error) or "the coordinator has not answered"
                say(f"job {handle.id} may still run to its end: {reason}")
            raise
        finally:
            if self._logs_to and not detach:
                print(handle.logs(), end="", file=self._logs_to, flush=True)
        progress.report(status)
        if paths.is_within(status.output, paths.RESULTS) and not status.checkpoint:
            try:
                with self.client.open(status.output) as result:
                    shutil.copyfileobj(result, sys.stdout.buffer, 1 << 20)
                    sys.stdout.flush()
            finally:
                self.client.delete(status.output, recursive=True)


@contextmanager
def session(
    url: str | None,
    token_file: Path | None,
    local: bool,
    slots: int | None = None,
    logs_to: TextIO | None = None,
) -> Iterator[Session]:
    """Connects to the cluster at `url`, or starts an embedded one if there is none to use."""
    if url and not local:
        say(f"running on the cluster at {url}")
        with connect(url, token_file) as client:
            yield Session(client, is_embedded=False, logs_to=logs_to)
        return
    say("running locally, on an embedded cluster" + ("" if local else ", since there is no --url"))
    if not kernel.IS_COMPILED:
        say(f"warning: {kernel.NOT_COMPILED}")
    started = fork_server.start()
    load_aiohttp()
    with embedded.cluster(started, slots) as client:
        yield Session(client, is_embedded=True, logs_to=logs_to)
