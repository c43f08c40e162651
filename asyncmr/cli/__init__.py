"""The `asyncmr` command. Heavy modules are imported by the commands that need them."""

import atexit
import gc
import os
import signal
import sys
import warnings
from importlib import import_module
from typing import Annotated, Any

import typer

from asyncmr import __version__
from asyncmr.base import errors
from asyncmr.cli.common import new_app

# Each command's module, and its function or group there.
_COMMANDS = {
    "run": ("run", "run"),
    "check": ("check", "check"),
    "streaming": ("streaming", "streaming"),
    "exec": ("execute", "execute"),
    "fs": ("fs", "app"),
    "job": ("job", "app"),
    "checkpoint": ("checkpoint", "app"),
    "table": ("table", "app"),
    "topic": ("topic", "app"),
    "index": ("index", "app"),
    "search": ("search", "search"),
    "admin": ("admin", "app"),
    "cluster": ("coordinator", "cluster"),
    "coordinator": ("coordinator", "coordinator"),
    "worker": ("worker", "worker"),
    "gateway": ("gateway", "app"),
}
# These commands take arguments that typer must pass through unparsed.
_PARSING = {"exec": {"allow_interspersed_args": False}, "streaming": {"allow_extra_args": True}}


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"asyncmr {__version__}")
        raise typer.Exit


def _global_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    pass


def _load(module: str, name: str) -> Any:
    return getattr(import_module(f"asyncmr.cli.{module}"), name)


def _dispatch(words: list[str]) -> None:
    """Runs the command that `words` name.

    Only that command's module is imported, since importing all would slow a small job by a tenth.
    """
    app = new_app("Replicated storage and MapReduce, in Python.")
    app.callback()(_global_options)
    first = words[0] if words else ""
    for name in [first] if first in _COMMANDS else _COMMANDS:
        if isinstance(command := _load(*_COMMANDS[name]), typer.Typer):
            app.add_typer(command, name=name)
        else:
            app.command(name, context_settings=_PARSING.get(name))(command)
    if first == "fs":
        words = [first, *_load("fs", "respelled")(words[1:])]
    elif first == "streaming":
        words = [first, "--", *words[1:]]  # Hadoop's arguments are not typer's to parse.
    app(words, prog_name="asyncmr")


def main() -> None:
    gc.set_threshold(200_000)  # Imports make many objects and no garbage.
    atexit.register(gc.freeze)  # Skip the garbage collection at exit, too.
    warnings.formatwarning = lambda message, *_: f"warning: {message}\n"
    for number in signal.SIGTERM, signal.SIGHUP:
        if signal.getsignal(number) != signal.SIG_IGN:  # As under nohup.
            signal.signal(number, signal.default_int_handler)  # Clean up as after Ctrl-C.
    try:
        _dispatch(sys.argv[1:])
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
