"""The schemas that a task has met, which are compared with those that the other tasks have."""

from collections.abc import Iterable

import msgspec
import pyarrow as pa

from asyncmr.columnar import schemas
from asyncmr.columnar.schemas import Agreement
from asyncmr.formats.parquet import parse_schema

_ADVICE = "; the job's `schema` can give that column one type"


class Seen:
    def __init__(self) -> None:
        self.output = Agreement("the batches that the job yields")
        self._inputs: dict[str, Agreement] = {}

    def input(self, name: str) -> Agreement:
        what = f"the batches of the input {name}".rstrip()
        return self._inputs.setdefault(name, Agreement(what, _ADVICE))

    def packed(self, with_inputs: bool = True) -> bytes:
        """Tasks that have met the same schemas give the same bytes."""
        inputs = {
            name: _serialized(pa.schema(sorted(schemas.plain(each.schema), key=lambda f: f.name)))
            for name, each in sorted(self._inputs.items())
            if with_inputs and each.schema is not None
        }
        output = None if self.output.schema is None else _serialized(self.output.schema)
        return msgspec.msgpack.encode((inputs, output))

    @classmethod
    def of(cls, packed: Iterable[bytes]) -> "Seen":
        """What several tasks have seen. Raises `BadInput` if they disagree."""
        seen = cls()
        for inputs, output in map(msgspec.msgpack.decode, dict.fromkeys(packed)):
            for name, schema in inputs.items():
                seen.input(name).add(parse_schema(schema))
            if output:
                seen.output.add(parse_schema(output))
        return seen


def _serialized(schema: pa.Schema) -> bytes:
    return bytes(schema.serialize())
