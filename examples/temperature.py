"""Finds each year's maximum or mean temperature in NOAA NCDC's fixed-width weather records.

Temperatures are in tenths of a degree.

asyncmr run examples/temperature.py:Maximum -i 1901.gz -i 1902.gz
"""

import asyncmr

MISSING = 9999
GOOD_QUALITY = "01459"


class Readings(asyncmr.Job):
    def map(self, offset, line):
        year, tenths, quality = line[15:19], int(line[87:92]), line[92]
        if tenths != MISSING and quality in GOOD_QUALITY:
            yield year, tenths
        else:
            self.increment("readings", "discarded")


class Maximum(Readings):
    reduce = asyncmr.aggregate.max


class Mean(Readings):
    reduce = asyncmr.aggregate.mean
