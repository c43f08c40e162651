"""What the first screen of the status page finds wrong."""

import pytest

import asyncmr
from asyncmr.continuous.api import Sample
from asyncmr.coordinator.views import checks
from support.gates import wait_at
from support.waiting import until


@pytest.mark.parametrize(
    ("lags", "rate", "is_lagging"),
    [
        ([0, 0, 5], 0, False),
        ([5, 5, 5], 0, True),
        ([900, 1100] * 6, 1000, False),
        ([70_000] * 3, 1000, True),
        (range(1, 13), 1000, True),
        ([None] * 12, 0, False),
        ([], 0, False),
    ],
)
def test_a_job_lags_if_it_stays_far_behind_or_keeps_falling_behind(lags, rate, is_lagging):
    assert checks.is_lagging([Sample(0, lag, None, rate, 0) for lag in lags]) == is_lagging


@pytest.mark.slow
def test_a_stuck_continuous_job_is_named_to_those_who_may_see_it(
    cluster, client, topic, name, gate
):
    port = gate.port

    class Stuck(asyncmr.Job):
        def map(self, key, value):
            yield wait_at(port, self), value

    job = client.submit(
        asyncmr.Continuous(Stuck, name=name), f"topic://{topic.name}", f"table://{name}"
    )
    topic.append([1, 2])

    def problems(**options):
        found = cluster.http("GET", "/internal/page/cluster", **options).json["checks"]
        return [p["what"] for check in found for p in check["problems"] if p["job"] == job.id]

    assert until(problems, 60) == [f"{name} is lagging, by 2 records or files."]
    assert problems(token=client.create_token(name, "read", paths=["/elsewhere"])) == []
    job.cancel()
