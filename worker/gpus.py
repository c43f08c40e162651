"""Hands a worker's GPUs to its tasks."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from asyncmr.base.background import Signal
from asyncmr.scheduler import devices


class Gpus:
    def __init__(self, names: list[str]) -> None:
        self._names = names
        self._loads = [0] * len(names)
        self._freed = Signal()

    @asynccontextmanager
    async def lent(self, amount: int) -> AsyncIterator[str | None]:
        """Yields the task's `CUDA_VISIBLE_DEVICES`, or None if the worker manages no devices.

        The scheduler sends only tasks that fit, but one that it has killed may not be gone yet.
        """
        if not amount:
            yield "" if self._names else None
            return
        while (chosen := devices.choose(self._loads, amount)) is None:
            await self._freed.until(lambda: devices.choose(self._loads, amount) is not None)
        self._add(chosen, each := min(amount, devices.WHOLE))
        try:
            yield ",".join(self._names[index] for index in sorted(chosen))
        finally:
            self._add(chosen, -each)
            self._freed.notify()

    def _add(self, indices: list[int], amount: int) -> None:
        for index in indices:
            self._loads[index] += amount
