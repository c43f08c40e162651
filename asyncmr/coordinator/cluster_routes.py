"""The routes for the cluster and its upkeep."""

import asyncio
import tempfile
from pathlib import Path

from aiohttp import web as http

from asyncmr import api, web
from asyncmr.coordinator.routing import Call, Routes

routes = Routes()


@routes.add("GET", "/v1/cluster")
async def cluster(call: Call) -> api.ClusterStatus:
    """The workers and their states."""
    return call.coordinator.status()


@routes.add("GET", "/v1/fsck")
async def fsck(call: Call) -> api.Health:
    """Whether every block has its replicas, and which files cannot be read."""
    return await call.coordinator.blocks.health()


@routes.add("POST", "/v1/fsck/purge")
async def purge(call: Call) -> api.Health:
    """Accept the metadata as it is, and delete the replicas that it never heard of."""
    await call.coordinator.blocks.purge()
    return await fsck(call)


@routes.add("POST", "/v1/workers/{name}/drain")
async def drain(call: Call, body: api.Drain) -> api.WorkerStatus:
    """Give a worker nothing new and copy its blocks elsewhere, until its state is `drained`."""
    return await call.coordinator.drain(call.request.match_info["name"], body.draining)


@routes.add("DELETE", "/v1/workers/{name}")
async def forget(call: Call) -> api.ClusterStatus:
    """Stop listing and waiting for a worker that has left for good."""
    if await call.coordinator.database.run(call.once.earlier_answer) is None:
        await call.coordinator.forget(call.request.match_info["name"])
        await call.change(lambda tx: "")
    return call.coordinator.status()


@routes.add("POST", "/v1/rebalance")
async def rebalance(call: Call) -> api.ClusterStatus:
    """Start moving replicas from fuller workers to emptier ones."""
    call.coordinator.blocks.repair.rebalancing = True
    return call.coordinator.status()


@routes.add("GET", "/v1/backup")
async def backup(call: Call) -> http.StreamResponse:
    """A consistent copy of the metadata, as an SQLite file."""
    with tempfile.TemporaryDirectory(prefix="asyncmr-backup-") as folder:
        path = Path(folder, "backup")
        await asyncio.to_thread(call.coordinator.database.back_up, path)
        response = http.StreamResponse(headers={"Content-Type": "application/octet-stream"})
        response.content_length = path.stat().st_size
        await web.start_stream(call.request, response)
        with path.open("rb") as file:
            while data := await asyncio.to_thread(file.read, 1 << 20):
                await response.write(data)
    return response
