"""The pages and filters of tasks, jobs, logs and files."""

import shutil

import pytest

from asyncmr.coordinator.views import tasks
from asyncmr.wire.api import AttemptStatus, TaskStatus


def attempt(name, state, started, ended, **more):
    return AttemptStatus(id=name, worker="w", state=state, started=started, ended=ended, **more)


TASKS = [
    TaskStatus(1, "map", 0, "succeeded", [attempt("a", "succeeded", 0, 5)]),
    TaskStatus(
        1,
        "map",
        1,
        "running",
        [attempt("b", "killed", 1, 2, lost=True), attempt("c", "running", 8, None)],
    ),
    TaskStatus(
        1, "map", 2, "succeeded", [attempt("d", "succeeded", 2, 9), attempt("e", "failed", 6, 7)]
    ),
    TaskStatus(2, "reduce", 3, "pending", []),
]


@pytest.mark.parametrize(
    ("query", "indexes"),
    [
        ({}, [1, 3, 2, 0]),
        ({"order": "longest"}, [2, 0, 1, 3]),
        ({"order": "shortest"}, [1, 0, 2, 3]),
        ({"order": "latest", "stage": 1}, [1, 2, 0]),
        ({"order": "number", "offset": 2}, [2, 3]),
        ({"state": "setback"}, [1, 2]),
        ({"state": "succeeded", "least_s": 6}, [2]),
    ],
)
def test_tasks_are_sorted_and_filtered(query, indexes):
    found = tasks.summarize(tasks.TaskQuery(**query), 10, iter(TASKS))

    assert [timed.task.index for timed in found.tasks] == indexes
    assert [(each.attempt.id, each.next.id) for each in found.setbacks] == [("e", "d"), ("b", "c")]


def test_the_answer_for_many_tasks_is_bounded_and_has_their_total():
    many = (
        TaskStatus(1, "map", n, "succeeded", [attempt("a", "succeeded", n, n + 1)])
        for n in range(30_000)
    )

    found = tasks.summarize(tasks.TaskQuery(), 1e6, many)

    assert (len(found.tasks), found.matching) == (25, 30_000)
    assert (len(found.timeline), found.counts["drawable"]) == (10_000, 30_000)
    assert found.timeline[-1].started == 20_000


def test_a_search_for_jobs_pages_past_those_that_do_not_match(cluster, client, home):
    jobs = [client.execute(["true"], name=name) for name in (home, "x", "x", "x", home.upper())]
    for job in jobs:
        job.wait()
    running = client.execute(["sleep", "600"], name=home)

    def ids(query):
        found, after = [], ""
        while after is not None:
            page = cluster.http("GET", f"/v1/jobs?limit=1&after={after}&{query}").json
            found, after = found + [job["id"] for job in page["jobs"]], page["next"]
        return found

    assert ids(f"search={home}") == [running.id, jobs[4].id, jobs[0].id]
    assert ids(f"search={home}&state=succeeded&user=admin") == [jobs[4].id, jobs[0].id]
    assert ids(f"search={home}&user=adm") == []
    running.cancel()


def test_the_tail_of_a_log_says_what_it_leaves_out(cluster, client):
    (job := client.execute(["sh", "-c", "echo 0123456789 >&2"])).wait()
    [ran] = job.tasks()[-1].attempts

    found = cluster.http("GET", f"/v1/jobs/{job.id}/logs?tail=4").body.decode()

    assert found == f"==> {ran.id} on {ran.worker}, without its first 7 bytes <==\n789\n"
    assert cluster.http("GET", f"/v1/jobs/{job.id}/logs?tail=4&follow=true").status == 400


def test_a_listing_keeps_to_the_tokens_paths(cluster, client, home):
    for name in "mine/a", "other/a", "more":
        client.write(f"{home}/{name}", "x")
    token = client.create_token(home[1:], "read", paths=[f"{home}/mine"])

    def listed(query):
        found = cluster.http("GET", f"/internal/page/files{home}{query}", token=token).json
        return found["total"], [entry["name"] for entry in found["entries"]]

    assert listed("") == listed("?filter=M") == (1, ["mine"])
    assert listed("?filter=other") == (0, [])
    assert cluster.http("GET", f"/internal/page/files{home}/more", token=token).status == 403


def test_the_free_space_of_a_shared_disk_counts_once(own):
    own.start(workers=2).add_worker("w3", "--data-dir", "w3a", "--data-dir", "w3b")

    status = own.client.cluster()

    free = [status.free_bytes, *(worker.free_bytes for worker in status.workers)]
    assert free == [pytest.approx(shutil.disk_usage(own.folder).free, rel=0.3)] * 4
