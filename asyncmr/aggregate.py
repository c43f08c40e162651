"""Ready-made reducers that come with a correct combiner: `reduce = asyncmr.aggregate.sum`."""

import builtins
import heapq
import math
import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from decimal import MAX_PREC, localcontext
from functools import reduce
from itertools import chain, islice
from typing import Any

from asyncmr import kernel
from asyncmr.base import python_values

__all__ = ["Aggregate", "count", "count_distinct", "distinct", "max", "mean", "min", "sum", "top"]


class Aggregate(ABC):
    """A reducer in three steps: `fold` runs in the map tasks, then `merge` and `finish` follow.

    The result must not depend on how the values are divided between calls of `fold`.
    """

    @abstractmethod
    def fold(self, values: Iterator[Any]) -> Any:
        """Turns one or more of a key's values into a state, which can be any value."""

    @abstractmethod
    def merge(self, states: Iterator[Any]) -> Any:
        """Merges one or more states into one."""

    def finish(self, state: Any) -> Any:
        """Turns a key's final state into the value that is written."""
        return state


_BATCH_VALUES = 4096
_FEW_TERMS = 16  # With fewer floats than this, passing them on is cheaper than an exact sum.
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_are_floats = {float}.issuperset


def _batches(values: Iterator[Any]) -> Iterator[list[Any]]:
    return iter(lambda: list(islice(values, _BATCH_VALUES)), [])


def _exact_terms(floats: list[float]) -> list[float]:
    """Returns a few numbers whose exact sum equals that of `floats`.

    Nothing is rounded away, so a total does not depend on how the input was split.
    """
    try:
        terms = [math.fsum(floats)]
        while math.isfinite(terms[0]) and (rest := math.fsum([*floats, *(-t for t in terms)])):
            terms.append(rest)
    except ValueError:  # fsum refuses to add inf and -inf.
        return [math.nan]
    except OverflowError:  # Later terms may bring the total back, so it is kept as an integer.
        huge = builtins.sum(int(term) for term in floats if _is_huge(term))
        return [huge, *_exact_terms([term for term in floats if not _is_huge(term)])]
    return terms


def _is_huge(term: float) -> bool:
    """Whether a term is finite and at least 2**53, where floats no longer have a fraction."""
    return 2**53 <= abs(term) < math.inf


def _rounded_sum(terms: list[float]) -> float:
    """The float nearest to the sum of ints and floats."""
    if not any(type(term) is int and _is_huge(term) for term in terms):
        return math.fsum(terms)
    if endless := [term for term in terms if type(term) is float and not math.isfinite(term)]:
        return endless[0]
    from fractions import Fraction

    total = builtins.sum(map(Fraction, terms))
    try:
        return float(total)
    except OverflowError:
        return math.inf if total > 0 else -math.inf


class _Sum(Aggregate):
    """An exact sum. Its state is an int if all values were ints, and otherwise a list of terms."""

    def __reduce__(self) -> str:
        # Pickled by name, because the kernel's fast path is chosen by this object's identity.
        return "sum"

    def fold(self, values: Iterator[Any]) -> Any:
        total = 0
        for index, value in enumerate(values):
            if type(value) is not int:
                terms = [total, value] if index else [value]
                terms += islice(values, _BATCH_VALUES)
                if len(terms) < _FEW_TERMS and _are_floats(map(type, terms)):
                    return terms
                for batch in _batches(values):
                    terms = _condensed(terms) + batch
                return _state_of(terms)
            total += value
        return total

    def merge(self, states: Iterator[Any]) -> Any:
        total = 0
        for index, state in enumerate(states):
            if type(state) is not int:
                terms = [total, *state] if index else [*state]
                for more in states:
                    terms += more if type(more) is list else (more,)
                    if len(terms) > _BATCH_VALUES:
                        terms = _condensed(terms)
                is_short = len(terms) < 2 * _FEW_TERMS and _are_floats(map(type, terms))
                return terms if is_short else _state_of(terms)
            total += state
        return total

    def finish(self, state: Any) -> Any:
        if type(state) is int:
            return state
        if _are_floats(map(type, state)):
            try:
                return math.fsum(state)
            except (ValueError, OverflowError):
                state = _exact_terms(state)
        if all(isinstance(term, int | float) for term in state):
            return _rounded_sum(state)
        return reduce(operator.add, state)


def _condensed(terms: list[Any]) -> list[Any]:
    """Shortens a list of terms without changing its exact sum."""
    if _are_floats(map(type, terms)):
        return _exact_terms(terms)
    terms = list(map(python_values.widened, terms))
    floats = [term for term in terms if isinstance(term, float)]
    others = [term for term in terms if not isinstance(term, float)] if floats else terms
    if others and isinstance(others[0], str | bytes):
        raise TypeError(f"cannot add up {others[0]!r:.80}: convert it with int() or float()")
    with localcontext(prec=MAX_PREC):  # Decimals would be rounded to 28 digits at each step.
        total = [reduce(python_values.add, others)] if others else []
    return total + _exact_terms(floats) if floats else total


def _state_of(terms: list[Any]) -> Any:
    terms = _condensed(terms)
    return int(terms[0]) if len(terms) == 1 and isinstance(terms[0], int) else terms


class _Count(Aggregate):
    def __reduce__(self) -> str:
        return "count"

    def fold(self, values: Iterator[Any]) -> int:
        return builtins.sum(1 for _ in values)

    def merge(self, states: Iterator[int]) -> int:
        return builtins.sum(states)


def _holds_aware_time(value: Any) -> bool:
    if isinstance(value, tuple | list):
        return any(map(_holds_aware_time, value))
    return isinstance(value, datetime) and value.tzinfo is not None


def _by_instant(value: Any) -> Any:
    """Replaces the aware datetimes in a value by their distance from the epoch.

    Python compares two times in the same zone by their wall clocks, which repeat an hour each
    autumn.
    """
    if isinstance(value, tuple | list):
        return (list if isinstance(value, list) else tuple)(map(_by_instant, value))
    return value - _EPOCH if _holds_aware_time(value) else value


class _Extreme(Aggregate):
    """The minimum or maximum, which is NaN if any value is NaN.

    With the built-in `min` and `max`, the result would depend on the position of the NaN.
    """

    def __init__(self, beats: Callable[[Any, Any], Any]) -> None:
        self._beats = beats

    def fold(self, values: Iterator[Any]) -> Any:
        best, beats = next(values), self._beats
        if _holds_aware_time(best):
            beats = lambda value, other: self._beats(_by_instant(value), _by_instant(other))  # noqa: E731
        for value in values:
            if beats(value, best) or value != value:
                best = value
        return best

    def merge(self, states: Iterator[Any]) -> Any:
        return self.fold(states)


class _Mean(Aggregate):
    """The arithmetic mean. Its state is a pair: the state of a sum, and a count."""

    def fold(self, values: Iterator[Any]) -> tuple[Any, int]:
        return self.merge((sum.fold(iter(batch)), len(batch)) for batch in _batches(values))

    def merge(self, states: Iterator[tuple[Any, int]]) -> tuple[Any, int]:
        total, size = next(states)
        for more, more_size in states:
            total, size = sum.merge(iter((total, more))), size + more_size
        return total, size

    def finish(self, state: tuple[Any, int]) -> Any:
        return sum.finish(state[0]) / state[1]


class _Top(Aggregate):
    def __init__(self, size: int, key: Callable[[Any], Any] | None) -> None:
        self._size = size
        self._key = key

    def fold(self, values: Iterator[Any]) -> list[Any]:
        first, own = list(islice(values, 1)), self._key or (lambda value: value)
        is_aware = any(_holds_aware_time(own(value)) for value in first)
        key = (lambda value: _by_instant(own(value))) if is_aware else self._key
        return heapq.nlargest(self._size, chain(first, values), key=key)

    def merge(self, states: Iterator[list[Any]]) -> list[Any]:
        return self.fold(chain.from_iterable(states))


def top(k: int, key: Callable[[Any], Any] | None = None) -> Aggregate:
    """A list of the `k` largest values, largest first. Of equal ones, the earliest are kept."""
    if not isinstance(k, int) or k < 1:
        raise ValueError(f"top needs a number of values, 1 or more, not {k!r}")
    return _Top(k, key)


class _Distinct(Aggregate):
    """Collects the different values of a key.

    The state is a list rather than a set, because a set's order, and so its serialized bytes, may
    differ between runs.
    """

    def __init__(self, finish: Callable[[list[Any]], Any]) -> None:
        self._finish = finish

    def fold(self, values: Iterator[Any]) -> list[Any]:
        found: dict[Any, Any] = {}
        for value in values:
            found.setdefault(value if type(value) in (str, int) else _identity(value), value)
        return list(found.values())

    def merge(self, states: Iterator[list[Any]]) -> list[Any]:
        return self.fold(chain.from_iterable(states))

    def finish(self, state: list[Any]) -> Any:
        return self._finish(state)


def _identity(value: Any) -> Any:
    """Returns a dict key that is equal for values that would be grouped as one key.

    Plain `==` gives the wrong answer for NaN and for times.
    """
    if isinstance(value, tuple):
        return tuple(map(_identity, value))
    value = python_values.scalar(value)
    if value != value:
        return math.nan  # It equals nothing, but a dict finds the same object again.
    is_time = isinstance(value, datetime) or python_values.numpy_kind(value) == "M"
    return (datetime, kernel.encode_key(value)) if is_time else value


def _in_order(values: list[Any]) -> list[Any]:
    try:
        return sorted(values, key=kernel.encode_key)
    except TypeError:  # Some values, such as fractions, cannot be encoded as keys.
        return sorted(values)


distinct: Aggregate = _Distinct(_in_order)
count_distinct: Aggregate = _Distinct(len)
sum: Aggregate = _Sum()
count: Aggregate = _Count()
min: Aggregate = _Extreme(operator.lt)
max: Aggregate = _Extreme(operator.gt)
mean: Aggregate = _Mean()
