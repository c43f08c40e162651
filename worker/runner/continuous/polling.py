"""The poll task: it looks at an input outside the cluster until something there has changed."""

import time
from collections.abc import Callable
from functools import cache, partial

import xxhash
from msgspec.msgpack import encode

from asyncmr.base import paths
from asyncmr.wire.tasks import PollWork, TaskResult
from asyncmr.worker.runner.continuous import kafka
from asyncmr.worker.runner.continuous.watching import Watcher
from asyncmr.worker.runner.task import Task

_INTERVAL_S = 0.1
_STORE_INTERVAL_S = 1.0  # An object store charges for each listing.
_MOST_CPU_SHARE = 0.02
_watcher = cache(Watcher)  # It remembers since when each file has been left alone.


def poll(task: Task, work: PollWork) -> TaskResult:
    [url] = task.launch.job.request.inputs()
    look: Callable[[], object] = partial(kafka.bounds_of, url)
    if not paths.is_kafka(url):
        look = _watcher(url).look if work.known else _watcher(url).first_look
    least_s = _INTERVAL_S if paths.is_kafka(url) or paths.local_path(url) else _STORE_INTERVAL_S
    deadline = time.monotonic() + work.wait_s
    while True:
        began = time.process_time()
        report = encode(look())
        if (digest := xxhash.xxh3_64_intdigest(report)) != work.known:
            task.report = report
            return TaskResult(digest=digest)
        if (left_s := deadline - time.monotonic()) <= 0:
            return TaskResult(digest=digest)
        task.beat()
        time.sleep(min(left_s, max(least_s, (time.process_time() - began) / _MOST_CPU_SHARE)))
