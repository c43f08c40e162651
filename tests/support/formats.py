"""Using a format without a job."""

import io

from asyncmr.formats import Source


def rows_of(data, format_, encoding="utf-8", path="f.csv"):
    file = io.BufferedReader(io.BytesIO(data.encode(encoding) if isinstance(data, str) else data))
    return [row for _, row in format_.read(Source(path, file, encoding=encoding))]


def written(format_, *pairs):
    format_.write(file := io.BytesIO(), iter(pairs))
    return file.getvalue()
