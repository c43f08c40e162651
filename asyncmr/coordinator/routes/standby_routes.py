"""The routes for the roles of coordinators."""

import asyncio

from asyncmr.base import errors
from asyncmr.coordinator.routes.routing import ADMIN_ONLY, ANY_TOKEN, Call, Routes
from asyncmr.wire import api, web

routes = Routes()
_REACH_S = 2.0
_ANSWERING_S = 0.05  # Handing over ends all requests, so this one is answered first.


@routes.add("GET", "/v1/role", ANY_TOKEN)
async def role(call: Call) -> api.RoleStatus:
    """Tell whether the coordinator that was asked is the active one or a standby."""
    return api.RoleStatus("active")  # A standby answers before a request gets here.


@routes.add("POST", "/v1/failover", ADMIN_ONLY, 202)
async def failover(call: Call, body: api.Failover) -> api.Failover:
    """Start handing over to a standby: the one at `to`, or else the most advanced."""
    if not (term := call.coordinator.term):
        raise errors.Conflict("the coordinator has no standbys, since it runs without --etcd")
    successor = await call.coordinator.database.read(call.once.earlier_answer)
    if successor is None:
        call.deed.targets.append(
            chosen := term.choose_successor(body.to and web.checked_url(body.to))
        )
        try:
            await web.greet(call.coordinator.session, chosen, _REACH_S)
        except web.NETWORK_ERRORS:
            raise errors.Conflict(f"the standby at {chosen} does not answer") from None
        successor = await call.change(lambda tx: chosen)
    asyncio.get_running_loop().call_later(_ANSWERING_S, term.hand_over, successor)
    return api.Failover(to=successor)
