"""The routes that only workers and the SDK use. They may change in any release."""

import asyncio
import tempfile
from functools import partial
from itertools import islice
from pathlib import Path

from aiohttp import web as http

from asyncmr.base import errors
from asyncmr.coordinator import idempotency
from asyncmr.coordinator.jobs import launches
from asyncmr.coordinator.routes.routing import (
    ANY_TOKEN,
    SERVERS_ONLY,
    Call,
    Needs,
    Routes,
)
from asyncmr.coordinator.standbys.following import SNAPSHOT_ROUTE, SNAPSHOTS
from asyncmr.coordinator.users import reach
from asyncmr.scheduler.model import Attempt
from asyncmr.shards.messages import CALLS_ROUTE, HOSTS_ROUTE, Locations, ShardCall
from asyncmr.storage.metadata.database import has_passed
from asyncmr.wire import api, channel, web
from asyncmr.wire.protocol import Allocate, Allocation, Generation, Located
from asyncmr.wire.tasks import File

routes = Routes()
_LOCATED_BLOCKS = 64
_REJOIN_S = 5


class SnapshotQuery(api.Request):
    """The generation that the standby has."""

    commits: int
    run: str = ""


class LocateQuery(api.Request):
    path: str
    offset: int


@routes.add("GET", "/internal/control", SERVERS_ONLY)
async def control(call: Call) -> http.WebSocketResponse:
    return await call.coordinator.members.serve(call.request, call.coordinator)


@routes.add("GET", SNAPSHOT_ROUTE, SERVERS_ONLY)
async def snapshot(call: Call, query: SnapshotQuery) -> http.StreamResponse:
    """Send the metadata to a standby, unless that would replace changes which it lacks."""
    database = call.coordinator.database
    if not await database.read(has_passed, Generation(query.run, query.commits)):
        raise errors.Conflict("the standby has changes that this coordinator lacks")
    (outgoing := database.path.with_name(SNAPSHOTS)).mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=outgoing, ignore_cleanup_errors=True) as folder:
        await asyncio.to_thread(database.back_up, path := Path(folder, "snapshot"))
        return await web.send_file(call.request, path)


@routes.add("GET", HOSTS_ROUTE, SERVERS_ONLY)
async def shard_host(call: Call) -> http.WebSocketResponse:
    return await call.coordinator.shards.serve_host(call.request)


@routes.add("GET", CALLS_ROUTE, ANY_TOKEN)
async def shard_calls(call: Call) -> http.WebSocketResponse:
    pass_on = partial(call.coordinator.shards.pass_on, call.user)
    return await channel.serve(call.request, ShardCall, pass_on)


@routes.add("GET", "/internal/locations/{kind:table|topic|index}/{name}", ANY_TOKEN)
async def locate_shards(call: Call) -> Locations:
    call.check_protocol()
    named = call.request.match_info
    call.user.check_reach(f"{named['kind']}://{named['name']}")
    return await call.coordinator.resources[named["kind"]].locate(named["name"])


@routes.add("POST", "/internal/submissions/{id}/withdraw", Needs("run", "nothing"))
async def withdraw(call: Call) -> api.JobStatus | None:
    """Cancel the job of an Idempotency-Key. If its request has not arrived, it will be refused."""
    key = idempotency.key_of(call.user, call.request.match_info["id"])
    if not (job_id := await call.coordinator.database.write(idempotency.withdraw, key)):
        return None
    # The key may be that of another kind of request, whose answer the user has chosen.
    await call.coordinator.database.read(reach.check_job, call.user, "run", job_id)
    call.audit(job_id)
    return await call.coordinator.jobs.cancel(job_id)


async def _attempt(call: Call) -> Attempt:
    """Find the request's attempt. Waits briefly, as its worker may be rejoining after a restart."""
    jobs, name = call.coordinator.jobs, call.request.match_info["attempt"]
    await call.coordinator.members.changed.until(lambda: jobs.attempt(name), _REJOIN_S)
    if attempt := jobs.attempt(name):
        return attempt
    raise errors.NotFound(f"attempt {name} is not running")


@routes.add("POST", "/internal/attempts/{attempt}/blocks", SERVERS_ONLY)
async def allocate(call: Call, body: Allocate) -> Allocation:
    attempt = await _attempt(call)
    job = attempt.task.stage.job
    replication = call.coordinator.jobs.replication_of(job)
    found = await call.coordinator.blocks.allocate(body, job.id, replication, attempt.worker.name)
    if found.warning:
        job.warnings[found.warning] = None
    return found


@routes.add("GET", "/internal/attempts/{attempt}/state", SERVERS_ONLY)
async def state(call: Call) -> list[File]:
    return await call.coordinator.jobs.continuous.state_for(await _attempt(call))


@routes.add("GET", "/internal/attempts/{attempt}/blocks", SERVERS_ONLY)
async def locate(call: Call, query: LocateQuery) -> list[Located]:
    blocks = call.coordinator.blocks
    index = launches.block_index_of((await _attempt(call)).task.stage.job, query.path)
    found = list(islice(index.overlapping(query.offset, 1 << 62), _LOCATED_BLOCKS)) if index else []
    if not found:
        raise errors.NotFound(f"the job reads no byte {query.offset} of {query.path}")
    await blocks.locate(found[0][1])
    return [Located(offset, block, blocks.holders(block)) for offset, block in found]
