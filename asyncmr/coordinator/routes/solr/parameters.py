"""The parameters of a request to Solr. One that nobody asks for is an error, and not ignored."""

from collections.abc import Iterable
from typing import Any

from asyncmr.base.errors import InvalidRequest

_TRUTH = dict.fromkeys(("true", "on", "yes"), True) | dict.fromkeys(("false", "off", "no"), False)
# None of these changes what is found or stored.
_HARMLESS = (
    "indent",
    "echoParams",
    "_",
    "omitHeader",
    "shards.preference",
    "hl.method",
    "hl.encoder",
)


class Parameters:
    def __init__(self, pairs: Iterable[tuple[str, str]]) -> None:
        self._unused: dict[str, list[str]] = {}
        for name, value in pairs:
            self._unused.setdefault(name, []).append(value)
        self.discard(*_HARMLESS)
        self.choice("wt", "json")

    def discard(self, *names: str) -> None:
        for name in names:
            self._unused.pop(name, None)

    def discard_under(self, prefix: str) -> None:
        self.discard(*(name for name in self._unused if name.startswith(prefix)))

    def all(self, name: str) -> list[str]:
        return self._unused.pop(name, [])

    def names(self, name: str) -> list[str]:
        return [word for value in self.all(name) for word in value.replace(",", " ").split()]

    def text(self, name: str, default: str = "") -> str:
        """As in Solr, the first counts if there are several."""
        return (self.all(name) or [default])[0]

    def choice(self, name: str, *choices: str) -> str:
        """The first choice is the default."""
        if (value := self.text(name, choices[0])) not in choices:
            raise InvalidRequest(
                f"{name}={value:.80} is not supported; choose from {', '.join(choices)}"
            )
        return value

    def flag(self, name: str, default: bool = False) -> bool:
        if (value := self.text(name, str(default)).lower()) not in _TRUTH:
            raise InvalidRequest(f"{name} is true or false, not {value!r:.80}")
        return _TRUTH[value]

    def number(self, name: str, default: float, kind: type = int) -> Any:
        try:
            return kind(value := self.text(name, str(default)))
        except ValueError:
            raise InvalidRequest(f"{name} takes a number, not {value!r:.80}") from None

    def check_all_used(self) -> None:
        for name in self._unused:
            raise InvalidRequest(f"the parameter {name!r:.80} is not supported")
