"""Indexes each paragraph of some books, so that a search leads to the place.

asyncmr index create library -f text=text:en -f book=keyword -f number=int
asyncmr run examples/paragraphs.py -i /books -o index://library
asyncmr search library '"without warranty"~3' --highlight text --facet book
"""

import re
from pathlib import PurePath

import asyncmr


class Paragraphs(asyncmr.Job):
    input_format = "wholefile"

    def map(self, path, text):
        for number, paragraph in enumerate(re.split(r"\n\s*\n", text.strip()), 1):
            document = {"book": PurePath(path).stem, "number": number, "text": paragraph}
            yield f"{path}#{number}", document
