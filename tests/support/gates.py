"""Holding a task at a chosen line of its code. This module travels to the workers with the job."""

import json
import os
import queue
import socket
import threading
from contextlib import suppress


def wait_at(port, job):
    """Called by a task. Returns the word that the test lets it through with."""
    context = job.context
    about = {"worker": context.worker, "phase": context.phase, "task": context.task}
    with socket.create_connection(("127.0.0.1", port)) as connection:
        connection.sendall(json.dumps(about | {"pid": os.getpid()}).encode() + b"\n")
        return connection.makefile().readline().strip()


class Arrival:
    def __init__(self, connection):
        self._connection = connection
        vars(self).update(json.loads(connection.makefile().readline()))

    def release(self, word=""):
        with self._connection, suppress(OSError):
            self._connection.sendall(word.encode() + b"\n")

    def wait_for_death(self):
        self._connection.settimeout(30)
        with suppress(ConnectionError):
            assert self._connection.recv(1) == b""


class Gate:
    def __init__(self):
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self.arrivals = []
        self._waiting = queue.SimpleQueue()
        self._lock = threading.Lock()
        self._is_open = False
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        while True:
            try:
                arrival = Arrival(self._listener.accept()[0])
            except (ValueError, ConnectionError):
                continue  # It was killed on its way in.
            except OSError:
                return
            with self._lock:
                self.arrivals.append(arrival)
                arrival.release() if self._is_open else self._waiting.put(arrival)

    def next(self):
        return self._waiting.get(timeout=60)

    def open(self):
        """Let through all that the test has not taken with `next`, now and later."""
        with self._lock:
            self._is_open = True
            while not self._waiting.empty():
                self._waiting.get().release()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.open()
        for arrival in self.arrivals:
            arrival.release()
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()
