"""Finds each visitor's sessions in access logs that use the common log format.

asyncmr run examples/sessions.py -i logs/ -p gap_minutes=30
"""

import re
from datetime import datetime, timedelta

import asyncmr

REQUEST = re.compile(r'(\S+) \S+ \S+ \[(.+?)\] "\S+ (\S+)')


class Sessions(asyncmr.Job):
    params = {"gap_minutes": 30}
    secondary_sort = True
    output_format = "jsonl"

    def map(self, offset, line):
        visitor, when, page = REQUEST.match(line).groups()
        at = datetime.strptime(when, "%d/%b/%Y:%H:%M:%S %z")
        yield (visitor, at), (at, page)

    def reduce(self, visitor, requests):
        gap = timedelta(minutes=self.params["gap_minutes"])
        session = None
        for at, page in requests:
            if session and at - session["end"] > gap:
                yield None, session
                session = None
            session = session or {"visitor": visitor, "landing": page, "start": at, "pages": 0}
            session["end"] = at
            session["pages"] += 1
        yield None, session
