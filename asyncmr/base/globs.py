"""Expands an input into files. It may be a file, a directory, or a glob of `* ? [] {}` and `**`."""

import re
from collections.abc import Callable, Iterator
from fnmatch import translate
from functools import cache, lru_cache
from itertools import product
from posixpath import basename, dirname, join

from asyncmr.base import limits, paths
from asyncmr.base.errors import InvalidRequest, NotFound
from asyncmr.base.paths import Node, Tree

# A pattern is a list of items. An item is a character, a wildcard, or the alternatives in braces.
Items = list["str | list[Items]"]

_TOKEN = re.compile(r"\[!?+\]?+[^]{},/]*\]|.", re.DOTALL)
_WILDCARD = re.compile(r"[*?\[]")
_ANY_DEPTH = "**"
_BRACE_DEPTH = 32
# Up to this many alternatives are tried in turn, so that their files come in the order written.
# With more, each name is matched once against them all, and files come in name order.
_FEW_ALTERNATIVES = 64


def input_files(tree: Tree, pattern: str, hidden: list[str]) -> list[Node]:
    """Lists the files of an input, each once. Hidden paths that it skips are added to `hidden`."""
    skipped: list[str] = []
    matches = glob(tree, pattern, skipped)
    if not matches:
        reason = f", since {skipped[0]} and all names like it are hidden" if skipped else ""
        raise NotFound(f"the input {pattern} does not exist{reason}")
    files = dict.fromkeys(f for node in matches for f in paths.files_under(tree, node, skipped))
    taken = {node.path for node in (*matches, *files)}
    hidden += [path for path in dict.fromkeys(skipped) if path not in taken]
    return list(files)


def glob(tree: Tree, pattern: str, hidden: list[str] | None = None) -> list[Node]:
    """Lists the files and directories that match. A path that exists is never read as a pattern."""
    if node := tree.stat(pattern):
        return [node]
    choices = expand_braces(pattern)
    if len(choices) > _FEW_ALTERNATIVES and _WILDCARD.search(pattern):
        choices = _expanded(_parse(pattern), only_with_slashes=True)
    search = _Search(tree, [] if hidden is None else hidden)
    return list(dict.fromkeys(node for choice in choices for node in search.match(choice)))


def fixed_part(pattern: str) -> str:
    """Returns the directory in which all matches lie, or the path itself if it is no pattern."""
    found = re.search(r"[*?\[{]", pattern)
    return dirname(pattern[: found.start()]) if found else pattern


class _Search:
    """Matches patterns against a tree, and caches the directories that it has listed."""

    def __init__(self, tree: Tree, hidden: list[str]) -> None:
        self._tree = tree
        self._hidden = hidden
        # The alternatives of a pattern share their directories.
        self._children = cache(lambda path: list(tree.children(path)))
        self._directories = cache(self._find_directories)

    def match(self, pattern: str) -> Iterator[Node]:
        if _is_plain(pattern):
            yield from filter(None, [self._tree.stat(pattern)])
            return
        wanted = basename(pattern)
        for parent in self._directories(dirname(pattern)):
            if exact := self._tree.stat(join(parent.path, wanted)):
                yield exact
            elif not _is_plain(wanted):
                yield from self._matching_children(parent, wanted)

    def _matching_children(self, parent: Node, wanted: str) -> Iterator[Node]:
        matches = _matcher(wanted)
        for child in self._children(parent.path):
            if matches(name := basename(child.path)):
                if paths.is_hidden(name) and not _asks_for_hidden(_parse(wanted)):
                    self._hidden.append(child.path)
                else:
                    yield child

    def _find_directories(self, pattern: str) -> list[Node]:
        if basename(pattern) != _ANY_DEPTH:
            return [node for node in self.match(pattern) if node.is_directory]
        found: dict[Node, None] = {}
        waiting = self._directories(dirname(pattern))[::-1]
        while waiting:
            if (directory := waiting.pop()) not in found:
                found[directory] = None
                inner = [child for child in self._children(directory.path) if child.is_directory]
                for child in reversed(inner):
                    if paths.is_hidden(basename(child.path)):
                        self._hidden.append(child.path)
                    else:
                        waiting.append(child)
        return list(found)


def expand_braces(pattern: str) -> list[str]:
    return _expanded(_parse(pattern), only_with_slashes=False)


def _expanded(items: Items, only_with_slashes: bool) -> list[str]:
    """Expands braces into one pattern for each combination of their alternatives.

    With `only_with_slashes`, braces are expanded only if an alternative contains a slash.
    """
    parts, count = [[""]], 1
    for item in items:
        choices = [item] if isinstance(item, str) else []
        for alternative in () if choices else item:
            choices += _expanded(list(alternative), only_with_slashes)
        if only_with_slashes and len(choices) > 1 and "/" not in "".join(choices):
            choices = ["{" + ",".join(choices) + "}"]
        if (count := count * len(choices)) > limits.GLOB_ALTERNATIVES:
            most = limits.GLOB_ALTERNATIVES
            raise InvalidRequest(f"a pattern may have at most {most:,} alternatives")
        if len(choices) == len(parts[-1]) == 1:
            parts[-1][0] += choices[0]
        else:
            parts.append(choices)
    return list(dict.fromkeys(map("".join, product(*parts))))


@lru_cache(256)
def _parse(pattern: str) -> Items:
    """Parses a pattern into items. An unmatched brace is an ordinary character."""
    items: Items = []
    opened: list[int] = []
    for token in _TOKEN.findall(pattern):
        if token == "}" and opened:
            start = opened.pop()
            alternatives: list[Items] = [[]]
            for item in items[start + 1 :]:
                alternatives.append([]) if item == "," else alternatives[-1].append(item)
            items[start:] = [alternatives]
            continue
        if token == "{":
            opened.append(len(items))
        if len(opened) > _BRACE_DEPTH:
            raise InvalidRequest(f"a pattern may nest braces at most {_BRACE_DEPTH} deep")
        items.append(token)
    return items


def _is_plain(pattern: str) -> bool:
    return not (_WILDCARD.search(pattern) or ("{" in pattern and _has_braces(_parse(pattern))))


def _has_braces(items: Items) -> bool:
    return any(isinstance(item, list) for item in items)


def _asks_for_hidden(items: Items) -> bool:
    """Whether a pattern spells out a leading `_` or `.`, and so may match hidden names."""
    first = items[0] if items else ""
    return paths.is_hidden(first) if isinstance(first, str) else any(map(_asks_for_hidden, first))


@lru_cache(256)
def _matcher(pattern: str) -> Callable[[str], object]:
    if _has_braces(items := _parse(pattern)):
        return lambda name: len(name) in _match_ends(items, name, {0})
    return re.compile(translate(pattern)).match


def _match_ends(items: Items, name: str, positions: set[int]) -> set[int]:
    """Returns the positions in `name` where a match can end, if it starts at one of `positions`.

    A regular expression would try every combination of alternatives, which takes exponential time.
    """
    for item in items:
        if not positions:
            break
        if isinstance(item, list):
            positions = set().union(*(_match_ends(choice, name, positions) for choice in item))
        elif item == "*":
            positions = set(range(min(positions), len(name) + 1))
        else:
            matches = _matcher(item)
            positions = {at + 1 for at in positions if matches(name[at : at + 1])}
    return positions
