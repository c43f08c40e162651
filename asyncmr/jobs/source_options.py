"""Finds an option in the text of a job's file, for when the file cannot be imported yet.

A job's `requirements` must be installed before its imports can work. Only literal values are found,
and names that the file binds to them.
"""

import ast
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any


def listed_in(
    path: Path, job: str | None, option: str, may_be_attribute: bool = False
) -> list[str]:
    """What the job of this name, or else the file's only one, and its steps list for an option."""
    try:
        statements = ast.parse(path.read_bytes()).body
    except (SyntaxError, ValueError):  # Importing the file will say more.
        return []
    bound = {name: node for statement in statements for name, node in _bindings(statement)}

    def literal(node: ast.expr) -> Any:
        value = bound.get(node.id) if isinstance(node, ast.Name) else node
        with suppress(ValueError, TypeError):
            return ast.literal_eval(value) if value else None

    def listed(name: str, above: frozenset[str]) -> Iterator[Any]:
        node = bound[name]
        if (own := _own_value(node, option, may_be_attribute)) is not None:
            yield from [found] if isinstance(found := literal(own), str) else found or []
        else:
            for used in sorted(_names_used_by(node) & bound.keys() - above):
                yield from listed(used, above | {used})

    used = {name for node in bound.values() for name in _names_used_by(node)}
    tops = bound.keys() & {job} if job else bound.keys() - used
    found = (item for top in sorted(map(str, tops)) for item in listed(top, frozenset([top])))
    return list(dict.fromkeys(item for item in found if isinstance(item, str)))


def _bindings(statement: ast.stmt) -> Iterator[tuple[str, ast.AST]]:
    if isinstance(statement, ast.ClassDef):
        yield statement.name, statement
    elif isinstance(statement, ast.Assign | ast.AnnAssign) and statement.value:
        for target in (
            statement.targets if isinstance(statement, ast.Assign) else [statement.target]
        ):
            if isinstance(target, ast.Name):
                yield target.id, statement.value


def _own_value(node: ast.AST, option: str, may_be_attribute: bool) -> Any:
    if isinstance(node, ast.ClassDef) and may_be_attribute:
        return dict(pair for statement in node.body for pair in _bindings(statement)).get(option)
    calls = [node] if isinstance(node, ast.ClassDef) else ast.walk(node)
    keywords = (keyword for call in calls for keyword in getattr(call, "keywords", []))
    return next((keyword.value for keyword in keywords if keyword.arg == option), None)


def _names_used_by(node: ast.AST) -> set[str]:
    """A class's bases, or the steps of a pipeline."""
    parts = node.bases if isinstance(node, ast.ClassDef) else [node]
    return {found.id for part in parts for found in ast.walk(part) if isinstance(found, ast.Name)}
