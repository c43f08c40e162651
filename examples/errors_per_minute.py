"""Follows access logs in the common log format, and counts each minute's server errors by status.

asyncmr run examples/errors_per_minute.py -i logs/

On a cluster, it can keep a table up to date from a log that is still being written:

asyncmr topic create access && tail -F access.log | asyncmr topic append access &
asyncmr run examples/errors_per_minute.py -i topic://access -o table://errors --detach
"""

import re
from datetime import datetime

import asyncmr

REQUEST = re.compile(r'\S+ \S+ \S+ \[(?P<time>.+?)\] ".*?" (?P<status>\d{3}) ')


def time_of(line):
    return datetime.strptime(REQUEST.match(line)["time"], "%d/%b/%Y:%H:%M:%S %z")


class Errors(asyncmr.Job):
    max_bad_records = 100

    def map(self, key, line):
        if (status := int(REQUEST.match(line)["status"])) >= 500:
            yield status, 1

    reduce = asyncmr.aggregate.count


# A server logs a request when it ends, with the time at which it began.
job = asyncmr.Continuous(Errors, name="errors-per-minute", time=time_of, window=60, lateness=30)
