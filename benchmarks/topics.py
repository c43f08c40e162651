"""A topic's appends and reads, beside the upload and download of a file of the same size."""

import os
import random
import statistics
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from contenders import cluster

RECORD_BYTES, BATCH_RECORDS, BATCHES, WRITERS, REPEAT = 100, 10_000, 500, 2, 3
MEGABYTES = RECORD_BYTES * BATCH_RECORDS * BATCHES / 1e6


def rate(work):
    os.sync()  # Or it would pay for what the one before it wrote.
    started = time.perf_counter()
    work()
    return MEGABYTES / (time.perf_counter() - started)


def measure(folder, batch):
    with cluster(folder / "cluster") as client:
        topic = client.create_topic("records")
        (folder / "sent").write_bytes(b"".join(batch) * BATCHES)

        def append():
            with ThreadPoolExecutor(WRITERS) as pool:
                list(pool.map(topic.append, [batch] * BATCHES))

        def read():
            for record in topic.read():  # noqa: B007
                pass
            assert (record.offset + 1, record.value) == (BATCH_RECORDS * BATCHES, batch[-1])

        return (
            rate(append),
            rate(lambda: client.upload(folder / "sent", "/file")),
            rate(read),
            rate(lambda: client.download("/file", os.devnull)),  # The records are not kept either.
        )


def main():
    generator, runs = random.Random(0), []
    batch = [generator.randbytes(RECORD_BYTES) for _ in range(BATCH_RECORDS)]
    for _ in range(REPEAT):
        with tempfile.TemporaryDirectory(prefix="asyncmr-bench-") as folder:
            runs.append(measure(Path(folder), batch))
    append, upload, read, download = map(statistics.median, zip(*runs, strict=True))
    print("| Work | Topic | File | Speed |\n|---|---|---|---|")
    for label, topic, file in ("Writing", append, upload), ("Reading", read, download):
        print(f"| {label} | {topic:.0f} MB/s | {file:.0f} MB/s | {topic / file:.2f}× |")


if __name__ == "__main__":
    main()
