"""One coordinator's part in a group: it follows the journal, and takes over when it can.

    standby -> (the active one is gone, and our metadata is the latest) -> active -> standby

Each time that it becomes active, it starts a `Coordinator` on its metadata, as after a restart.
"""

import asyncio
import logging
import secrets
import time
from contextlib import suppress

import aiohttp
from aiohttp import web as http
from msgspec.structs import replace

from asyncmr.base import errors
from asyncmr.base.background import Background, cancel
from asyncmr.coordinator import core
from asyncmr.coordinator.config import CoordinatorConfig, EtcdConfig
from asyncmr.coordinator.standbys.etcd import Etcd
from asyncmr.coordinator.standbys.following import Diverged, Following, Foreign
from asyncmr.coordinator.standbys.forwarding import Forwarder
from asyncmr.coordinator.standbys.front import Answer, Front
from asyncmr.coordinator.standbys.journal import Head, Journal, Member, View
from asyncmr.coordinator.standbys.memory import Memory
from asyncmr.coordinator.standbys.term import SILENCE_S, ActiveTerm
from asyncmr.coordinator.standbys.watch import ROLE_ROUTE, Watch
from asyncmr.storage.data_directory import DataDirectory
from asyncmr.storage.metadata.migrations import SCHEMA_VERSION
from asyncmr.wire import api, web
from asyncmr.wire.coordinators import Standing
from asyncmr.wire.users import Keyring

log = logging.getLogger("asyncmr")

_FOLLOW_S = 0.2
_WATCH_S = 0.1
_RENEW_S = 0.5
_STOPPING_S = 2.0
# After etcd is first reached, others have this long to show that their metadata is later than ours.
_GATHERING_S = 1.5


class Group:
    def __init__(
        self,
        config: CoordinatorConfig,
        etcd: EtcdConfig,
        directory: DataDirectory,
        session: aiohttp.ClientSession,
        url: str,
    ) -> None:
        self.url = url
        self.identity = secrets.token_hex(16)
        self.term: ActiveTerm | None = None
        self._config = config
        self._directory = directory
        self._session = session
        self._own = Member(self.identity, directory.identity.id, url)
        self._etcd = Etcd(etcd)
        self._journal = Journal(self._etcd, etcd.prefix)
        self._following = Following(directory, self._journal, session)
        self._forwarder = Forwarder(config.tls.authority, url.startswith("https:"))
        self.front = Front(self._forwarder)
        self._prefix = etcd.prefix
        self._memory = Memory(directory.path)
        self._is_member = False  # Only once etcd is known to be our cluster's.
        self._predecessor: str | None = None  # Our earlier process, if it was active at our start.
        self._announced: Member | None = None
        self._gathering_since, self._latest_commits = time.monotonic(), 0
        self._news = asyncio.Event()
        self._watch = Watch(session, self._news.set)
        self._background = Background()

    async def start(self) -> None:
        """Raises if the settings are wrong, but only warns if etcd cannot be reached yet."""
        await self._following.open()
        self._directory.bind(self._following.copy.cluster)
        with suppress(errors.Unavailable):
            if head := (await self._journal.view()).head:
                self._following.check(head)
        self._background.start(self._take_part())
        self._background.every(_RENEW_S, self._stay_present)
        self._background.every(_WATCH_S, self._watch.probe)

    @property
    def cluster(self) -> str:
        return self._directory.identity.cluster or ""

    @property
    def standing(self) -> Standing:
        if isinstance(self.front.target, core.Coordinator):
            return "active" if self.term and self.term.is_certain else "waiting"
        return "standby" if self.front.target and self._watch.is_serving else "waiting"

    async def serve(self, request: http.Request, answer: Answer) -> http.StreamResponse:
        if request.path == ROLE_ROUTE and request.method == "GET" and not await self._is_active():
            Keyring(self._config.token, await self._following.users()).user_of(web.bearer(request))
            return web.reply(api.RoleStatus("standby"))
        return await self.front.serve(request, answer)

    async def _is_active(self) -> bool:
        """During a term, this waits until that is certain one way or the other."""
        if term := self.term:
            deadline = time.monotonic() + SILENCE_S
            while self.standing != "active" and self.term is term and time.monotonic() < deadline:
                await asyncio.sleep(_WATCH_S / 5)
        return self.standing == "active"

    async def _take_part(self) -> None:
        while True:
            self._news.clear()
            try:
                await self._look()
                problem = None
            except errors.Error as error:
                problem = str(error)
            except Exception as error:
                log.exception("following the journal has failed")
                problem = f"an internal error: {error!r}"
            if problem and problem != self.front.trouble:
                log.warning("this coordinator cannot take over: %s", problem)
            self._own.problem, self.front.trouble = problem, problem or ""
            with suppress(TimeoutError):
                async with asyncio.timeout(_FOLLOW_S):
                    await self._news.wait()

    async def _look(self) -> None:
        await self._following.open()
        view = await self._view()
        is_appointed = bool(view.active and view.active.identity == self.identity)
        try:
            await self._follow(view)
        except errors.Error:
            if is_appointed:
                await self._journal.resign(view.active_revision)
            raise
        finally:
            self._own.commits = self._following.copy.generation.commits
        if not self._watch.active and self._is_best(view) and self._own.lease:
            await self._try_to_lead(view)

    async def _follow(self, view: View) -> None:
        """Catch up, and raise unless this coordinator could then take over."""
        await self._memory.note_others({member.url for member in view.members} - {self.url})
        if self._watch.active and self._watch.active.url == self.url:
            raise errors.Conflict(
                f"the active coordinator is also at {self.url}; give each its own --advertise"
            )
        try:
            if view.head:
                await self._following.catch_up(view.head, self._watch.active)
        except Diverged:
            # If etcd is emptied later, its many commits must not pass for the latest.
            await self._memory.note_divergence(self._prefix)
            raise
        if view.head and view.head.generation == self._following.copy.generation:
            await self._memory.note_divergence(None)
        if self._memory.diverged_under == self._prefix:
            raise Diverged
        if self._watch.token_problem:
            raise errors.Unauthorized(self._watch.token_problem)

    async def _view(self) -> View:
        """Look at etcd, and turn the front to whichever coordinator is active."""
        try:
            view = await self._journal.view()
            if view.head:
                self._following.check(view.head)
        except errors.Error as error:
            self._gathering_since = time.monotonic()
            self._is_member = self._is_member and not isinstance(error, Foreign)
            self.front.cut_off_since = self.front.cut_off_since or self._gathering_since
            if not (self._is_member and self._watch.is_serving):
                self._watch.active = None
                self.front.turn_to(None)
            raise
        self._is_member, self.front.cut_off_since = True, None
        commits = view.head.generation.commits if view.head else 0
        if commits < self._latest_commits:  # etcd has been emptied or restored.
            self._gathering_since = time.monotonic()
        self._latest_commits = commits
        if self._announced not in view.members:
            self._announced = None
        active = view.active
        if self._predecessor is None:
            was_here = active and (active.directory, active.url) == (self._own.directory, self.url)
            self._predecessor = active.identity if active and was_here else ""
        if active and active.identity in (
            self.identity,
            self._predecessor,
            self._watch.last_exited,
        ):
            active = None
        self._watch.active = active
        self.front.turn_to(active.url if active else None)
        return view

    def _is_best(self, view: View) -> bool:
        others = (m for m in view.members if m.identity != self.identity and not m.problem)
        has_gathered = time.monotonic() > self._gathering_since + _GATHERING_S
        return has_gathered and all(member.commits <= self._own.commits for member in others)

    async def _try_to_lead(self, view: View) -> None:
        copy, head = self._following.copy, view.head
        starts_afresh = not head or head.generation != copy.generation
        if starts_afresh or not self._watch.last_reached:
            await self._check_none_is_active()
        if not head or starts_afresh:
            cluster = copy.cluster or (head.cluster if head else secrets.token_hex(8))
            head = Head(cluster, copy.generation, SCHEMA_VERSION)
        if not (number := await self._journal.claim(view, self._own, head)):
            return
        if starts_afresh:
            log.warning("starting the journal in etcd from this coordinator's metadata")
        self._own.problem, self.front.trouble = None, ""
        self.term = term = ActiveTerm(self._journal, number, head, self._own, view)
        leading = asyncio.create_task(self._lead(term))
        try:
            leading.add_done_callback(lambda _: term.end("it could not start"))
            await asyncio.wait([term.ended])
        finally:
            await self._step_down(term, leading)
        if not leading.cancelled():
            leading.result()

    async def _check_none_is_active(self) -> None:
        for url, standing in (await self._memory.running(self._session, self.cluster)).items():
            if standing == "active":
                raise errors.Conflict(
                    f"{url} is active for this cluster, but not through this journal; give all "
                    "coordinators the same --etcd and --etcd-prefix"
                )

    async def _lead(self, term: ActiveTerm) -> None:
        await self._following.pause()
        async with core.running(
            self._config, self._directory, self._session, self.url, term
        ) as coordinator:

            def fall_silent(_: object) -> None:
                coordinator.members.stop_listening()
                self.front.turn_to(None)

            self.front.turn_to(coordinator)
            term.ended.add_done_callback(fall_silent)
            log.info("this coordinator is active")
            try:
                await asyncio.Future()
            finally:
                await self.front.until_idle()

    async def _step_down(self, term: ActiveTerm, leading: asyncio.Task[None]) -> None:
        await term.close()
        log.warning("this coordinator is no longer active: %s", term.ended.result())
        self._own.commits = self._latest_commits = term.head.generation.commits
        with suppress(errors.Error, TimeoutError):
            async with asyncio.timeout(_STOPPING_S):
                await self._journal.resign(term.number, term.successor)
        await cancel(leading)
        self.term = None

    async def _stay_present(self) -> None:
        own = self._own
        if not self._is_member:
            return
        if isinstance(coordinator := self.front.target, core.Coordinator):
            own.commits = coordinator.database.generation.commits
        own.is_level = self._following.is_level or bool(self.term)
        with suppress(errors.Error):  # Following reports what is wrong with etcd.
            if not (own.lease and await self._etcd.renew_lease(own.lease)):
                own.lease = await self._etcd.grant_lease(SILENCE_S)
            if own != self._announced:
                await self._journal.announce(announced := replace(own))
                self._announced = announced
            if self.term:
                await self._memory.note_others(
                    {c.url for c in self.term.coordinators()} - {self.url}
                )

    async def close(self) -> None:
        if isinstance(coordinator := self.front.target, core.Coordinator):
            await asyncio.wait([coordinator.database.flush()], timeout=_STOPPING_S)
        await self._background.close()
        self.front.turn_to(None)
        with suppress(errors.Error, TimeoutError):
            async with asyncio.timeout(_STOPPING_S):
                if self._own.lease:
                    await self._etcd.revoke_lease(self._own.lease)
        await self._forwarder.close()
        await self._etcd.close()
        self._following.close()
