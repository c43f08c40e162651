"""A simulated process is an asyncio event loop of its own, which the shared clock drives.

A frozen process gets no turns until it thaws. A killed one never gets another, so none of its
`finally` blocks runs. It keeps what it had planned, since freeing a coroutine would run them too.
"""

import asyncio
from collections import deque
from contextvars import copy_context
from itertools import count

from simulation.machinery.clock import Event

_CALLS_PER_TURN = 200_000  # More, with no time passing, is a busy loop.
_INSTANT_S = 1e-6


class _Task(asyncio.Task):
    """Hashed by number instead of by address, so that a set of tasks has a repeatable order."""

    def __init__(self, coroutine, number, **options):
        self._number = number
        super().__init__(coroutine, **options)

    def __hash__(self):
        return self._number


class Process(asyncio.AbstractEventLoop):
    def __init__(self, machine, name):
        self.machine, self.name = machine, name
        self.is_alive, self.is_frozen = True, False
        self.sockets = {}  # Its listeners and its ends of connections, as an ordered set.
        self.after_turn = None
        self._clock = machine.clock
        self._ready = deque()
        self._has_turn = False  # Now, or planned.
        self._tasks = []
        self._task_numbers = count()
        self._busy_until = {}  # For each executor that has only one thread.
        machine.processes.append(self)

    def start(self, coroutine):
        """Run a task whose failure ends the simulation."""

        def check(task):
            if not task.cancelled() and task.exception():
                self._clock.fail(task.exception())

        task = self.create_task(coroutine)
        task.add_done_callback(check)
        return task

    def kill(self):
        self.is_alive = False
        for socket in list(self.sockets):
            socket.release()

    def thaw(self):
        self.is_frozen = False
        self._ask_for_turn()

    def unwind(self):
        """After the simulation, cancel its tasks even if it was killed, so that its files close.

        Returns whether there were any.
        """
        self._tasks = [task for task in self._tasks if task.cancel()]
        if self._tasks:
            self.is_alive, self.after_turn = True, None
            self.thaw()
        return bool(self._tasks)

    def _ask_for_turn(self):
        self._has_turn = True
        self._clock.after(0, self.take_turn)

    def take_turn(self, event=None):
        ready = self._ready
        if event:
            ready.append(event)
        if self.is_frozen or not self.is_alive:
            return
        self._has_turn = True
        asyncio._set_running_loop(self)
        try:
            for _ in range(_CALLS_PER_TURN):
                if not (ready and self.is_alive):
                    break
                event = ready.popleft()
                if event.function is not None:
                    event.context.run(event.function, *event.arguments)
            else:
                raise AssertionError(f"{self.name} is in a busy loop")
        finally:
            asyncio._set_running_loop(None)
            self._has_turn = False
        if self.after_turn:
            self.after_turn()

    # The rest is asyncio's interface.

    def time(self):
        return self._clock.now

    def call_soon(self, callback, *arguments, context=None):
        event = Event(callback, arguments, 0.0, self, context or copy_context())
        self._ready.append(event)
        if not self._has_turn:
            self._ask_for_turn()
        return event

    call_soon_threadsafe = call_soon

    def call_at(self, when, callback, *arguments, context=None):
        return self._clock.plan(Event(callback, arguments, when, self, context or copy_context()))

    def call_later(self, delay, callback, *arguments, context=None):
        return self.call_at(self._clock.now + delay, callback, *arguments, context=context)

    def create_future(self):
        return asyncio.Future(loop=self)

    def create_task(self, coro, **options):
        self._tasks.append(_Task(coro, next(self._task_numbers), loop=self, **options))
        return self._tasks[-1]

    def run_in_executor(self, executor, func, *arguments):
        start = max(self._clock.now, self._busy_until.get(executor, 0))
        end = start + self.machine.disk_delay_s()
        if getattr(executor, "_max_workers", None) == 1:
            self._busy_until[executor] = end + _INSTANT_S
        return self.run_as_thread(self.machine.random.uniform(start, end), end, func, *arguments)

    def run_as_thread(self, when, answer_at, function, *arguments):
        """Like a thread, it makes the call even if the future has been cancelled."""
        future = self.create_future()

        def run():
            try:
                self.call_at(answer_at, answer, future.set_result, function(*arguments))
            except Exception as error:
                self.call_at(answer_at, answer, future.set_exception, error)

        def answer(settle, outcome):
            if not future.done():
                settle(outcome)

        self.call_at(when, run)
        return future

    async def create_server(self, protocol_factory, *, sock, **_):
        sock.serve(protocol_factory)
        return sock

    async def create_connection(self, protocol_factory, *, sock, **_):
        return sock, sock.attach(protocol_factory)

    def call_exception_handler(self, context):
        # When a forgotten task or connection is reported depends on the garbage collector.
        if "exception" in context and "future" not in context:
            self._clock.fail(context["exception"])

    def set_default_executor(self, executor):
        pass

    def get_debug(self):
        return False

    def is_running(self):
        return True

    def is_closed(self):
        return False
