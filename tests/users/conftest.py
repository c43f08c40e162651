import os
from contextlib import ExitStack, suppress

import pytest

import asyncmr


@pytest.fixture
def new_user(cluster):
    """Makes a token in the shared cluster, and returns a client that has its name and token."""

    def revoke(name):
        with suppress(asyncmr.NotFound):
            cluster.client.revoke_token(name)

    def create(role, *paths, **options):
        name = "u" + os.urandom(6).hex()
        token = cluster.client.create_token(name, role, paths=paths, **options)
        stack.callback(revoke, name)
        client = stack.enter_context(asyncmr.Client(cluster.url, token))
        client.name, client.token = name, token
        return client

    with ExitStack() as stack:
        yield create
