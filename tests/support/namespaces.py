"""Hosts as network namespaces on a bridge, all of the test's own making."""

import os
from contextlib import ExitStack

from support import commands


def _ip(namespace, words):
    return commands.run(["ip", "-n", namespace, *words.split()]).stdout


class Network:
    def __init__(self, *hosts):
        self._prefix = f"asyncmr-{os.urandom(3).hex()}"
        self.addresses = {host: f"10.99.0.{n}" for n, host in enumerate(hosts, 1)}
        self._deletions = ExitStack()

    def __enter__(self):
        with self._deletions:  # In case it fails halfway.
            self._build()
            self._deletions = self._deletions.pop_all()
        return self

    def _build(self):
        hub = self._add("hub")
        _ip(hub, "link add bridge0 up type bridge")
        for host, address in self.addresses.items():
            own = self._add(host)
            _ip(hub, f"link add name {host} up master bridge0 type veth peer name eth0 netns {own}")
            for words in f"addr add {address}/24 dev eth0", "link set eth0 up", "link set lo up":
                _ip(own, words)

    def _add(self, host):
        commands.run(["ip", "netns", "add", name := f"{self._prefix}-{host}"])
        self._deletions.callback(commands.run, ["ip", "netns", "delete", name])
        return name

    def on(self, host):
        """A command prefix."""
        return "ip", "netns", "exec", f"{self._prefix}-{host}"

    def cut(self, host, *others):
        """Packets vanish without an answer, since they go to a hardware address that nobody has."""
        for a, b in [pair for other in others for pair in ((host, other), (other, host))]:
            wrong = f"{self.addresses[b]} lladdr 02:00:00:00:00:99 dev eth0 nud permanent"
            _ip(f"{self._prefix}-{a}", f"neigh replace {wrong}")

    def heal(self):
        for host in self.addresses:
            _ip(f"{self._prefix}-{host}", "neigh flush dev eth0 nud all")

    def received_bytes(self, host):
        counter = "/sys/class/net/eth0/statistics/rx_bytes"
        return int(commands.run([*self.on(host), "cat", counter]).stdout)

    def __exit__(self, *_):
        self._deletions.close()
