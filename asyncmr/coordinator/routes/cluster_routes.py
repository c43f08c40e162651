"""The routes for the cluster and its upkeep."""

import tempfile
from collections import Counter, defaultdict
from operator import attrgetter
from pathlib import Path
from typing import Annotated, get_args

from aiohttp import web as http
from msgspec import Meta

from asyncmr.coordinator.routes.routing import ADMIN_ONLY, ANY_TOKEN, BYTES, Call, Needs, Routes
from asyncmr.wire import api, metrics, web

routes = Routes()


class FsckQuery(api.Request):
    offset: Annotated[int, Meta(ge=0)] = 0


@routes.add("GET", "/v1/cluster", ANY_TOKEN)
async def cluster(call: Call) -> api.ClusterStatus:
    """List the cluster's workers and queues, with their states."""
    return call.coordinator.status(call.user)


@routes.add("GET", "/v1/fsck", ANY_TOKEN)
async def fsck(call: Call, query: FsckQuery) -> api.Health:
    """Check that every block has its replicas, and list 1,000 damaged files from `offset` on."""
    return await call.coordinator.health(call.user, query.offset)


@routes.add("POST", "/v1/fsck/purge", ADMIN_ONLY)
async def purge(call: Call) -> api.Health:
    """Accept the metadata as it is, and delete the replicas of blocks that it does not know."""
    call.audit()
    call.coordinator.shards.accept_losses()
    await call.coordinator.blocks.purge()
    return await fsck(call, FsckQuery())


@routes.add("POST", "/v1/workers/{name}/drain", ADMIN_ONLY)
async def drain(call: Call, body: api.Drain) -> api.WorkerStatus:
    """Give a worker no new work and copy its blocks elsewhere, until its state is `drained`."""
    status = await call.coordinator.drain(call.request.match_info["name"], body.draining)
    call.audit(status.name, "draining" if body.draining else "in service")
    return status


@routes.add("DELETE", "/v1/workers/{name}", ADMIN_ONLY)
async def forget(call: Call) -> api.ClusterStatus:
    """Remove a worker that has left permanently, so that it is no longer listed or waited for."""
    if await call.coordinator.database.read(call.once.earlier_answer) is None:
        call.deed.targets.append(name := call.request.match_info["name"])
        await call.coordinator.forget(name)
        await call.change(lambda tx: "")
    return call.coordinator.status()


@routes.add("POST", "/v1/rebalance", ADMIN_ONLY)
async def rebalance(call: Call) -> api.ClusterStatus:
    """Start moving replicas and shards from fuller workers to emptier ones."""
    call.audit()
    call.coordinator.shards.assignment.rebalancing = True
    call.coordinator.blocks.repair.rebalancing = True
    return call.coordinator.status()


@routes.add("GET", "/metrics", Needs("read", "everything"), raw="text/plain")
async def show_metrics(call: Call) -> http.Response:
    """Get the coordinator's metrics in Prometheus's text format."""
    coordinator = call.coordinator
    status, repair = coordinator.status(), coordinator.blocks.repair
    workers, queues, jobs = status.workers, status.queues, coordinator.jobs
    page = metrics.Page()
    states = {state: sum(w.state == state for w in workers) for state in get_args(api.WorkerState)}
    page.gauge("workers", "Known workers.", states, "state")
    page.gauge(
        "slots", "Slots of live workers.", sum(w.slots for w in workers if w.state == "live")
    )
    page.gauge("busy_slots", "Slots in use.", {q.name: q.busy_slots for q in queues}, "queue")
    page.gauge("jobs", "Jobs that have not ended.", {q.name: q.jobs for q in queues}, "queue")
    page.counter("jobs_ended", "Jobs that ended since the start.", jobs.ended, "state")
    page.gauge("used_bytes", "Size of replicas.", {w.name: w.used_bytes for w in workers}, "worker")
    page.gauge("blocks", "Blocks, those in the trash too.", len(coordinator.blocks.map.blocks))
    page.gauge("missing_blocks", "Blocks with no live replica.", len(repair.missing))
    short = len(repair.under_replicated)
    page.gauge("under_replicated_blocks", "Blocks with too few replicas.", short)
    shards = [s for s in coordinator.shards.assignment.shards.values() if s.record.is_active]
    served = Counter(state.worker or "" for state in shards if state.is_serving)
    page.gauge("shards", "Shards served.", {w.name: served[w.name] for w in workers}, "worker")
    page.gauge("unserved_shards", "Shards that are not served.", len(shards) - served.total())
    roles = {each.url: each.role == "active" for each in status.coordinators}
    lags = {each.url: each.lag for each in status.coordinators if each.role == "standby"}
    ready = sum(each.role == "standby" and not each.problem for each in status.coordinators)
    page.gauge("coordinator_active", "1 for the active one, 0 for a standby.", roles, "url")
    page.gauge("standby_lag", "Commits that a standby has yet to repeat.", lags, "url")
    page.gauge("standbys", "Standbys that could take over.", ready)
    sizes: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for state in shards:
        sizes[state.record.kind][state.record.name] += state.size
    page.gauge("table_bytes", "Size of rows, before compression.", sizes["table"], "table")
    page.gauge("topic_bytes", "Size of records.", sizes["topic"], "topic")
    page.gauge("index_bytes", "Size of an index's files.", sizes["index"], "index")
    running = await jobs.continuous.samples()
    for name, about, figure in (
        ("lag", "Records or files that are not yet committed.", attrgetter("lag")),
        ("watermark_seconds", "The watermark, in Unix time.", attrgetter("watermark")),
        ("records_per_second", "Records committed.", attrgetter("records_per_second")),
    ):
        known = {job: figure(now) for job, now in running.items() if figure(now) is not None}
        page.gauge(f"continuous_{name}", about, known, "name")
    late = {job: now.late_records for job, now in running.items()}
    page.counter("continuous_late_records", "Records for closed windows.", late, "name")
    return page.response()


@routes.add("GET", "/v1/backup", ADMIN_ONLY, raw=BYTES)
async def backup(call: Call) -> http.StreamResponse:
    """Download a consistent copy of the metadata, as an SQLite file."""
    call.audit()
    with tempfile.TemporaryDirectory(prefix="asyncmr-backup-") as folder:
        async with call.coordinator.backed_up(path := Path(folder, "backup")):
            return await web.send_file(call.request, path)
