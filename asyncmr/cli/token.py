"""`asyncmr admin token`: the commands that manage named tokens."""

import time
from typing import Annotated

from typer import Option

from asyncmr.cli.common import (
    AsJson,
    TokenFile,
    Url,
    connect,
    format_time,
    new_app,
    print_json,
    print_table,
)
from asyncmr.wire import api

app = new_app("Give people and programs tokens of their own.")


@app.command()
def create(
    name: str,
    role: Annotated[api.Role, Option(help="Each role includes those before it.")],
    paths: Annotated[
        list[str] | None,
        Option(
            "--path",
            metavar="PREFIX",
            help="Keep it to a directory, or to names such as table://sales-. Repeatable.",
        ),
    ] = None,
    expires: Annotated[
        str | None, Option(metavar="DURATION", help="How long it lasts, such as 12h or 90d.")
    ] = None,
    url: Url = None,
    token_file: TokenFile = None,
) -> None:
    """Make a token and print it. It cannot be shown again."""
    with connect(url, token_file) as client:
        print(client.create_token(name, role, paths=paths or None, expires=expires))


def _expiry(token: api.TokenInfo) -> str:
    if token.expires is None:
        return "never"
    return format_time(token.expires) + " (expired)" * (token.expires <= time.time())


@app.command()
def ls(as_json: AsJson = False, url: Url = None, token_file: TokenFile = None) -> None:
    """List the named tokens."""
    with connect(url, token_file) as client:
        found = client.tokens()
    if as_json:
        print_json(found)
        return
    rows = [(t.name, t.role, _expiry(t), " ".join(t.paths) or "(all)") for t in found]
    print_table([("NAME", "ROLE", "EXPIRES", "PATHS"), *rows])


@app.command()
def revoke(name: str, url: Url = None, token_file: TokenFile = None) -> None:
    """Revoke a token, and cancel its jobs."""
    with connect(url, token_file) as client:
        client.revoke_token(name)
