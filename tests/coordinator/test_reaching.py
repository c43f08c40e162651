"""The coordinator's check that it can reach a server which has just started."""

import asyncio

from aiohttp import web as http

from asyncmr.wire import web


async def test_kept_connections_that_a_proxy_closes_are_passed_over():
    kept, are_open = [], asyncio.Event()

    async def greet(request):
        if request.transport in kept:
            request.transport.close()
        kept.append(request.transport)
        if len(kept) == 5:
            are_open.set()
        await are_open.wait()
        return http.Response(headers={web.IDENTITY_HEADER: "new"})

    (app := http.Application()).router.add_get("/healthz", greet)
    with web.listen("127.0.0.1", 0) as listener:
        url = web.url_of(*listener.getsockname(), False)
        async with web.serving(app, {listener: None}), web.session("token", url, None) as session:
            await asyncio.gather(*(web.greet(session, url, 10) for _ in range(5)))

            await web.reach_new(session, url, "new", 10)

    assert len(set(kept)) == 6
