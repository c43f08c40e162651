"""Builds an inverted index: for each word, the documents that contain it, ranked by TF-IDF.

asyncmr run examples/tfidf.py -i documents/
"""

import math
import re
from collections import Counter

import asyncmr


class Frequencies(asyncmr.Job):
    input_format = "wholefile"

    def map(self, path, text):
        self.increment("corpus", "documents")
        words = re.findall(r"\w+", text.lower())
        for word, count in Counter(words).items():
            yield word, (path, count / len(words))


class Index(asyncmr.Job):
    output_format = "jsonl"

    def reduce(self, word, frequencies):
        frequencies = list(frequencies)
        rarity = math.log(self.context.totals["corpus"]["documents"] / len(frequencies))
        ranked = sorted(frequencies, key=lambda found: -found[1])
        yield word, {path: frequency * rarity for path, frequency in ranked}


tfidf = asyncmr.Pipeline(Frequencies, Index)
