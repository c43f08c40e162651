"""Runs uv, with the worker's own settings for where packages come from."""

import configparser
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from asyncmr.base import paths
from asyncmr.base.errors import InvalidRequest

_MOST_S = 3600
_UV_SOURCES = "UV_INDEX", "UV_INDEX_URL", "UV_DEFAULT_INDEX", "UV_FIND_LINKS", "UV_CONFIG_FILE"
_PIP_SOURCES = "index-url", "extra-index-url", "find-links", "trusted-host"


def run(arguments: list[str], folder: Path, on_wait: Callable[[], None], failure: str) -> None:
    """Raises `InvalidRequest` with uv's own words."""
    import uv

    pip = _pip_settings()
    command = [uv.find_uv_bin(), "pip", *arguments, "--python", sys.executable, *source_flags(pip)]
    certificate = {"SSL_CERT_FILE": pip["cert"]} if pip.get("cert") else {}
    environment = certificate | dict(os.environ) | {"NO_COLOR": "1", "UV_NO_WRAP": "1"}
    environment.pop("PYTHONPATH", None)
    deadline = time.monotonic() + _MOST_S
    quiet = subprocess.DEVNULL
    with subprocess.Popen(
        command, cwd=folder, env=environment, stdin=quiet, stdout=quiet, stderr=subprocess.PIPE
    ) as process:
        while True:
            with suppress(subprocess.TimeoutExpired):
                said = process.communicate(timeout=0.2)[1].decode(errors="replace").strip()
                break
            if time.monotonic() < deadline:  # After that, `task_timeout` ends it.
                on_wait()
    if process.returncode:
        raise InvalidRequest(f"{failure}:\n{said}")


def source_flags(pip: dict[str, str] | None = None) -> list[str]:
    """uv reads its own settings. Where it has no source, pip's are passed on."""
    pip = _pip_settings() if pip is None else pip
    flags = ["--no-index"] * (pip.get("no-index", "").lower() in ("1", "true", "yes", "on"))
    if any(map(os.environ.get, _UV_SOURCES)) or any(map(Path.exists, _in_config("uv/uv.toml"))):
        return flags
    for name in _PIP_SOURCES:
        for source in pip.get(name, "").split():
            local = paths.local_path(source) or (source if source.startswith("/") else "")
            if not local or os.path.exists(local):  # pip skips one that is missing.
                flags += [f"--{name}", source]
    # pip takes the best version from any index, and uv only from the first that has the package.
    return flags + ["--index-strategy", "unsafe-best-match"] * ("--extra-index-url" in flags)


def _in_config(name: str) -> Iterator[Path]:
    home = os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")
    shared = (os.environ.get("XDG_CONFIG_DIRS") or "/etc/xdg").split(":")
    return (Path(folder, name) for folder in (*shared, "/etc", home))


def _pip_settings() -> dict[str, str]:
    *shared, own = _in_config("pip/pip.conf")
    files: list[str | Path] = [*shared, "/etc/pip.conf", os.path.expanduser("~/.pip/pip.conf"), own]
    files += [Path(sys.prefix, "pip.conf"), chosen := os.environ.get("PIP_CONFIG_FILE", "")]
    parser = configparser.RawConfigParser()
    parser.read([] if chosen == os.devnull else files)
    sections = filter(parser.has_section, ["global", "install"])
    settings = {name: value for section in sections for name, value in parser.items(section)}
    settings |= {name[4:]: value for name, value in os.environ.items() if name.startswith("PIP_")}
    return {name.lower().replace("_", "-"): value for name, value in settings.items()}
