"""Checks that the operations on a row could have taken effect one at a time, each while it ran.

It follows every order that is still possible, and places an operation only when one ends (Lowe's
just-in-time linearization). So the cost grows with how many overlap, not with how many there are.
"""

import re
from collections import defaultdict
from dataclasses import dataclass
from math import inf

CONFLICT = "conflict"
_SHOWN = 12


@dataclass(eq=False)
class Operation:
    """`kind` is get, put, replace, delete or increment. A change that failed never ends."""

    kind: str
    cells: dict | None = None  # To put, or the one to add to.
    expect: dict | None = None
    started: float = 0.0
    ended: float = inf
    result: object = None

    def applied_to(self, row):
        """Return the row after it, and its result. A row is a frozen set of its cells."""
        cells = dict(row)
        if any(cells.get(name) != value for name, value in (self.expect or {}).items()):
            return row, CONFLICT
        match self.kind:
            case "get":
                return row, cells or None
            case "put":
                return frozenset((cells | self.cells).items()), None
            case "replace":
                return frozenset(self.cells.items()), None
            case "delete":
                return frozenset(), None
            case "increment":
                [(name, amount)] = self.cells.items()
                cells[name] = cells.get(name, 0) + amount
                return frozenset(cells.items()), cells[name]

    def __str__(self):
        words = [self.kind, self.cells, self.expect and f"if {self.expect}"]
        outcome = "may have happened" if self.ended == inf else f"gave {self.result}"
        call = " ".join(map(str, filter(None, words)))
        line = f"{self.started:.3f} to {self.ended:.3f}: {call} {outcome}"
        return re.sub(r"\.{4,}", "", line)  # Without the padding of texts.


def check(name, operations):
    """Raise unless the history of a row, which was missing at first, is linearizable."""
    events = [(operation.started, False, operation) for operation in operations]
    events += [(o.ended, True, o) for o in operations if o.ended < inf]
    # An order is the row that it leaves, and which of the running operations it has placed.
    orders, running = {(frozenset(), frozenset())}, []
    for _, is_end, operation in sorted(events, key=lambda event: event[:2]):
        if not is_end:
            running.append(operation)
        elif orders := _orders_with(operation, orders, running):
            running.remove(operation)
        else:
            before = [other for other in operations if other.started <= operation.ended]
            before.sort(key=lambda other: other.started)
            story = "\n".join(str(o) for o in before if o in running or o in before[-_SHOWN:])
            raise AssertionError(f"{name} is not linearizable at {operation}, in:\n{story}")


def _orders_with(ending, orders, running):
    """Extend the orders in every way that places the operation which ends now."""
    found, seen = set(), defaultdict(list)
    # Shortest first, so that an order is met before those that it makes needless.
    by_length = defaultdict(set)
    for order in orders:
        by_length[len(order[1])].add(order)
    for length in range(len(running) + 1):
        for row, placed in by_length[length]:
            certain = frozenset(operation for operation in placed if operation.ended < inf)
            # To reach the same row with fewer of the failed changes leaves more choices.
            if any(other <= placed for other in seen[row, certain]):
                continue
            seen[row, certain].append(placed)
            if ending in placed:
                found.add((row, placed - {ending}))
                continue
            for operation in set(running) - placed:
                after, result = operation.applied_to(row)
                if operation.ended == inf or result == operation.result:
                    by_length[length + 1].add((after, placed | {operation}))
    return found
