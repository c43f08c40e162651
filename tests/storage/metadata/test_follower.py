"""A standby that repeats the journal has exactly the active coordinator's metadata."""

import asyncio
import random
from contextlib import closing, suppress

import apsw
import pytest

from asyncmr.base import errors
from asyncmr.storage.metadata import migrations, namespace, trash
from asyncmr.storage.metadata.follower import DoesNotFit, Follower
from asyncmr.storage.metadata.journaled import JournaledDatabase


class ListTerm:
    cluster = "one"

    def __init__(self):
        self.entries, self.ended = [], asyncio.get_running_loop().create_future()

    async def append(self, entry):
        self.entries.append(entry)

    def end(self, reason):
        self.ended.set_result(reason)


@pytest.fixture
async def active(tmp_path):
    term = ListTerm()
    with closing(JournaledDatabase(tmp_path / "active", lambda tx: None, term)) as database:
        yield database, term


def content(path):
    with closing(apsw.Connection(str(path))) as sql:
        names = sql.execute("SELECT name FROM sqlite_schema WHERE type = 'table'").fetchall()
        return {name: set(sql.execute(f"SELECT * FROM {name}")) for [name] in names}


def test_every_table_has_a_primary_key_or_its_changes_would_be_skipped(tmp_path):
    with closing(apsw.Connection(str(tmp_path / "new"))) as sql:
        migrations.migrate(sql, tmp_path / "new")
        keys = "SELECT 1 FROM pragma_table_info(t.name) WHERE pk"
        query = f"SELECT name FROM sqlite_schema t WHERE type = 'table' AND NOT EXISTS ({keys})"

        assert sql.execute(query).fetchall() == [("sqlite_sequence",)]


@pytest.mark.parametrize("seed", range(5))
async def test_random_changes_that_share_commits(active, tmp_path, seed):
    """With so few names, files swap them within a commit, and many writes fail halfway."""
    (database, term), chosen = active, random.Random(seed)

    def change(tx, kind, one, other):
        if kind == "rename":
            namespace.rename(tx, one, other)
        elif kind == "restore":
            trash.restore(tx, one, None, None)
        elif kind == "delete":
            trash.delete(tx, one, skip_trash=one < other)
        else:
            namespace.create_file(tx, "/made" + other, [], 1, 1)
            namespace.attach(tx, namespace.get(tx, "/made" + other), one)

    for _ in range(40):
        kinds = chosen.choices(["rename"] * 6 + ["restore", "delete", "create"], k=25)
        writes = [
            database.write(change, kind, *chosen.sample(["/a", "/b", "/c"], 2)) for kind in kinds
        ]
        for write in writes:
            with suppress(errors.Error):
                await write
    with closing(Follower(tmp_path / "standby")) as follower:
        follower.apply(term.cluster, term.entries)

    assert follower.generation == database.generation
    assert content(tmp_path / "standby") == content(tmp_path / "active")


async def test_an_entry_that_does_not_follow_changes_nothing(active, tmp_path):
    database, term = active
    for name in "abc":
        await database.write(namespace.make_directories, name)

    with closing(Follower(tmp_path / "standby")) as follower:
        follower.apply(term.cluster, term.entries[:1])
        for wrong in term.entries[:1], term.entries[2:]:
            with pytest.raises(DoesNotFit):
                follower.apply(term.cluster, wrong)

        assert follower.generation == term.entries[0].after


async def test_a_write_that_the_journal_lacks_is_neither_answered_nor_kept(active):
    database, term = active

    async def refuse(entry):
        term.end("deposed")

    term.append = refuse
    write = database.write(namespace.make_directories, "/lost")
    await asyncio.wait([write])

    assert write.cancelled()
    assert await database.read(namespace.find, "/lost") is None
