"""The routes that workers use. They may change in any release."""

from itertools import islice

from aiohttp import web as http

from asyncmr import api, errors
from asyncmr.coordinator import launches
from asyncmr.coordinator.routing import Call, Routes
from asyncmr.protocol import Allocate, Allocation, Located
from asyncmr.scheduler.model import Attempt

routes = Routes()
_LOCATED_BLOCKS = 64
_REJOIN_S = 5


class LocateQuery(api.Request):
    path: str
    offset: int


@routes.add("GET", "/internal/control")
async def control(call: Call) -> http.WebSocketResponse:
    return await call.coordinator.members.serve(call.request, call.coordinator)


async def _attempt(call: Call) -> Attempt:
    """After a restart, a worker's request may arrive before its hello."""
    jobs, name = call.coordinator.jobs, call.request.match_info["attempt"]
    await call.coordinator.members.changed.until(lambda: jobs.attempt(name), _REJOIN_S)
    if attempt := jobs.attempt(name):
        return attempt
    raise errors.NotFound(f"attempt {name} is not running")


@routes.add("POST", "/internal/attempts/{attempt}/blocks")
async def allocate(call: Call, body: Allocate) -> Allocation:
    attempt = await _attempt(call)
    job = attempt.task.stage.job
    replication = call.coordinator.jobs.replication_of(job)
    return await call.coordinator.blocks.allocate(body, job.id, replication, attempt.worker.name)


@routes.add("GET", "/internal/attempts/{attempt}/blocks")
async def locate(call: Call, query: LocateQuery) -> list[Located]:
    blocks = call.coordinator.blocks
    layout = launches.layout_of((await _attempt(call)).task.stage.job, query.path)
    found = (
        list(islice(layout.overlapping(query.offset, 1 << 62), _LOCATED_BLOCKS)) if layout else []
    )
    if not found:
        raise errors.NotFound(f"the job reads no byte {query.offset} of {query.path}")
    await blocks.locate(found[0][1])
    return [Located(offset, block, blocks.holders(block)) for offset, block in found]
