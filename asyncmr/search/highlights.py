"""Finds a query's matches in a document's own text, and cuts fragments of HTML around them."""

import html
from collections import defaultdict, deque
from collections.abc import Iterator
from functools import lru_cache
from itertools import islice
from os.path import commonprefix
from typing import Any

from asyncmr.search import analysis
from asyncmr.search.api import MARK_END, MARK_START
from asyncmr.search.fields import Field

Span = tuple[int, int]
_READ_CHARACTERS = 1_000_000  # Of each value.


class Marks:
    """What a query looks for, by the names of the fields."""

    def __init__(self) -> None:
        self.terms: defaultdict[str, set[str]] = defaultdict(set)
        self.phrases: defaultdict[str, list[list[str]]] = defaultdict(list)
        self.fuzzy: defaultdict[str, list[tuple[str, int]]] = defaultdict(list)

    def add_terms(self, field: Field, terms: analysis.Terms, slop: int) -> None:
        texts = [text for _, text in terms]
        if len(texts) == 1 or slop:
            self.terms[field.name].update(texts)
        else:
            self.phrases[field.name].append(texts)

    def fragments(self, field: Field, given: Any, count: int, size: int) -> list[str]:
        """Return up to `count`, of about `size` characters. With size 0, each is a whole value."""
        found: list[str] = []
        for value in given if isinstance(given, list | tuple) else [given]:
            if isinstance(value, str) and len(found) < count:
                spans = _joined(self._spans(field, value))
                found += islice(_around(value, spans, size or len(value)), count - len(found))
        return found

    def _spans(self, field: Field, text: str) -> Iterator[Span]:
        """They come in the order of their ends."""
        name = field.name
        terms, fuzzy, phrases = self.terms[name], self.fuzzy[name], self.phrases[name]
        recent = deque[tuple[str, Span]](maxlen=max(map(len, phrases), default=0))
        for term, span in _terms_in(field, text) if terms or fuzzy or phrases else ():
            recent.append((term, span))
            for phrase in (phrase for phrase in phrases if phrase[-1] == term):
                last = list(recent)[-len(phrase) :]
                if [each[0] for each in last] == phrase:
                    yield from (each[1] for each in last)
            if term in terms or any(_is_near(term, wanted, edits) for wanted, edits in fuzzy):
                yield span


def _terms_in(field: Field, text: str) -> Iterator[tuple[str, Span]]:
    if field.type != "text":
        yield text, (0, len(text))
        return
    for piece in analysis.PIECE.finditer(text, 0, _READ_CHARACTERS):
        whole = piece[0].encode(errors="replace").decode()
        for term in analysis.terms_of_piece(whole, field.language):
            yield term, piece.span()


def _joined(spans: Iterator[Span]) -> Iterator[Span]:
    """Join those that touch, such as the characters of a Chinese word, and drop repeats."""
    current = None
    for start, end in spans:
        if current and start <= current[1]:
            current = current[0], max(current[1], end)
        else:
            yield from [current] if current else []
            current = start, end
    yield from [current] if current else []


def _around(text: str, spans: Iterator[Span], size: int) -> Iterator[str]:
    span, done = next(spans, None), 0
    while span:
        start = max(done, min(span[0] - size // 4, len(text) - size))
        if start > done and (space := text.find(" ", start - 1, span[0])) >= 0:
            start = space + 1
        at, stop, pieces = start, start + size, list[str]()
        while span and (span[0] < stop or not pieces):
            pieces += html.escape(text[at : span[0]]), MARK_START
            pieces += html.escape(text[slice(*span)]), MARK_END
            at, span = span[1], next(spans, None)
        if at < stop < len(text) and (space := text.rfind(" ", at, stop + 1)) >= 0:
            stop = space
        done = max(at, stop)
        yield "".join(pieces) + html.escape(text[at:done])


@lru_cache(10_000)
def _is_near(one: str, other: str, edits: int) -> bool:
    """Whether that many insertions, deletions, changes or swaps turn one into the other."""
    if abs(len(one) - len(other)) > edits:
        return False
    same = len(commonprefix([one, other]))
    one, other = one[same:], other[same:]
    if not (one and other and edits):
        return max(len(one), len(other)) <= edits
    rests = [(one[1:], other), (one, other[1:]), (one[1:], other[1:])]
    rests += [(one[2:], other[2:])] * (one[:2] == other[1::-1])
    return any(_is_near(*rest, edits - 1) for rest in rests)
