"""The per-record work that every Python engine is given, so that only the engines differ."""


def event(line):
    user, at, page = line.rstrip("\n").split("\t")
    return user, (int(at), page)


def span(events):
    """A user's median time and number of distinct pages."""
    events = list(events)
    times = sorted(at for at, _ in events)
    return f"{times[len(times) // 2]} {len({page for _, page in events})}"


def tsv(pair):
    return f"{pair[0]}\t{pair[1]}"
