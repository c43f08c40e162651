"""A real etcd of one or more members, which a test can harm."""

import json
import shutil
import signal
import subprocess
import urllib.request
from base64 import b64encode
from contextlib import suppress

from support.ports import free_port
from support.waiting import until


class Etcd:
    def __init__(self, folder, size=1, *flags, hosts=None, context=None):
        """`hosts` has an address and a command prefix for each member. `context` means TLS."""
        assert shutil.which("etcd"), "these tests need etcd: apt-get install etcd-server"
        folder.mkdir(exist_ok=True)
        self.folder, self._flags, self._context = folder, flags, context
        self._hosts = hosts or [("127.0.0.1", ())] * size
        scheme = "https" if context else "http"
        self.urls = [f"{scheme}://{address}:{free_port()}" for address, _ in self._hosts]
        self._peers = [f"http://{address}:{free_port()}" for address, _ in self._hosts]
        self.url = ",".join(self.urls)
        self.processes = {}

    def start(self, *members):
        everyone = ",".join(f"e{n}={peer}" for n, peer in enumerate(self._peers))
        for n in members or range(len(self.urls)):
            settings = {
                "name": f"e{n}",
                "data-dir": self.folder / f"e{n}",
                "listen-client-urls": self.urls[n],
                "advertise-client-urls": self.urls[n],
                "listen-peer-urls": self._peers[n],
                "initial-advertise-peer-urls": self._peers[n],
                "initial-cluster": everyone,
            }
            flags = [*(f"--{name}={value}" for name, value in settings.items()), *self._flags]
            with (self.folder / f"e{n}.log").open("w") as log:
                command = [*self._hosts[n][1], "etcd", *flags]
                self.processes[n] = subprocess.Popen(command, stdout=log, stderr=log)
        return self

    def kill(self, *members):
        for n in members or list(self.processes):
            self.processes[n].kill()
            self.processes[n].wait()

    def freeze(self, member):
        self.processes[member].send_signal(signal.SIGSTOP)

    def call(self, route, member=0, **body):
        """Waits until the member answers."""
        handlers = (
            urllib.request.ProxyHandler({}),
            urllib.request.HTTPSHandler(context=self._context),
        )
        opener, url = urllib.request.build_opener(*handlers), f"{self.urls[member]}/v3/{route}"

        def answer():
            with suppress(OSError), opener.open(url, json.dumps(body).encode(), 5) as response:
                return json.load(response)

        return until(answer)

    def leader(self):
        def found():
            states = [self.call("maintenance/status", n) for n in range(len(self.urls))]
            return [n for n, s in enumerate(states) if s.get("leader") == s["header"]["member_id"]]

        return until(found)[0]

    def items(self):
        """Keys and values are in base64."""
        everything = b64encode(b"\0").decode()
        return self.call("kv/range", key=everything, range_end=everything).get("kvs", [])

    def stored_bytes(self):
        return sum(len(item.get("value", "")) for item in self.items()) * 3 // 4

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.kill()
