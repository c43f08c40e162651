"""The checker must reject bad histories, or its silence says nothing."""

from itertools import combinations, permutations
from math import inf
from random import Random

import pytest

from support import linearizability
from support.linearizability import CONFLICT, Operation


def put(value, started, ended, expect=None, result=None):
    return Operation("put", {"x": value}, expect, started, ended, result)


def get(value, started, ended):
    return Operation("get", None, None, started, ended, value and {"x": value})


def add(amount, started, ended, result=None):
    return Operation("increment", {"x": amount}, None, started, ended, result)


def delete(started, ended):
    return Operation("delete", None, None, started, ended)


def passes(history):
    try:
        linearizability.check("the row", history)
    except AssertionError:
        return False
    return True


GOOD = {
    "reads during a write": [put(1, 0, 9), get(None, 1, 2), get(1, 3, 4)],
    "writes in the other order than they began": [put(1, 0, 5), put(2, 1, 4), get(1, 6, 7)],
    "a failed write that never happened": [put(1, 0, inf), get(None, 1, 2)],
    "a failed write that happens late": [put(1, 0, inf), put(2, 1, 2), get(2, 3, 4), get(1, 5, 6)],
    "one of two failed increments": [add(1, 0, inf), add(2, 0, inf), add(4, 1, 2, result=6)],
    "one winner": [put(1, 0, 2, {"x": None}, CONFLICT), put(2, 1, 3, {"x": None})],
}
BAD = {
    "a stale read": [put(1, 0, 1), put(2, 2, 3), get(1, 4, 5)],
    "a lost write": [put(1, 0, 1), get(None, 2, 3)],
    "a read from the future": [get(1, 0, 1), put(1, 2, 3)],
    "reads that go back": [put(1, 0, 9), get(1, 1, 2), get(None, 3, 4)],
    "a failed write that is undone": [put(1, 0, inf), get(1, 1, 2), get(None, 3, 4)],
    "a failed write made twice": [put(1, 0, inf), get(1, 1, 2), put(2, 3, 4), get(1, 5, 6)],
    "an increment made twice": [add(1, 0, 1, result=2)],
    "a lost increment": [add(1, 0, 2, result=1), add(1, 1, 3, result=1)],
    "two winners": [put(1, 0, 2, {"x": None}), put(2, 1, 3, {"x": None})],
    "a conflict without cause": [put(1, 0, 1), put(2, 2, 3, {"x": 1}, CONFLICT)],
    "a refused write that is made": [put(2, 0, 1, {"x": 1}, CONFLICT), get(2, 2, 3)],
    "a deleted row that comes back": [put(1, 0, 1), delete(2, 3), get(1, 4, 5)],
}


@pytest.mark.parametrize("name", GOOD | BAD)
def test_only_a_linearizable_history_passes(name):
    assert passes((GOOD | BAD)[name]) == (name in GOOD)


def works_in_order(order):
    row = frozenset()
    for operation in order:
        row, result = operation.applied_to(row)
        if operation.ended < inf and result != operation.result:
            return False
    return not any(later.ended < earlier.started for earlier, later in combinations(order, 2))


def random_operation(random):
    started, value = random.randrange(8), random.randint(1, 2)
    ended = started + random.choice([0, 1, 4])
    return random.choice(
        [
            get(random.choice([None, 1, 2, 3]), started, ended),
            put(value, started, random.choice([ended, inf])),
            put(value, started, ended, {"x": 1}, random.choice([None, CONFLICT])),
            add(value, started, random.choice([ended, inf]), random.randint(1, 3)),
            delete(started, random.choice([ended, inf])),
        ]
    )


def test_it_agrees_with_trying_every_order():
    random, verdicts = Random(0), []
    for _ in range(300):
        history = [random_operation(random) for _ in range(5)]
        # A failed change that never happened is as one that comes last.
        verdicts.append(any(map(works_in_order, permutations(history))))
        assert passes(history) == verdicts[-1], "\n".join(map(str, history))

    assert 50 < sum(verdicts) < 250
