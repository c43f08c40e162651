"""Drop the JSON Lines documents whose `text` is nearly that of an earlier one, by MinHash.

    asyncmr run examples/near_duplicates.py -i corpus/ -o unique

Each document gets 128 hashes, in 16 bands of 8. Two documents count as alike if they agree on a
whole band. For a similarity s, that has a probability of 1 - (1 - s**8)**16: 6% at 0.5, 95% at 0.8.
"""

import hashlib
import struct

import asyncmr

SHINGLE_WORDS, BANDS, ROWS = 3, 16, 8
HASHES = struct.Struct(f"{BANDS * ROWS}I")


def signature(text):
    words = text.lower().split()
    starts = range(max(1, len(words) - SHINGLE_WORDS + 1))
    shingles = {" ".join(words[at : at + SHINGLE_WORDS]).encode(errors="replace") for at in starts}
    hashes = (HASHES.unpack(hashlib.shake_128(each).digest(HASHES.size)) for each in shingles)
    return tuple(map(min, zip(*hashes, strict=True)))


class FindAlike(asyncmr.Job):
    """Passes on each document, and yields None for one that shares a band with an earlier one."""

    input_format = "jsonl"

    def map(self, offset, document):
        place, hashes = (self.context.input_path, offset), signature(document["text"])
        yield ("document", place), document
        for band in range(BANDS):
            yield (band, hashes[band * ROWS : (band + 1) * ROWS]), place

    def reduce(self, key, values):
        first = next(values)  # Values come in input order.
        if key[0] == "document":
            yield key[1], first
        else:
            yield from ((place, None) for place in values)


class KeepFirst(asyncmr.Job):
    """Keeps the documents that were not marked with None."""

    output_format = "jsonl"

    def reduce(self, place, values):
        values = list(values)
        if None in values:
            self.increment("documents", "dropped")
        else:
            yield None, values[0]


near_duplicates = asyncmr.Pipeline(FindAlike, KeepFirst)
