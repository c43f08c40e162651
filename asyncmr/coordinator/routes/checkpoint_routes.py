"""The routes for the checkpoints of continuous jobs."""

from asyncmr.continuous import checkpoints
from asyncmr.continuous.api import CheckpointInfo, CheckpointList
from asyncmr.coordinator.routes.resources.common import NamesQuery, name_in
from asyncmr.coordinator.routes.routing import (
    ANY_TOKEN,
    Call,
    Needs,
    Routes,
)
from asyncmr.wire.api import Dropped

routes = Routes()


@routes.add("GET", "/v1/checkpoints", ANY_TOKEN)
async def list_checkpoints(call: Call, query: NamesQuery) -> CheckpointList:
    """List the checkpoints of continuous jobs, by name."""
    return await call.coordinator.jobs.continuous.page(call.user, query.after, query.limit)


@routes.add("GET", "/v1/checkpoints/{name}", Needs("read", "checkpoint"))
async def get_checkpoint(call: Call) -> CheckpointInfo:
    """Tell how far the continuous jobs of a name have come."""
    return await call.coordinator.jobs.continuous.info(name_in(call, "checkpoint"))


@routes.add("DELETE", "/v1/checkpoints/{name}", Needs("run", "checkpoint"))
async def delete_checkpoint(call: Call) -> Dropped:
    """Delete a checkpoint whose job has ended, with its state and its rejects. The output stays."""
    name = name_in(call, "checkpoint")
    return Dropped(await call.change(lambda tx: checkpoints.delete(tx, name)))
