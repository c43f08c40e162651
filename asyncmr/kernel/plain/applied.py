"""Calls the user's function on each record, and checks what it yields."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from typing import Any

from .keys import encode_key

Pair = tuple[Any, Any]


def not_a_pair(item: Any) -> TypeError:
    return TypeError(
        f"a job must yield (key, value) pairs, not {item!r:.80}; "
        "for output without a key, write `yield None, value`"
    )


def returned(value: Any) -> Iterator[Any]:
    """Iterates over a function's result. Raises if it used `return` where it needed `yield`."""
    is_pair = type(value) is tuple and len(value) == 2 and type(value[0]) is not tuple
    if is_pair or isinstance(value, str | bytes | dict) or not isinstance(value, Iterable):
        raise TypeError(f"a job must `yield key, value`, but it returned {value!r:.80}")
    return iter(value)


def check_same_key(given: Any, yielded: Any) -> None:
    if encode_key(given) != encode_key(yielded):
        raise ValueError(
            f'combine, and reduce with carry="matching", must keep its key {given!r:.80}, '
            f"but yielded {yielded!r:.80}"
        )


def stopped_early() -> RuntimeError:
    return RuntimeError("the job raised StopIteration")


class Applied:
    """Iterates over the pairs that `function(key, value)` yields for each of `records`.

    `record` is the current record, so that whoever catches an error can report it.
    """

    def __init__(
        self,
        function: Callable[[Any, Any], Iterable[Any] | None],
        records: Iterable[Pair],
        same_key: bool = False,
    ) -> None:
        self.record: Pair | None = None
        self.records_in = 0
        self.pairs_out = 0
        self._function = function
        self._records = iter(records)
        self._same_key = same_key
        self._yielded: Iterator[Any] = iter(())

    def __iter__(self) -> "Applied":
        return self

    def __next__(self) -> Pair:
        while True:
            for pair in self._yielded:
                if not isinstance(pair, tuple) or len(pair) != 2:
                    raise not_a_pair(pair)
                if self._same_key and self.record and pair[0] is not self.record[0]:
                    check_same_key(self.record[0], pair[0])
                self.pairs_out += 1
                return pair
            self.record = None
            self.record = key, value = next(self._records)
            self.records_in += 1
            try:
                yielded = self._function(key, value)
            except StopIteration as error:  # It would be mistaken for the end of the input.
                raise stopped_early() from error
            self._yielded = returned(() if yielded is None else yielded)


# The pairs of several sources in turn. The compiled buffers read it faster than other iterators.
Chained = chain.from_iterable
