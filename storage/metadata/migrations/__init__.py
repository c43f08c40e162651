"""The metadata's schema, as numbered steps: N.sql turns version N - 1 into version N."""

import secrets
from pathlib import Path

import apsw

from asyncmr.base import durable
from asyncmr.base.errors import Conflict

SCHEMA_VERSION = 7


def migrate(sql: apsw.Connection, path: Path, cluster: str | None = None) -> None:
    """Bring the metadata to this release's version in one transaction, after saving a copy.

    New metadata gets the id `cluster`, or else a random one.
    """
    version = sql.pragma("user_version")
    if version > SCHEMA_VERSION:
        raise Conflict(f"{path} has format {version}, from a newer asyncmr")
    if version == SCHEMA_VERSION:
        return
    if version:
        backup = path.with_name(f"before-upgrade-from-{version}.sqlite")
        backup.unlink(missing_ok=True)
        sql.execute("VACUUM INTO ?", [str(backup)])
        durable.sync(backup)
    with sql:
        for number in range(version + 1, SCHEMA_VERSION + 1):
            sql.execute(Path(__file__).with_name(f"{number}.sql").read_text()).fetchall()
        cluster = cluster or secrets.token_hex(8)
        sql.execute("INSERT OR IGNORE INTO settings VALUES ('cluster', ?)", [cluster])
        sql.pragma("user_version", SCHEMA_VERSION)
