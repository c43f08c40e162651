"""Tokens that an earlier version made still work, and keep their paths, jobs and audit entries."""

import pytest
from stored.make_fixture import start_from

import asyncmr


@pytest.mark.parametrize("version", [1])
def test_stored_tokens_open(own, version):
    client = start_from(own, f"tokens-{version}.tar.gz")

    with asyncmr.Client(own.url, client.read("/ann/token").decode()) as ann:
        assert [entry.name for entry in ann.ls("/")] == ["ann"]
        assert [(job.user, job.output) for job in ann.jobs()] == [("ann", "/ann/out")]
    assert [entry.action for entry in client.audit(user="ann")] == ["submit", "put_file"]
