"""Two coordinators never act at once, and at rest each standby has the active one's metadata."""

from contextlib import closing

import apsw
from simulation.invariants.waiting import until_settled

from asyncmr.storage.metadata import database


def _content(machine):
    path = str(machine.data / database.FILE_NAME)
    with closing(apsw.Connection(path, apsw.SQLITE_OPEN_READONLY)) as sql:
        names = sql.execute("SELECT name FROM sqlite_schema WHERE type = 'table'").fetchall()
        return {name: set(sql.execute(f"SELECT * FROM {name}")) for [name] in names}


class Coordinators:
    def __init__(self, world):
        self._cluster = world.cluster

    def after_step_in_group(self):
        """A frozen one counts, since it may wake at any moment."""
        acting = [
            m.name for m in self._cluster.coordinators if m.group and m.group.standing == "active"
        ]
        assert len(acting) <= 1, f"{' and '.join(acting)} are both active"

    async def at_rest(self, client):
        if self._cluster.etcd:
            await until_settled(lambda: self._complaint(client))

    async def _complaint(self, client):
        found = (await client.cluster()).coordinators
        if len(found) < len(self._cluster.coordinators) or any(c.lag or c.problem for c in found):
            return f"the standbys are not level: {found}"
        active = _content(self._cluster.coordinator)
        for machine in self._cluster.coordinators:
            if differing := [
                name for name, rows in _content(machine).items() if rows != active[name]
            ]:
                return f"{machine.name} differs from the active coordinator in {differing}"
        return None
