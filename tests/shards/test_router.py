"""Sending a write again."""

import time
from types import SimpleNamespace

import pytest

import asyncmr
from asyncmr.base import limits
from asyncmr.shards import router
from asyncmr.wire.channel import Disconnected


@pytest.mark.parametrize("kind", ["table", "topic"])
def test_a_write_is_not_sent_again_after_a_long_sleep(client, name, kind, monkeypatch):
    handle, call = getattr(client, f"create_{kind}")(name), router.Router.call
    woken = SimpleNamespace(
        monotonic=time.monotonic, time=lambda: time.time() + limits.RETRY_WINDOW_S
    )

    async def lose_the_answer_and_sleep(*arguments):
        await call(*arguments)
        monkeypatch.undo()
        monkeypatch.setattr(router, "time", woken)
        raise Disconnected("the answer was lost")

    monkeypatch.setattr(router.Router, "call", lose_the_answer_and_sleep)
    with pytest.raises(asyncmr.Unavailable, match="may have been stored"):
        handle.append([1]) if kind == "topic" else handle.increment("k", "n")
