"""A cluster of real processes, started by the command line, that a test can harm."""

import http.client
import json
import os
import re
import signal
import subprocess
from contextlib import closing, suppress
from dataclasses import dataclass

import asyncmr
from support import commands
from support.ports import free_port
from support.waiting import until

TOKEN = "test-token"


@dataclass
class Response:
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)

    @property
    def message(self):
        return self.json["error"]["message"]


def request(url, method, path, body=None, headers=None, token=TOKEN):
    """The path is sent exactly as it is given."""
    headers = ({"Authorization": f"Bearer {token}"} if token else {}) | (headers or {})
    body = json.dumps(body) if isinstance(body, dict) else body
    with closing(http.client.HTTPConnection(url.partition("//")[2], timeout=60)) as connection:
        connection.request(method, path, body, headers)
        response = connection.getresponse()
        return Response(response.status, response.headers, response.read())


class Cluster:
    def __init__(self, folder):
        folder.mkdir(exist_ok=True)
        self.folder = folder
        self.url = f"http://127.0.0.1:{free_port()}"
        self.processes = {}
        self.client = None
        self.program = commands.ASYNCMR
        self._commands = {}

    def start(self, *coordinator_flags, workers=3, slots=1):
        self.start_coordinator(*coordinator_flags)
        names = [f"w{number}" for number in range(1, workers + 1)]
        for name in names:
            self.spawn_worker(name, "--slots", slots)
        self.wait_for("live", *names)
        return self

    def spawn(self, name, *arguments, prefix=()):
        self._commands[name] = arguments
        with (self.folder / f"{name}.log").open("w") as log:
            self.processes[name] = subprocess.Popen(
                [*prefix, *self.program, *map(str, arguments)],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd=self.folder,
                env=os.environ | {"ASYNCMR_TOKEN": TOKEN},
            )

    def start_coordinator(self, *flags):
        self.spawn("coordinator", "coordinator", "--data-dir", "coordinator", *flags, *self._listen)
        self.url = self.wait_for_log("coordinator", r"is up at (\S+)/")[1]
        self._commands["coordinator"] += self._listen
        self.client = self.client or asyncmr.Client(self.url, token=TOKEN)

    @property
    def _listen(self):
        return "--listen", self.url.partition("//")[2]

    def spawn_worker(self, name, *flags, prefix=()):
        disks = () if "--data-dir" in flags else ("--data-dir", name)
        joining = "--coordinator", self.url, "--name", name
        self.spawn(name, "worker", *joining, *disks, *flags, prefix=prefix)

    def add_worker(self, name, *flags, prefix=()):
        self.spawn_worker(name, "--slots", 1, *flags, prefix=prefix)
        self.wait_for("live", name)

    def restart(self, *names):
        for name in names:
            self.kill(name)
        for name in names:
            self.spawn(name, *self._commands[name])
        for name in names:
            self.wait_for_log(
                name, "is up at" if "coordinator" in self._commands[name] else "joined"
            )

    def refusal(self, name):
        """What a process said before it gave up."""
        assert self.processes[name].wait(60) == 1
        return self.log(name)

    def kill(self, name):
        self.processes[name].kill()
        self.processes[name].wait()
        assert "Traceback" not in self.log(name), self.log(name)

    def freeze(self, name):
        self.processes[name].send_signal(signal.SIGSTOP)

    def thaw(self, name):
        self.processes[name].send_signal(signal.SIGCONT)

    def log(self, name):
        return (self.folder / f"{name}.log").read_text()

    def wait_for_log(self, name, pattern):
        def found():
            has_ended = self.processes[name].poll() is not None
            match = re.search(pattern, self.log(name))
            assert match or not has_ended, self.log(name)
            return match

        return until(found)

    def workers(self):
        return {worker.name: worker for worker in self.client.cluster().workers}

    def wait_for(self, state, *names):
        until(lambda: {n for n, w in self.workers().items() if w.state == state} >= set(names))

    def replicas(self, block="*"):
        return sorted(p for p in self.folder.glob(f"*/blocks/*/{block}") if not p.suffix)

    def leftovers(self):
        """All that the workers store, less logs and the files that say who they are."""
        found = (
            os.walk(top) for kind in ("blocks", "jobs") for top in self.folder.glob(f"*/{kind}")
        )
        return [name for tree in found for _, _, names in tree for name in names]

    def holders(self, path):
        return [set(block.workers) for block in self.client.stat(path).blocks]

    def http(self, method, path, body=None, headers=None, token=TOKEN):
        return request(self.url, method, path, body, headers, token)

    @property
    def env(self):
        return {"ASYNCMR_URL": self.url, "ASYNCMR_TOKEN": TOKEN}

    def cli(self, *arguments, **options):
        return commands.asyncmr(*arguments, env=self.env, **options)

    def curl(self, path, *arguments, **options):
        command = ["curl", "-sS", "--noproxy", "*", "-H", f"Authorization: Bearer {TOKEN}"]
        return commands.run([*command, *arguments, self.url + path], **options)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self.client:
            self.client.close()
        for process in self.processes.values():
            with suppress(ProcessLookupError):
                process.kill()
            process.wait()
        crashed = {name: log for name in self.processes if "Traceback" in (log := self.log(name))}
        assert not crashed, "\n".join(crashed.values())
