"""The routes for jobs."""

from typing import Annotated

import aiohttp
from aiohttp import web as http
from msgspec import Meta

from asyncmr.base import errors
from asyncmr.coordinator.routes.routing import Call, Routes
from asyncmr.wire import api, web

routes = Routes()


class SubmitQuery(api.Request):
    wait: bool = False


class WaitQuery(SubmitQuery):
    timeout: Annotated[float, Meta(ge=0, le=1e9)] | None = None


class ListQuery(api.Request):
    after: str | None = None
    limit: Annotated[int, Meta(ge=1, le=1000)] = 100


class LogsQuery(api.Request):
    attempt: str = ""


async def _status(call: Call, job_id: str, query: WaitQuery) -> api.JobStatus:
    if query.wait:
        await call.coordinator.jobs.wait(job_id, query.timeout)
    return await call.coordinator.jobs.status(job_id)


@routes.add("POST", "/v1/jobs", 201)
async def submit(
    call: Call, query: SubmitQuery, body: api.JobRequest
) -> api.JobStatus | http.Response:
    """Start a job. With `wait`, answer when it ends, with status 422 if it did not succeed."""
    job_id = await call.coordinator.jobs.submit(body, call.once)
    status = await _status(call, job_id, WaitQuery(wait=query.wait))
    response = web.reply(status, 422 if query.wait and status.error else 201)
    response.headers["Location"] = f"/v1/jobs/{status.id}"
    return response


@routes.add("GET", "/v1/jobs")
async def list_jobs(call: Call, query: ListQuery) -> api.JobList:
    """List jobs, newest first."""
    return await call.coordinator.jobs.page(query.after, query.limit)


@routes.add("GET", "/v1/jobs/{id}")
async def get_job(call: Call, query: WaitQuery) -> api.JobStatus:
    """Get a job's status. With `wait`, answer when it ends or after `timeout` seconds."""
    return await _status(call, call.request.match_info["id"], query)


@routes.add("POST", "/v1/jobs/{id}/cancel")
async def cancel(call: Call) -> api.JobStatus:
    """Stop a job. One that has already ended stays as it is."""
    return await call.coordinator.jobs.cancel(call.request.match_info["id"])


@routes.add("GET", "/v1/jobs/{id}/tasks")
async def list_tasks(call: Call) -> api.TaskList:
    """List a job's tasks, with their attempts."""
    return await call.coordinator.jobs.tasks(call.request.match_info["id"])


@routes.add("GET", "/v1/jobs/{id}/logs", raw="text/plain")
async def logs(call: Call, query: LogsQuery) -> http.StreamResponse:
    """Get what a job's attempts printed, as text."""
    coordinator, job_id = call.coordinator, call.request.match_info["id"]
    tasks = (await coordinator.jobs.tasks(job_id)).tasks
    workers = {a.worker for task in tasks for a in task.attempts if query.attempt in ("", a.id)}
    if (await coordinator.jobs.status(job_id)).checkpoint:  # Earlier batches' tasks are not listed.
        workers = {
            name for name, member in coordinator.members.by_name.items() if member.connection
        }
    response = http.StreamResponse(
        headers={"Content-Type": "text/plain; charset=utf-8", "X-Content-Type-Options": "nosniff"}
    )
    await web.start_stream(call.request, response)
    timeout = aiohttp.ClientTimeout(sock_connect=5, sock_read=coordinator.blocks.peers.stall_s)
    for name in sorted(workers):
        member = coordinator.members.by_name.get(name)
        try:
            if not (member and member.connection):
                raise ConnectionError("it is not connected")
            url, params = f"{member.url}/internal/jobs/{job_id}/logs", {"attempt": query.attempt}
            async with coordinator.session.get(url, params=params, timeout=timeout) as answer:
                answer.raise_for_status()
                async for data in answer.content.iter_any():
                    await response.write(data)
        except web.NETWORK_ERRORS as error:
            why = errors.describe(error)
            await response.write(f"==> the logs on {name} cannot be read: {why} <==\n".encode())
    return response
