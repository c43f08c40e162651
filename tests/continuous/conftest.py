import pytest

import asyncmr


@pytest.fixture
def follow(client, name):
    """Submits continuous jobs of this test's name, and cancels them when the test ends."""
    started = []

    def url(place):
        kinds = {"Table": "table", "Topic": "topic"}
        kind = kinds.get(type(place).__name__)
        return f"{kind}://{place.name}" if kind else place

    def submit(job, source, output=None, **keywords):
        continuous = asyncmr.Continuous(job, **{"name": name} | keywords)
        started.append(client.submit(continuous, url(source), url(output)))
        return started[-1]

    yield submit
    for job in started:
        job.cancel()
