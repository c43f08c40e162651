"""Indexing and searching, beside a warm Solr on the same documents."""

import asyncio
import json
import os
import random
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from functools import partial
from itertools import islice

import aiohttp
import data
import psutil
import requests
import uvloop
from contenders import TOKEN, cluster, fresh_folder
from solr import solr_node

import asyncmr

# Solr has another English stemmer, so with stemming the answers could not be compared.
FIELDS = {"body": "text", "shelf": "keyword"}
KINDS, CLIENTS = ("Term", "Phrase", "Faceted"), (1, 16)
WARMING, MEASURED = 4000, 2000  # Queries of each kind.


def queries(kind, seed, count):
    """Words are taken from the documents, so frequent ones are asked for more often."""
    chosen = random.Random(seed)
    with chosen.choice(sorted(data.documents().iterdir())).open() as lines:
        texts = [json.loads(line)["body"].split() for line in islice(lines, 2000)]
    found = {}
    while len(found) < count:
        words = chosen.choice(texts)
        at = chosen.randrange(len(words) - 1)
        found[f'"{words[at]} {words[at + 1]}"' if kind == "Phrase" else words[at]] = None
    return list(found)


@asynccontextmanager
async def by_sdk(url):
    async with asyncmr.AsyncClient(url, TOKEN) as client:

        async def ask(query, is_faceted):
            found = await client.index("texts").search(query, facets=["shelf"] * is_faceted)
            return found.total, found.facets.get("shelf", {})

        yield ask


@asynccontextmanager
async def by_select(url, token=None):
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    async with aiohttp.ClientSession(headers=headers, raise_for_status=True) as session:

        async def ask(query, is_faceted):
            facet = {"facet": str(is_faceted).lower(), "facet.field": "shelf", "facet.mincount": 1}
            async with session.get(
                f"{url}/select", params={"q": query, "df": "body"} | facet
            ) as got:
                found = await got.json()
            flat = found["facet_counts"]["facet_fields"]["shelf"] if is_faceted else []
            return found["response"]["numFound"], dict(zip(flat[::2], flat[1::2], strict=True))

        yield ask


async def searching(connect):
    """Return the rate, median, p99 and answers of each kind of query and number of clients."""

    async def run(kind, clients, seed, count):
        left, times, answers = iter(queries(kind, seed, count)), [], {}

        async def client():
            for query in left:
                began = time.perf_counter()
                answers[query] = await ask(query, kind == "Faceted")
                times.append(time.perf_counter() - began)

        started = time.perf_counter()
        await asyncio.gather(*(client() for _ in range(clients)))
        rate, cuts = count / (time.perf_counter() - started), statistics.quantiles(times, n=100)
        return rate, cuts[49], cuts[98], answers

    async with connect() as ask:
        for kind in KINDS:
            await run(kind, 4, f"{kind} warming", WARMING)
        return {(k, n): await run(k, n, f"{k} {n}", MEASURED) for k in KINDS for n in CLIENTS}


def memory(processes):
    """In all, and without the mapped files that the system can take back."""
    maps = [own for each in processes for own in each.memory_maps()]
    return sum(own.pss for own in maps), sum(min(own.pss, own.anonymous) for own in maps)


def load_solr(url, paths):
    def post(path):
        headers = {"Content-Type": "application/json"}
        requests.post(
            f"{url}/update/json/docs", path.read_bytes(), headers=headers
        ).raise_for_status()

    started = time.perf_counter()
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(post, paths))
    requests.get(f"{url}/update?commit=true").raise_for_status()
    return time.perf_counter() - started


def measure_solr():
    paths = sorted(data.documents().iterdir())
    with fresh_folder() as folder, solr_node(folder) as solr:
        load_solr(solr.create("warming", FIELDS), paths[:4])
        seconds = load_solr(url := solr.create("texts", FIELDS), paths)
        searches = uvloop.run(searching(partial(by_select, url)))
        return seconds, searches, memory([solr.process, *solr.process.children(recursive=True)])


def measure_ours(route):
    """Each route gets a cluster of its own, or one would warm the caches for the other."""
    with fresh_folder() as folder, cluster(folder) as client:
        client.upload(data.documents(), "/in")
        index = client.create_index("texts", fields=FIELDS)
        os.sync()
        started = time.perf_counter()
        client.run("index", "/in", "index://texts")
        total = index.search(limit=0).total
        seconds = time.perf_counter() - started
        searches = uvloop.run(searching(partial(route, client.url)))
        used = memory(descendants := psutil.Process().children(recursive=True))
        owner = index.info().workers[0]
        started = time.perf_counter()
        next(each for each in descendants if owner in each.cmdline()).kill()
        host = next(each for each in descendants if "shard_host" in " ".join(each.cmdline()))
        while host.is_running() and host.status() != psutil.STATUS_ZOMBIE:
            time.sleep(0.001)
        assert index.search(limit=0).total == total
        return seconds, searches, used, time.perf_counter() - started


def main():
    our_s, sdk_searches, our_bytes, recovery_s = measure_ours(by_sdk)
    _, select_searches, *_ = measure_ours(lambda url: by_select(f"{url}/solr/texts", TOKEN))
    our_searches = sdk_searches, select_searches
    solr_s, solr_searches, solr_bytes = measure_solr()
    print("| Queries | Clients | Solr | Our SDK | Speed | Our `select` | Speed |")
    print("|---|---|---|---|---|---|---|")
    for (kind, clients), theirs in solr_searches.items():
        cells = [kind, str(clients)]
        for rate, p50, p99, answers in theirs, *(own[kind, clients] for own in our_searches):
            assert answers == theirs[-1], f"{kind} queries have other answers than Solr's"
            cells.append(f"{rate:,.0f}/s ({1000 * p50:.1f}, {1000 * p99:.1f})")
            cells += [f"{rate / theirs[0]:.2f}×"] * (len(cells) > 3)
        print(f"| {' | '.join(cells)} |")
    print(f"\nIndexing takes {our_s:.1f} s, and Solr {solr_s:.1f} s: {solr_s / our_s:.2f}×.")
    for name, (whole, own) in ("The cluster", our_bytes), ("Solr", solr_bytes):
        print(f"{name} takes {whole / 1e6:,.0f} MB, or {own / 1e6:,.0f} MB without mapped files.")
    print(f"A killed owner's shard answers again in {recovery_s:.1f} s.")


if __name__ == "__main__":
    main()
