"""Turns text into terms. Stored indexes depend on every detail, so none of it may change.

tantivy's simplest tokenizer takes each run of letters and digits, and is three times as fast as its
others. Text is prepared for it here. Each Chinese, Japanese or Korean character becomes a term, and
a run of them is searched as a phrase, which needs no dictionary and misses no word.
"""

import re
import unicodedata
from functools import cache, lru_cache

from tantivy import Filter, TextAnalyzer, TextAnalyzerBuilder, Tokenizer

_CJK = (
    "\u1100-\u11ff\u3005-\u3007\u3041-\u3096\u309d-\u309f\u30a1-\u30fa\u30fc-\u30ff\u3131-\u318e"
    "\u31f0-\u31ff\u3400-\u4dbf\u4e00-\u9fff\uac00-\ud7a3\uf900-\ufaff\uff66-\uff9f"
    "\U00020000-\U000323af"
)
_NO_LETTERS = (
    r"\s\x00-/:-@\[-`{-\xa9\u2000-\u206f\u3000-\u3004\u3008-\u3020\u30fb\uff01-\uff0f\uff1a-\uff20"
)
CJK_RUN = re.compile(f"[{_CJK}]+")
# The least stretch of the original text that gives whole terms.
PIECE = re.compile(f"[{_CJK}][\u3099\u309a\uff9e\uff9f]?|[^{_NO_LETTERS}{_CJK}]+")
# What a query takes as one word. Like Lucene, it keeps 3.14, don't and snake_case together.
WORD = re.compile(f"(?:[^{_NO_LETTERS}]|(?<=\\w)[._'\u2019]+(?=\\w))+")
_PAUSE = re.compile(f"(?<=[{_CJK}])[^\\w\\s]+\\s*(?=[{_CJK}])")
_GAP = "\u0294\u0294"  # A term that is dropped, so that no phrase reaches across a pause.
BETWEEN_VALUES = f"{_GAP} " * 100  # As in Solr, so that no sloppy phrase joins those of a list.
_POSSESSIVE = re.compile("['\u2019][sS]\\b")
_LONGEST_TERM_BYTES = 255
_WITHOUT_STOP_WORDS = "arabic", "greek", "romanian", "tamil", "turkish"

Terms = tuple[tuple[int, str], ...]  # Each with its position.


@cache
def analyzer(language: str | None) -> TextAnalyzer:
    builder = TextAnalyzerBuilder(Tokenizer.simple()).filter(Filter.lowercase())
    builder = builder.filter(Filter.remove_long(_LONGEST_TERM_BYTES + 1))
    builder = builder.filter(Filter.custom_stopword([_GAP]))
    if language and language not in _WITHOUT_STOP_WORDS:
        builder = builder.filter(Filter.stopword(language))
    return (builder.filter(Filter.stemmer(language)) if language else builder).build()


def prepared(text: str, language: str | None) -> str:
    if language == "turkish":
        text = unicodedata.normalize("NFC", text).replace("I", "ı")
    if not text.isascii():
        # tantivy's lower case would leave a dot behind, and never gives a final sigma.
        text = unicodedata.normalize("NFKC", text).replace("İ", "i").replace("ς", "σ")
        if CJK_RUN.search(text):
            text = CJK_RUN.sub(lambda run: f" {' '.join(run[0])} ", _PAUSE.sub(f" {_GAP} ", text))
    return _POSSESSIVE.sub("", text) if language == "english" else text


def terms_of(text: str, language: str | None) -> Terms:
    tokens = analyzer(language).pre_tokenize(prepared(text, language)).tokens
    return tuple((token.position, token.text) for token in tokens)


@lru_cache(50_000)
def terms_of_piece(piece: str, language: str | None) -> list[str]:
    return analyzer(language).analyze(prepared(piece, language))


def unstemmed(text: str, language: str | None) -> str:
    """A part of a term, as in a wildcard or a range, can only be normalized."""
    return "".join(map(str.lower, prepared(text, language if language == "turkish" else None)))
