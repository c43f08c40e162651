"""How files become records, and records become files."""

from asyncmr.formats.base import Format, Source
from asyncmr.formats.packed import Msgpack
from asyncmr.formats.text import Text

__all__ = ["Format", "Msgpack", "Source", "Text"]
