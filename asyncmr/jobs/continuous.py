"""`Continuous`, which runs a job on input as it arrives."""

from collections.abc import Callable, Mapping
from typing import Annotated, Any, Literal, Unpack

from msgspec import Meta, Struct

from asyncmr.base import limits, paths, python_values
from asyncmr.base.errors import InvalidRequest, TooLarge
from asyncmr.jobs.job import is_job
from asyncmr.jobs.pipeline import Pipeline
from asyncmr.wire.option_types import UnnamedJobOptions
from asyncmr.wire.options import Count, checked

_MOST_S = 1e11
Period = Annotated[float, Meta(ge=1e-6, le=_MOST_S)]
Margin = Annotated[float, Meta(ge=0, le=_MOST_S)]
Start = Literal["earliest", "latest"] | dict[Count, Count]


class Rules(Struct, kw_only=True):
    """The arguments of `Continuous` that are plain data. Running jobs store these."""

    name: str
    has_time: bool
    window: Period | None
    slide: Period | None
    gap: Period | None
    lateness: Margin
    idle: Period | None
    max_ahead: Margin | None
    window_key: bool
    partial: bool
    stateful: bool
    state_ttl: Period | None
    start: Start

    @property
    def has_windows(self) -> bool:
        return bool(self.window or self.gap)


class Continuous(Pipeline):
    """Runs a job on a topic, or on the files that appear in a directory, until it is cancelled.

    Each record takes effect in the output exactly once. `name` names the checkpoint, from which the
    next job of that name goes on. `time` maps an input value to Unix seconds or an aware datetime.
    Durations are seconds. Other keywords are job options, such as `follow`, `flush` and `reset`.
    """

    def __init__(
        self,
        job: Any,
        *,
        name: str,
        time: Callable[[Any], Any] | None = None,
        window: float | None = None,
        slide: float | None = None,
        gap: float | None = None,
        lateness: float = 0,
        idle: float | None = 60,
        max_ahead: float | None = 3600,
        window_key: bool = True,
        partial: bool = False,
        stateful: bool = False,
        state_ttl: float | None = None,
        start: str | Mapping[int, int] = "earliest",
        **options: Unpack[UnnamedJobOptions],
    ) -> None:
        if not is_job(job):
            raise InvalidRequest(f"{job!r:.80} is not a job: write Continuous(MyJob, name=...)")
        if not (time is None or callable(time)):
            raise InvalidRequest("`time` is a function of an input value, such as lambda v: v['t']")
        super().__init__(job, name=paths.checked_name("continuous job", name), **options)
        given = {
            "name": name,
            "has_time": time is not None,
            "window": window,
            "slide": window if slide is None else slide,
            "gap": gap,
            "lateness": lateness,
            "idle": idle,
            "max_ahead": max_ahead,
            "window_key": window_key,
            "partial": partial,
            "stateful": stateful,
            "state_ttl": state_ttl,
            "start": start,
        }
        self._time = time
        self._rules = checked(python_values.setting(given), Rules)
        _check(self._rules)


def _check(rules: Rules) -> None:
    window, slide = rules.window, rules.slide
    for is_wrong, message in [
        (window and rules.gap, "give `window` or `gap`, not both"),
        (slide and not window, "`slide` needs a `window`"),
        (window and slide and slide > window, "a `slide` above the `window` would skip records"),
        (rules.has_windows and not rules.has_time, "windows need `time`, a function of a value"),
        (rules.lateness and not rules.has_time, "`lateness` needs `time`"),
        (rules.has_windows and rules.stateful, "`stateful` cannot go with `window` or `gap`"),
        (rules.partial and not rules.has_windows, "`partial` needs a `window` or a `gap`"),
        (not (rules.window_key or rules.has_windows), "`window_key` needs a `window` or a `gap`"),
        (rules.state_ttl and not rules.stateful, "`state_ttl` needs stateful=True"),
    ]:
        if is_wrong:
            raise InvalidRequest(message)
    if window and slide and window / slide > limits.WINDOWS_PER_RECORD:
        raise TooLarge(f"a `window` may be at most {limits.WINDOWS_PER_RECORD:,} times its `slide`")
