"""Converts pairs to the rows of a table."""

from typing import Any


class MapItems(list[tuple[Any, Any]]):
    """The (key, value) pairs of a Parquet map. Its type tells the writer to make a map again.

    Stored pickles name this class, so its name and module must not change.
    """


def as_row(key: Any, value: Any) -> dict[Any, Any]:
    """Converts a pair to a row.

    A dict value supplies its own columns. Any other value goes in the column `value`, and a key
    other than None in `key`. A tuple is spread over one column for each item.
    """
    cells = value if isinstance(value, dict) else _columns("value", value)
    if key is None:
        return cells
    row = _columns("key", key)
    if taken := row.keys() & cells.keys():
        raise ValueError(f"the key needs the column {min(taken)!r}; write `yield None, row`")
    return row | cells


def _columns(name: str, side: Any) -> dict[str, Any]:
    if isinstance(side, tuple):
        names = getattr(side, "_fields", [f"{name}_{n}" for n in range(1, len(side) + 1)])
        return dict(zip(names, side, strict=True))
    return {name: side}
