"""Builds a table of user profiles with a job, and then serves reads and updates from it."""

import json
import random
from collections import Counter

import asyncmr


class Profiles(asyncmr.Job):
    input_format = "jsonl"

    def map(self, offset, click):
        yield click["user"], click["page"]

    def reduce(self, user, pages):
        counts = Counter(pages)
        yield user, {"visits": counts.total(), "favourite": counts.most_common(1)[0][0]}


class Favourites(asyncmr.Job):
    reduce = asyncmr.aggregate.count

    def map(self, user, profile):
        yield profile["favourite"], 1


def clicks():
    choose = random.Random(1).choice
    for number in range(10_000):
        yield {"user": f"user-{number % 500:03}", "page": choose(["/", "/news", "/shop"])}


if __name__ == "__main__":
    with asyncmr.LocalCluster(workers=2) as cluster, cluster.client() as client:
        client.write("/clicks", "".join(json.dumps(click) + "\n" for click in clicks()).encode())
        client.run(Profiles, "/clicks", "table://profiles")

        profiles = client.table("profiles")
        print("from the job:", profiles.get("user-007"))
        profiles.increment("user-007", "visits")
        profiles.put("user-007", {"favourite": "/help"})
        print("after a visit:", profiles.get("user-007"))

        print("users by favourite:", dict(client.run(Favourites, "table://profiles")))
