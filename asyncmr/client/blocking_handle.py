"""What the blocking handles for jobs, tables, topics and indexes share."""

from typing import Generic, TypeVar

from asyncmr.base.event_loops import LoopThread

Inner = TypeVar("Inner")


class BlockingHandle(Generic[Inner]):
    """Runs the methods of an asynchronous handle on its client's event loop."""

    def __init__(self, client: object, loop: LoopThread, inner: Inner) -> None:
        self._client = client  # Its loop must outlive this handle.
        self._loop = loop
        self._inner = inner

    def __repr__(self) -> str:
        return repr(self._inner).replace("Async", "", 1)
