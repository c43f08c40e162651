"""Counts how often each word occurs.

asyncmr run examples/wordcount.py -i book.txt
"""

import asyncmr


class WordCount(asyncmr.Job):
    def map(self, offset, line):
        for word in line.split():
            yield word, 1

    reduce = asyncmr.aggregate.sum
