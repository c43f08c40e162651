"""The `asyncmr` command. Heavy modules are imported by the commands that need them."""

import atexit
import gc
import os
import signal
import sys
from typing import Annotated

import typer

from asyncmr import __version__, errors
from asyncmr.cli import admin, check, execute, fs, job, run, servers, streaming
from asyncmr.cli.common import new_app

app = new_app("Replicated storage and MapReduce, in Python.")
app.command("run")(run.run)
app.command("check")(check.check)
app.command("streaming")(streaming.streaming)
app.command("exec", context_settings={"allow_interspersed_args": False})(execute.execute)
app.add_typer(fs.app, name="fs")
app.add_typer(job.app, name="job")
app.add_typer(admin.app, name="admin")
for command in servers.cluster, servers.coordinator, servers.worker:
    app.command()(command)


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"asyncmr {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    pass


def main() -> None:
    gc.set_threshold(200_000)  # Imports make many objects and no garbage.
    atexit.register(gc.freeze)  # Nor is a last collection worth waiting for.
    for number in signal.SIGTERM, signal.SIGHUP:
        if signal.getsignal(number) != signal.SIG_IGN:  # As under nohup.
            signal.signal(number, signal.default_int_handler)  # Clean up as after Ctrl-C.
    try:
        match sys.argv[1:]:
            case "streaming", *words:
                streaming.run(words)
            case "fs", *words:
                app(["fs", *fs.respelled(words)], prog_name="asyncmr")
            case _:
                app(prog_name="asyncmr")
    except KeyboardInterrupt:
        sys.exit(130)
    except BrokenPipeError:  # As after `| head`.
        os._exit(1)
    except (errors.Error, OSError) as error:
        is_system = isinstance(error, OSError) and error.filename
        message = (
            f"{error.filename}: {error.strerror}"
            if isinstance(error, OSError) and is_system
            else error
        )
        print(f"asyncmr: {message}", file=sys.stderr)
        sys.exit(2 if isinstance(error, errors.InvalidRequest) else 1)
