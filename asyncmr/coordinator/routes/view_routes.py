"""The routes that give the status page its data. They change with the page, and are not public."""

from functools import partial

from msgspec import Struct

from asyncmr.base import clock, errors
from asyncmr.coordinator.jobs import job_list
from asyncmr.coordinator.routes.files import downloads
from asyncmr.coordinator.routes.routing import ANY_TOKEN, Call, Needs, Routes
from asyncmr.coordinator.views import checks, files, preview, tasks
from asyncmr.coordinator.views.preview_process import Preview
from asyncmr.formats import registry
from asyncmr.storage.metadata import namespace
from asyncmr.storage.metadata.database import Transaction
from asyncmr.wire import api
from asyncmr.wire.tasks import File

routes = Routes()
_RECENT_JOBS = 8
_PAGE_DAMAGED = 20


class PageQuery(api.Request):
    offset: tasks.Offset = 0


class ListingQuery(PageQuery):
    filter: str = ""


class PreviewQuery(api.Request):
    format: str = ""


class FirstScreen(Struct):
    checks: list[checks.Check]
    cluster: api.ClusterStatus
    health: api.Health
    jobs: list[api.JobStatus]


@routes.add("GET", "/internal/page/cluster", ANY_TOKEN)
async def first_screen(call: Call, query: PageQuery) -> FirstScreen:
    """Say what is wrong. `offset` is that of the damaged files."""
    coordinator, user = call.coordinator, call.user
    health = await coordinator.health(user, query.offset, _PAGE_DAMAGED)
    recent, cluster = (
        await job_list.page(coordinator, user, None, _RECENT_JOBS),
        coordinator.status(user),
    )
    found = await checks.run(coordinator, user, cluster, health)
    return FirstScreen(found, cluster, health, recent.jobs)


@routes.add("GET", "/internal/page/jobs/{id}/tasks", Needs("read", "job"))
async def job_tasks(call: Call, query: tasks.TaskQuery) -> tasks.Tasks:
    """List a page of a job's tasks, a page of its setbacks, and the attempts of its timeline."""
    summarize = partial(tasks.summarize, query, clock.now())
    return await call.coordinator.jobs.summarize_tasks(call.request.match_info["id"], summarize)


@routes.add("GET", "/internal/page/files/{path}", Needs("read", "listing"))
async def listing(call: Call, query: ListingQuery) -> files.Listing:
    """List a page of a directory's entries whose names contain `filter`, or of a file's blocks."""
    return await files.listing(call.coordinator, call.user, call.path, query.filter, query.offset)


@routes.add("GET", "/internal/page/preview/{path}", Needs("read", "path"))
async def first_records(call: Call, query: PreviewQuery) -> Preview:
    """Get a file's first records."""
    registry.format_of(query.format)  # It raises for an unknown name.
    async with call.coordinator.preview_turns, downloads.pinned(call, _only_file) as [file]:
        return await preview.first_records(downloads.reader_of(call), file, query.format.lower())


def _only_file(tx: Transaction, path: str) -> list[File]:
    if namespace.get(tx, path).is_directory:
        raise errors.InvalidRequest(f"{path} is a directory")
    return namespace.files_at(tx, path)
