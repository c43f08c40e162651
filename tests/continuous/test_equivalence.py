"""However the input is cut into batches and jobs, the result is that of an ordinary job."""

from random import Random

import pytest

import asyncmr
from asyncmr import aggregate
from support.continuous import Amounts, feed, time_of, values_in

DISORDER_S = 7
AGGREGATES = [aggregate.sum, aggregate.mean, aggregate.max, aggregate.distinct, aggregate.top(2)]


def listed(self, key, amounts):
    yield key, list(amounts)


def events_of(random):
    """Each has a time of its own, and none is more than `DISORDER_S` behind an earlier one."""
    times = [quarter / 4 for quarter in random.sample(range(-100, 400), 120)]
    arrived = sorted(times, key=lambda time: time + random.uniform(0, DISORDER_S))
    keys = ["a", "a\0", 1, 2.5, ("t", 1), None]
    return [[random.choice(keys), time, random.choice([1, 2, 0.1, 1e16])] for time in arrived]


def starts_of(event, events, window=None, slide=None, gap=None):
    """The windows of an event, worked out plainly."""
    key, time, _ = event
    if window:
        return [at for at in range(-200, 200) if at % slide == 0 and at <= time < at + window]
    earlier = [other for its_key, other, _ in events if its_key == key and 0 < time - other < gap]
    return starts_of([key, min(earlier), 0], events, gap=gap) if earlier else [time]


@pytest.mark.parametrize(
    "seed", [0, *(pytest.param(n, marks=pytest.mark.slow) for n in range(1, 6))]
)
@pytest.mark.parametrize("is_plain", [False, True])
@pytest.mark.parametrize(
    "windows", [{}, {"window": 10, "slide": 10}, {"window": 10, "slide": 4}, {"gap": 3}], ids=str
)
def test_any_cutting_gives_the_same_result(follow, new_topic, table, windows, is_plain, seed):
    random = Random(f"{windows} {is_plain} {seed}")
    events, topic = events_of(random), new_topic(partitions=random.choice([1, 3]))
    reduce = listed if is_plain else random.choice(AGGREGATES)
    keywords = windows | {"time": time_of, "lateness": DISORDER_S, "reducers": random.randint(1, 3)}
    if windows and not is_plain:
        keywords["partial"] = random.random() < 0.5

    class Windowed(asyncmr.Job):
        def map(self, _, event):
            keys = [(event[0], at) for at in starts_of(event, events, **windows)] if windows else []
            return [(key, event[2]) for key in (keys or [event[0]])]

    class Followed(Amounts):
        pass

    Windowed.reduce = Followed.reduce = reduce
    if is_plain and not windows:

        def keep(self, key, amounts):
            self.context.state.setdefault("all", []).extend(amounts)
            yield key, sorted(self.context.state["all"])

        Followed.reduce, keywords["stateful"] = keep, True
        Windowed.reduce = lambda self, key, amounts: [(key, sorted(amounts))]

    job, rest = follow(Followed, topic, table, **keywords), events
    while rest:
        count = random.choice([1, 2, 5, 30])
        feed(job, topic, *rest[:count])
        rest = rest[count:]
        if random.random() < 0.15:
            job.cancel()
            job = follow(Followed, topic, table, **keywords)
    job.cancel()
    last = follow(Followed, topic, table, **keywords, follow=False, flush=True).wait()

    assert last.rejects is None
    assert values_in(table) == dict(asyncmr.testing.run(Windowed, sorted(events, key=time_of)))
