"""Runs one Solr node on loopback. `solr` must be on the PATH."""

import os
import shutil
import signal
import socket
import subprocess
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import requests

TYPES = {"text:en": "text_en", "text": "text_general", "keyword": "string", "int": "plong"}


class Solr:
    def __init__(self, url, home, process):
        self.url, self._home, self.process = url, home, process

    def create(self, name, fields):
        """Return the address of a new core with the default configuration, and these fields."""
        default = next(
            Path(shutil.which("solr")).resolve().parents[1].rglob("configsets/_default/conf")
        )
        shutil.copytree(default, self._home / name / "conf")
        create = {"action": "CREATE", "name": name}
        requests.get(f"{self.url}/admin/cores", create).raise_for_status()
        added = [
            {"name": n, "type": TYPES[kind], "multiValued": False} for n, kind in fields.items()
        ]
        requests.post(f"{self.url}/{name}/schema", json={"add-field": added}).raise_for_status()
        return f"{self.url}/{name}"


@contextmanager
def solr_node(folder):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1] % 20_000 + 10_000  # Solr also takes some ports near it.
    (home := folder / "solr").mkdir()
    settings = {
        "SOLR_HEAP": "1g",
        "SOLR_HOST_BIND": "127.0.0.1",
        "SOLR_LOGS_DIR": str(home / "logs"),
        "SOLR_PID_DIR": str(home),
        "SOLR_LOG_LEVEL": "WARN",  # Or it would log every query.
        "SOLR_LOGS_REQUESTLOG_ENABLED": "false",
        "SOLR_OPTS": "-Dsolr.autoCommit.maxTime=-1 -Dsolr.autoSoftCommit.maxTime=-1",
        "OTEL_SDK_DISABLED": "true",
    }
    command = [
        "solr",
        "start",
        "-f",
        "--user-managed",
        "--force",
        "-p",
        str(port),
        "--solr-home",
        home,
    ]
    quiet = {"stdout": subprocess.DEVNULL, "start_new_session": True}
    with subprocess.Popen(command, env=os.environ | settings, **quiet) as process:
        try:
            url = f"http://127.0.0.1:{port}/solr"
            while process.poll() is None:
                with suppress(requests.ConnectionError):
                    if requests.get(f"{url}/admin/cores").ok:
                        break
                time.sleep(0.3)
            yield Solr(url, home, psutil.Process(process.pid))
        finally:
            os.killpg(process.pid, signal.SIGKILL)
