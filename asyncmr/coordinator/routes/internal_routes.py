"""The routes that only workers and the SDK use. They may change in any release."""

from itertools import islice

from aiohttp import web as http

from asyncmr.base import errors
from asyncmr.coordinator import idempotency
from asyncmr.coordinator.jobs import launches
from asyncmr.coordinator.routes.routing import Call, Routes
from asyncmr.scheduler.model import Attempt
from asyncmr.shards.messages import CALLS_ROUTE, HOSTS_ROUTE, Locations, ShardCall
from asyncmr.wire import api, channel
from asyncmr.wire.protocol import Allocate, Allocation, Located
from asyncmr.wire.tasks import File

routes = Routes()
_LOCATED_BLOCKS = 64
_REJOIN_S = 5


class LocateQuery(api.Request):
    path: str
    offset: int


@routes.add("GET", "/internal/control")
async def control(call: Call) -> http.WebSocketResponse:
    return await call.coordinator.members.serve(call.request, call.coordinator)


@routes.add("GET", HOSTS_ROUTE)
async def shard_host(call: Call) -> http.WebSocketResponse:
    return await call.coordinator.shards.serve_host(call.request)


@routes.add("GET", CALLS_ROUTE)
async def shard_calls(call: Call) -> http.WebSocketResponse:
    return await channel.serve(call.request, ShardCall, call.coordinator.shards.pass_on)


@routes.add("GET", "/internal/locations/{kind:table|topic|index}/{name}")
async def locate_shards(call: Call) -> Locations:
    call.check_protocol()
    named = call.request.match_info
    return await call.coordinator.resources[named["kind"]].locate(named["name"])


@routes.add("POST", "/internal/submissions/{id}/withdraw")
async def withdraw(call: Call) -> api.JobStatus | None:
    """Cancel the job of an Idempotency-Key. If its request has not arrived, it will be refused."""
    key, jobs = call.request.match_info["id"], call.coordinator.jobs
    job_id = await call.coordinator.database.write(idempotency.withdraw, key)
    return await jobs.cancel(job_id) if job_id else None


async def _attempt(call: Call) -> Attempt:
    """Find the request's attempt. Waits briefly, as its worker may be rejoining after a restart."""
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
    found = await call.coordinator.blocks.allocate(body, job.id, replication, attempt.worker.name)
    if found.warning:
        job.warnings[found.warning] = None
    return found


@routes.add("GET", "/internal/attempts/{attempt}/state")
async def state(call: Call) -> list[File]:
    return await call.coordinator.jobs.continuous.state_for(await _attempt(call))


@routes.add("GET", "/internal/attempts/{attempt}/blocks")
async def locate(call: Call, query: LocateQuery) -> list[Located]:
    blocks = call.coordinator.blocks
    index = launches.block_index_of((await _attempt(call)).task.stage.job, query.path)
    found = list(islice(index.overlapping(query.offset, 1 << 62), _LOCATED_BLOCKS)) if index else []
    if not found:
        raise errors.NotFound(f"the job reads no byte {query.offset} of {query.path}")
    await blocks.locate(found[0][1])
    return [Located(offset, block, blocks.holders(block)) for offset, block in found]
