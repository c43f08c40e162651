"""The per-record work that every Python engine is given, so that only the engines differ."""

import json


def event(line):
    user, at, page = line.rstrip("\n").split("\t")
    return user, (int(at), page)


def span(events):
    """A user's median time and number of distinct pages."""
    events = list(events)
    times = sorted(at for at, _ in events)
    return f"{times[len(times) // 2]} {len({page for _, page in events})}"


def keyed(line):
    key, _, rest = line.partition("\t")
    return key, rest


def link(line):
    source, target = line.split()
    return int(source), int(target)


def rank_of(shares):
    return 0.15 + 0.85 * shares


def tsv(pair):
    return f"{pair[0]}\t{pair[1]}"


def click(line):
    """A click's page and its time."""
    found = json.loads(line)
    return found["page"], found["time"]
