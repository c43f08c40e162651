"""TCP in memory. Bytes arrive in order, late and in any pieces, unless the connection breaks.

Buffers have no limit, so a writer is never made to wait.
"""

import asyncio
import errno
import socket
from collections import Counter
from itertools import count

_RESEND_S, _MOST_RESEND_S = 0.2, 1.0
_KEEPALIVE_S = 25  # As `asyncmr.wire.web` sets it.
_CLOSED = "closed"


def _reset():
    return ConnectionResetError(errno.ECONNRESET, "Connection reset by peer")


class Network:
    def __init__(self, clock, random):
        self.clock, self.random = clock, random
        self.machines = {}  # By address.
        self.listeners = {}
        self.cuts = Counter()  # Pairs of machines: nothing passes from the first to the second.
        self._usual_s = random.choice([0.001, 0.005, 0.02])
        self._ports = count(40_000)

    def latency_s(self):
        draw = self.random.random()
        return self.random.uniform(0, 0.3) if draw < 0.005 else draw * self._usual_s

    def passes(self, source, target):
        return target.has_power and not self.cuts.get((source, target))

    def listen(self, host, port):
        return Listener(self, asyncio.get_running_loop(), (host, port or next(self._ports)))

    async def connect(self, addr_infos, **_):
        """Stands in for `aiohappyeyeballs.start_connection`, which aiohttp calls."""
        process, address = asyncio.get_running_loop(), addr_infos[0][4]
        here, there = process.machine, self.machines[address[0]]
        await asyncio.sleep(self.latency_s())
        while not (self.passes(here, there) and self.passes(there, here)):
            await asyncio.sleep(_MOST_RESEND_S)
        if not (listener := self.listeners.get(address)):
            raise ConnectionRefusedError(errno.ECONNREFUSED, "Connection refused")
        ours, theirs = End(self, process), End(self, listener.process)
        ours.peer, theirs.peer = theirs, ours
        listener.accept(theirs)
        return ours


class Listener:
    """Both a listening socket and the asyncio server on it."""

    family = socket.AF_INET
    sockets = ()

    def __init__(self, network, process, address):
        self.process = process
        self._network, self._address = network, address
        self._protocol_factory = None
        self._backlog = []
        if process.is_alive:  # It may have crashed at a sync earlier in this turn.
            network.listeners[address] = process.sockets[self] = self

    def getsockname(self):
        return self._address

    def serve(self, protocol_factory):
        self._protocol_factory = protocol_factory
        while self._backlog:
            self.accept(self._backlog.pop(0))

    def accept(self, end):
        if self._protocol_factory:
            self.process.call_soon(end.attach, self._protocol_factory)
        else:
            self._backlog.append(end)

    def release(self):
        if self.process.sockets.pop(self, None):
            del self._network.listeners[self._address]

    close = release

    async def wait_closed(self):
        pass

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.release()


class End(asyncio.Transport):
    """One end of a connection."""

    def __init__(self, network, process):
        super().__init__({"peername": ("127.0.0.1", 0), "sockname": (process.machine.address, 0)})
        self.process, self.peer = process, None
        self._network, self._clock = network, network.clock
        self._protocol = None
        self._is_open = self._is_reading = True
        self._is_sending = self._is_dropped = False
        # Each direction has bytes, and after them perhaps `_CLOSED` or an error.
        self._outgoing, self._outgoing_end = bytearray(), None
        self._incoming, self._incoming_end = b"", None
        process.sockets[self] = self

    def attach(self, protocol_factory):
        self._protocol = protocol_factory()
        self._protocol.connection_made(self)
        self.process.call_soon(self._deliver)
        return self._protocol

    def release(self):
        """What the operating system does when the socket is closed, or its process dies."""
        self._is_open = False
        self.process.sockets.pop(self, None)
        if self.process.machine.has_power:
            self._outgoing_end = _CLOSED
            self._send()
        else:  # The peer hears nothing. It finds out by writing after the reboot, or by keepalive.
            self._outgoing.clear()
            timeout = TimeoutError(errno.ETIMEDOUT, "Connection timed out")
            self._clock.after(_KEEPALIVE_S, self.peer._receive, b"", timeout)

    def drop(self, unnoticed_s):
        """Lose what is on its way. Each end finds out in its own time."""
        if self.process.machine is self.peer.process.machine:
            return  # Loopback does not fail.
        for end in self, self.peer:
            end._is_dropped = True
            delay_s = self._network.random.uniform(0, unnoticed_s)
            self._clock.after(delay_s, end._receive, b"", _reset())

    def _send(self):
        if not self._is_sending:
            self._is_sending = True
            self._clock.after(self._network.latency_s(), self._arrive, _RESEND_S)

    def _arrive(self, resend_s):
        network, peer = self._network, self.peer
        if self._is_dropped:
            return
        if not network.passes(self.process.machine, peer.process.machine):
            self._clock.after(resend_s, self._arrive, min(2 * resend_s, _MOST_RESEND_S))
            return
        size = len(self._outgoing)
        if size > 1 and network.random.random() < 0.05:
            size = network.random.randrange(1, size)
        data = bytes(self._outgoing[:size])
        del self._outgoing[:size]
        self._is_sending = False
        if self._outgoing:
            self._send()
        peer._receive(data, None if self._outgoing else self._outgoing_end)

    def _receive(self, data, ending):
        if self._is_open:
            self._incoming += data
            self._incoming_end = self._incoming_end or ending
            self.process.call_soon(self._deliver)
        elif data and not self._outgoing_end:
            self._outgoing_end = _reset()
            self._send()

    def _deliver(self):
        if self._protocol is None or not self.is_reading():
            return
        if self._incoming:
            data, self._incoming = self._incoming, b""
            self._protocol.data_received(data)
            if self._incoming_end:  # A socket tells of its end only at the next read.
                self.process.call_soon(self._deliver)
        elif self._incoming_end is _CLOSED:
            self._protocol.eof_received()
            self.close()
        elif self._incoming_end:
            self.close(self._incoming_end)

    # The rest is asyncio's interface.

    def write(self, data):
        if self._is_open:
            if self.process.machine.drops_writes and self._network.random.random() < 0.3:
                self.drop(unnoticed_s=0.05)
            self._outgoing += data
            self._send()

    def close(self, error=None):
        if self._is_open:
            self.release()
            self.process.call_soon(self._protocol.connection_lost, error)

    abort = close

    def is_closing(self):
        return not self._is_open

    def is_reading(self):
        return self._is_open and self._is_reading

    def pause_reading(self):
        self._is_reading = False

    def resume_reading(self):
        if not self._is_reading:
            self._is_reading = True
            self.process.call_soon(self._deliver)

    def get_write_buffer_size(self):
        return 0
