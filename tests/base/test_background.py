"""Work in the background."""

import asyncio

from asyncmr.base.background import Background


async def test_closing_returns_when_the_last_task_has_only_just_ended():
    async def nothing():
        pass

    task = (background := Background()).start(nothing())
    await asyncio.sleep(0)  # The task ends, but its callbacks have yet to run.
    await background.close()

    assert task.done() and not task.cancelled()
