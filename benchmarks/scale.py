"""Measure how asyncmr grows: scale.py [NAME...]"""

import argparse
import asyncio
import statistics
import tempfile
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import data
import jobs
import large
import psutil
from contenders import TOKEN, cluster

import asyncmr

MB = 1_000_000


def seconds_of(function, *arguments, **options):
    started = time.perf_counter()
    answer = function(*arguments, **options)
    return time.perf_counter() - started, answer


def coordinator_in(folder):
    return psutil.Process(int((folder / "coordinator/lock").read_text()))


def largest_process_bytes(job, coordinator):
    """Waits for the job."""
    most = 0
    while not job.status().has_ended:
        for process in coordinator, *coordinator.children(recursive=True):
            with suppress(psutil.Error):
                most = max(most, process.memory_info().rss)
        time.sleep(0.1)
    job.wait()
    return most


def tenfold(folder):
    for name, job, source in ("sort", "sort", "records"), ("group", jobs.Group, "events"):
        for each in source, f"{source}-x10":
            with tempfile.TemporaryDirectory(dir=folder) as own, cluster(own) as client:
                client.upload(path := data.path_of(each), "/in")
                running = client.submit(job, "/in", "/out")
                peak = largest_process_bytes(running, coordinator_in(Path(own)))
                status = running.status()
            counted = status.counters["job"]
            assert counted["reduce_input_records"] == counted["map_input_records"] > 0
            took = f"{status.ended - status.submitted:.1f} s, largest process {peak / MB:.0f} MB"
            yield f"{name} of {path.stat().st_size / MB:,.0f} MB: {took}"


def tasks(folder):
    with cluster(folder) as client:
        lines = [" ".join(f"{word:03}" for word in range(1000)) + "\n"] * 1000
        client.write("/words", "".join(lines))
        options = {"split_size": len(lines[0]), "reducers": 100}
        seconds, result = seconds_of(client.run, "wordcount", "/words", **options)
        assert dict(result) == Counter("".join(lines).split())
        counted = result.counters["job"]
        yield f"{counted['maps']:,} maps by {counted['reduces']} reducers: {seconds:.1f} s"


def locality(folder):
    with cluster(folder, workers=8) as client:
        client.upload(data.path_of("words"), "/in", block_size="1MiB", replication=3)
        counted = client.run(jobs.WordCount, "/in").counters["job"]
        yield f"local maps: {counted['data_local_maps']} of {counted['maps']}"


def small_files(folder):
    (folder / "in").mkdir()
    for number in range(10_000):
        (folder / "in" / str(number)).write_text("word " * 200)
    with cluster(folder / "cluster") as client:
        client.upload(folder / "in", "/in")
        job_s, result = seconds_of(client.run, "wordcount", "/in")
        assert dict(result) == {"word": 2_000_000}
        maps = result.counters["job"]["maps"]
        yield f"10,000 files of 1 KB: a job takes {job_s:.1f} s in {maps} maps"


def scheduler(folder):
    for workers in 10, 100, 1000:
        event_s = large.seconds_per_event(workers, 100 * workers)
        yield f"{workers:,} workers, {100 * workers:,} tasks: {event_s * 1e6:.0f} µs an event"


def files(folder):
    for count in 1000, 1_000_000:
        asyncio.run(large.fill_namespace(folder / str(count) / "coordinator", count))
        started = time.perf_counter()
        with cluster(folder / str(count)) as client:
            start_s = time.perf_counter() - started
            names = [large.file_name(n) for n in range(0, count, count // 200)]
            stat_s = statistics.median(seconds_of(client.stat, f"/all/{n}")[0] for n in names)
            page_s = statistics.median(seconds_of(client.stat, "/all")[0] for _ in names)
            memory = coordinator_in(folder / str(count)).memory_info().rss
        yield (
            f"{count:,} files: stat {stat_s * 1000:.2f} ms, a page of ls {page_s * 1000:.1f} ms, "
            f"start {start_s:.1f} s, coordinator {memory / MB:.0f} MB"
        )


async def _keep_busy(url, number, deadline):
    rounds = 0
    async with asyncmr.AsyncClient(url, TOKEN) as client:
        while time.monotonic() < deadline:
            await client.write(f"/{number}/in", f"client{number} " * 1000)
            await client.run("wordcount", f"/{number}/in", f"/{number}/out")
            assert await client.read(f"/{number}/out") == f"client{number}\t1000\n".encode()
            await client.delete(f"/{number}", recursive=True, skip_trash=True)
            rounds += 1
    return rounds


def clients(folder):
    async def load(url, seconds):
        deadline = time.monotonic() + seconds
        return sum(await asyncio.gather(*(_keep_busy(url, n, deadline) for n in range(100))))

    def at_rest():
        time.sleep(35)  # aiohttp closes an idle connection after 15 to 30 s.
        daemons = [psutil.Process(int(path.read_text())) for path in folder.glob("*/lock")]
        memory = sum(daemon.memory_info().rss for daemon in daemons)
        stored = sum(path.is_file() for path in folder.glob("worker-*/**/*"))
        descriptors = sum(daemon.num_fds() for daemon in daemons)
        return f"{memory / MB:.0f} MB, {descriptors} descriptors, {stored} files on the workers"

    with cluster(folder) as client:
        asyncio.run(load(client.url, 10))
        yield f"daemons after a warm-up: {at_rest()}"
        rounds = asyncio.run(load(client.url, 60))
        yield f"after 100 clients ran {rounds:,} jobs in a minute: {at_rest()}"
        attempts = [
            a
            for job in client.jobs(limit=1000)
            for t in client.job(job.id).tasks()
            for a in t.attempts
        ]
        assert not any("went away" in attempt.message for attempt in attempts)


MEASUREMENTS = {
    each.__name__: each
    for each in (tenfold, tasks, locality, small_files, scheduler, files, clients)
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(MEASUREMENTS))
    names = parser.parse_args().names
    if unknown := set(names) - MEASUREMENTS.keys():
        parser.error(f"no measurement is named {min(unknown)}")
    for name in names or MEASUREMENTS:
        with tempfile.TemporaryDirectory(prefix="asyncmr-scale-") as folder:
            for line in MEASUREMENTS[name](Path(folder)):
                print(line, flush=True)


if __name__ == "__main__":
    main()
