"""A day of a web server's logs, on a cluster of three workers that loses one on the way."""

import random
import time
from collections import Counter

import psutil

import asyncmr

PAGES = "/", "/search", "/basket", "/pay", "/help"
FAILURES = "the database timed out", "the card was declined", "the disk is full"
REQUESTS_AN_HOUR = 5000


class Views(asyncmr.Job):
    def map(self, key, request):
        yield request["page"], 1

    reduce = asyncmr.aggregate.sum


class Errors(asyncmr.Job):
    def map(self, key, request):
        if request["error"]:
            yield request["id"], {"page": request["page"], "error": request["error"]}


class Traffic(asyncmr.Job):
    def map(self, key, request):
        yield request["page"], request["size"]

    reduce = asyncmr.aggregate.sum


def requests_of(hour):
    chance = random.Random(hour)
    return [
        {
            "id": f"{hour}-{number}",
            "page": chance.choice(PAGES),
            "size": chance.randrange(200, 20_000),
            "error": chance.choice(FAILURES) if chance.random() < 0.02 else None,
        }
        for number in range(REQUESTS_AN_HOUR)
    ]


def catch_up(*jobs):
    for job in jobs:
        while (status := job.status()).lag != 0:
            if status.has_ended:
                raise SystemExit(f"{status.name} has ended: {status.error}")
            time.sleep(0.05)


def kill(worker):
    for process in psutil.Process().children():
        if worker in process.cmdline():
            process.kill()
            return
    raise SystemExit(f"{worker} is not running")


def check(what, found, expected):
    if found != expected:
        raise SystemExit(f"   WRONG: {what} is {found}, but should be {expected}")
    print(f"   right: {what}: {found}")


def tell_story(client):
    print("2. Logs arrive in a topic. Continuous jobs keep a table and an index fresh.")
    logs = client.create_topic("logs", partitions=3)
    errors = client.create_index("errors", fields={"page": "keyword", "error": "text:en"})
    following = [
        client.submit(asyncmr.Continuous(Views, name="views"), "topic://logs", "table://views"),
        client.submit(asyncmr.Continuous(Errors, name="errors"), "topic://logs", "index://errors"),
    ]
    views, hours = client.table("views"), [requests_of(hour) for hour in range(24)]
    for hour, requests in enumerate(hours, start=1):
        logs.append(requests)
        if hour % 6 == 0 and hour < 24:
            catch_up(*following)
            errors.refresh()
            paid, declined = views.get("/pay")["value"], errors.search("declined").total
            print(f'   by {hour:02}:00: {paid:,} views of /pay, and {declined} hits for "declined"')

    print("3. A batch job sums the day's traffic.")
    summing = client.submit(Traffic, "topic://logs", "table://traffic")

    [victim] = errors.info().workers
    print(f"4. Meanwhile {victim}, which serves the index, is killed with SIGKILL.")
    kill(victim)
    print("   The cluster carries on, and starts that worker again.")
    summing.wait()
    catch_up(*following)
    errors.refresh()

    print("5. The answers are compared with those of plain Python.")
    page_views, traffic, timeouts = Counter(), Counter(), Counter()
    for request in (request for requests in hours for request in requests):
        page_views[request["page"]] += 1
        traffic[request["page"]] += request["size"]
        timeouts[request["page"]] += request["error"] == "the database timed out"
    check("views", {page: row["value"] for page, row in views.scan()}, page_views)
    sums = client.table("traffic").scan()
    check("bytes", {page: row["value"] for page, row in sums}, traffic)
    found = errors.search("database AND timing", facets=["page"])
    check('hits for "database AND timing"', found.facets["page"], timeouts)


if __name__ == "__main__":
    with asyncmr.LocalCluster(workers=3) as cluster, cluster.client() as client:
        print(f"1. Three workers are up behind {cluster.url}.")
        tell_story(client)
