"""A standby's own look at the active coordinator. It notices an exit long before etcd would."""

import asyncio
from collections.abc import Callable

import aiohttp

from asyncmr.base import errors
from asyncmr.coordinator.standbys.journal import Member
from asyncmr.wire import coordinators, web

ROLE_ROUTE = "/v1/role"
_REACH_S = 2.0


class Watch:
    def __init__(self, session: aiohttp.ClientSession, on_exit: Callable[[], None]) -> None:
        self.active: Member | None = None  # Another coordinator, which etcd names.
        self.is_serving = False
        self.last_reached = ""  # The identity of the last active one that has answered,
        self.last_exited = ""  # and of the last one that has exited.
        self.token_problem: str | None = None
        self._session = session
        self._on_exit = on_exit

    async def probe(self) -> None:
        if not (active := self.active):
            self.is_serving = False
            return
        try:
            identity, standing = await coordinators.probe(self._session, active.url, _REACH_S)
            has_exited = identity != active.identity
            self.is_serving = not has_exited and standing == "active"
            if self.is_serving and self.last_reached != active.identity:
                await self._check_token(active)
                self.last_reached = active.identity
        except web.NETWORK_ERRORS as error:
            has_exited, self.is_serving = web.is_refusal(error), False
        # A refusal from an address that has never answered may only mean that it is wrong.
        if has_exited and self.last_reached == active.identity:
            self.last_exited = active.identity
            self._on_exit()

    async def _check_token(self, active: Member) -> None:
        async with asyncio.timeout(_REACH_S), self._session.get(active.url + ROLE_ROUTE) as answer:
            is_refused = answer.status == errors.Unauthorized.http_status
        problem = f"{active.url} has a different token; restart all coordinators with the same one"
        self.token_problem = problem if is_refused else None
