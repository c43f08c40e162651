"""A TCP relay that stands for a network link: a test can hold it at some bytes, or cut it."""

import socket
import threading
from contextlib import suppress

from support.ports import free_port


class Hold:
    """Stops every connection that sends `pattern`, until it is released."""

    def __init__(self, pattern):
        self.pattern = pattern
        self.released = threading.Event()
        self._reached = threading.Event()
        self._first = None

    def arrive(self, name):
        self._first = self._first or name
        self._reached.set()
        self.released.wait()

    def wait(self):
        """The name of the relay that reached it first."""
        assert self._reached.wait(60), f"nobody sent {self.pattern}"
        return self._first


class Relay:
    def __init__(self, name, target_port, holds):
        self._name, self._target, self._holds = name, ("127.0.0.1", target_port), holds
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{self._listener.getsockname()[1]}"
        self.is_whole = threading.Event()  # While it is clear, bytes wait, as with a pulled cable.
        self.is_whole.set()
        self._connections = []
        _in_background(self._accept)

    def _accept(self):
        while True:
            _in_background(self._serve, self._listener.accept()[0])

    def _serve(self, near):
        with near, socket.create_connection(self._target) as far:
            self._connections.append(near)
            _in_background(self._pump, far, near)
            self._pump(near, far)

    def _pump(self, source, sink):
        try:
            while data := source.recv(1 << 16):
                for hold in self._holds:
                    if hold.pattern in data:
                        hold.arrive(self._name)
                self.is_whole.wait()
                sink.sendall(data)
        finally:
            self.is_whole.wait()
            sink.shutdown(socket.SHUT_RDWR)

    def hang_up(self):
        for connection in self._connections:
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def close(self):
        self.is_whole.set()
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()


def _in_background(function, *arguments):
    def run():
        with suppress(OSError):
            function(*arguments)

    threading.Thread(target=run, daemon=True).start()


class RelayedCluster:
    """Three workers, whose links to the coordinator and from everyone else pass through relays."""

    def __init__(self, cluster, *coordinator_flags):
        self._cluster, self._holds, self._relays = cluster, [], {}
        cluster.start_coordinator(*coordinator_flags)
        for name in "w1", "w2", "w3":
            port, coordinator_port = free_port(), int(cluster.url.rpartition(":")[2])
            inward, outward = Relay(name, port, self._holds), Relay(name, coordinator_port, [])
            self._relays[name] = inward, outward
            listen = "--listen", f"127.0.0.1:{port}", "--advertise", inward.url
            cluster.spawn_worker(name, "--slots", 1, *listen, "--coordinator", outward.url)
        cluster.wait_for("live", *self._relays)

    def hold_at(self, pattern):
        self._holds.append(Hold(pattern))
        return self._holds[-1]

    def drop_link(self, name):
        """Close a worker's connections to the coordinator. It may make new ones at once."""
        self._relays[name][1].hang_up()

    def harm(self, name, how):
        if how == "cut":
            for relay in self._relays[name]:
                relay.is_whole.clear()
        else:
            getattr(self._cluster, how)(name)

    def heal(self, name, how):
        if how == "cut":
            for relay in self._relays[name]:
                relay.is_whole.set()
        else:
            (self._cluster.thaw if how == "freeze" else self._cluster.restart)(name)
        self._cluster.wait_for("live", name)

    def close(self):
        for hold in self._holds:
            hold.released.set()
        for relays in self._relays.values():
            for relay in relays:
                relay.close()
