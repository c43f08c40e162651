"""The routes for jobs."""

from contextlib import aclosing
from typing import Annotated

from aiohttp import web as http
from msgspec import Meta

from asyncmr.base import errors, limits
from asyncmr.coordinator.jobs import job_list
from asyncmr.coordinator.jobs.job_store import JobFilter
from asyncmr.coordinator.jobs.logs import JobLogs
from asyncmr.coordinator.routes.routing import (
    ANY_TOKEN,
    Call,
    Needs,
    Routes,
)
from asyncmr.wire import api, web

routes = Routes()


class SubmitQuery(api.Request):
    wait: bool = False


class WaitQuery(SubmitQuery):
    timeout: Annotated[float, Meta(ge=0, le=1e9)] | None = None


class ListQuery(api.Request):
    after: str | None = None
    limit: Annotated[int, Meta(ge=1, le=1000)] = 100
    search: str = ""
    user: str = ""
    state: api.JobState | None = None


class LogsQuery(api.Request):
    attempt: str = ""
    follow: bool = False
    tail: Annotated[int, Meta(ge=1, le=limits.TASK_LOG_BYTES)] | None = None


async def _status(call: Call, job_id: str, query: WaitQuery) -> api.JobStatus:
    if query.wait:
        await call.coordinator.jobs.wait(job_id, query.timeout)
    return await call.coordinator.jobs.status(job_id)


@routes.add("POST", "/v1/jobs", Needs("run", "nothing"), 201)
async def submit(
    call: Call, query: SubmitQuery, body: api.JobRequest
) -> api.JobStatus | http.Response:
    """Start a job. With `wait`, answer when it ends, with status 422 if it did not succeed."""
    return await _started(
        call, await call.coordinator.jobs.submit(body, call.user, call.once), query
    )


@routes.add("POST", "/v1/jobs/{id}/retry", Needs("run", "job"), 201)
async def retry(call: Call, query: SubmitQuery) -> api.JobStatus | http.Response:
    """Submit a failed or cancelled job again, as a new job, on its inputs as they are now."""
    earlier, keyring = call.request.match_info["id"], call.coordinator.users.keyring
    return await _started(
        call, await call.coordinator.jobs.retry(earlier, keyring, call.once), query
    )


async def _started(call: Call, job_id: str, query: SubmitQuery) -> http.Response:
    status = await _status(call, job_id, WaitQuery(wait=query.wait))
    response = web.reply(status, 422 if query.wait and status.error else 201)
    response.headers["Location"] = f"/v1/jobs/{status.id}"
    return response


@routes.add("GET", "/v1/jobs", ANY_TOKEN)
async def list_jobs(call: Call, query: ListQuery) -> api.JobList:
    """List jobs, newest first. `search` is a part of the name, the id or the user."""
    wanted = JobFilter(query.search, query.user, query.state)
    return await job_list.page(call.coordinator, call.user, query.after, query.limit, wanted)


@routes.add("GET", "/v1/jobs/{id}", Needs("read", "job"))
async def get_job(call: Call, query: WaitQuery) -> api.JobStatus:
    """Get a job's status. With `wait`, answer when it ends or after `timeout` seconds."""
    return await _status(call, call.request.match_info["id"], query)


@routes.add("POST", "/v1/jobs/{id}/cancel", Needs("run", "job"))
async def cancel(call: Call) -> api.JobStatus:
    """Stop a job. One that has already ended stays as it is."""
    status = await call.coordinator.jobs.cancel(call.request.match_info["id"])
    call.audit()
    return status


@routes.add("GET", "/v1/jobs/{id}/tasks", Needs("read", "job"))
async def list_tasks(call: Call) -> api.TaskList:
    """List a job's tasks, with their attempts."""
    return await call.coordinator.jobs.tasks(call.request.match_info["id"])


@routes.add("GET", "/v1/jobs/{id}/logs", Needs("read", "job"), raw="text/plain")
async def logs(call: Call, query: LogsQuery) -> http.StreamResponse:
    """Get what a job's attempts printed, as text. With `follow`, go on until the job ends.

    With `tail`, get only that many of the last bytes from each worker.
    """
    if query.follow and query.tail:
        raise errors.InvalidRequest("give `follow` or `tail`, but not both")
    job_id = call.request.match_info["id"]
    await call.coordinator.jobs.status(job_id)  # An unknown id is an error while that can be said.
    response = http.StreamResponse(
        headers={"Content-Type": "text/plain; charset=utf-8", "X-Content-Type-Options": "nosniff"}
    )
    await web.start_stream(call.request, response)
    found = JobLogs(call.coordinator, job_id, query.attempt)
    pieces = found.until_end() if query.follow else found.so_far(query.tail)
    async with aclosing(pieces):
        async for data in pieces:
            if call.request.transport is None:  # The follower has gone.
                break
            await response.write(data)
    return response
