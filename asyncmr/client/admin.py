"""The operator's calls that take more than one request."""

import asyncio
import time

from asyncmr.base.errors import Unavailable
from asyncmr.client.connection import Connection
from asyncmr.wire import api

_AUDIT_PAGE = 10_000
_FAILOVER_S = 60.0


async def failover(connection: Connection, to: str | None) -> str:
    answer = await connection.call("POST", "/v1/failover", api.Failover, api.Failover(to=to))
    deadline = time.monotonic() + _FAILOVER_S
    while time.monotonic() < deadline:
        found = (await connection.call("GET", "/v1/cluster", api.ClusterStatus)).coordinators
        if any(each.url == answer.to and each.role == "active" for each in found):
            return str(answer.to)
        await asyncio.sleep(0.1)
    raise Unavailable(f"{answer.to} has not taken over; its log has the reason")


async def audit(connection: Connection, user: str | None, limit: int) -> list[api.AuditEntry]:
    found: list[api.AuditEntry] = []
    after = None
    while True:
        wanted = min(limit - len(found), _AUDIT_PAGE)
        page = await connection.call(
            "GET", "/v1/audit", api.AuditPage, user=user, after=after, limit=wanted
        )
        found += page.entries
        if not (after := page.next) or len(found) >= limit:
            return found
