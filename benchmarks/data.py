"""The seeded inputs. Each is made on first use."""

import json
import os
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np

FOLDER = Path(os.environ.get("BENCH_DATA") or Path(__file__).with_name("data"))
MIB = 1 << 20
USERS = 256 * MIB // 1200
PAGES = 200_000


def words(random):
    """12 words a line, Zipf over 200,000 words."""
    letters = np.frombuffer(b"abcdefghijklmnopqrstuvwxyz", np.uint8)
    spelled = (random.choice(letters, random.integers(3, 10)) for _ in range(200_000))
    vocabulary = np.array([word.tobytes().decode() for word in spelled], object)
    weights = 1 / np.arange(1, len(vocabulary) + 1)
    while True:
        chosen = random.choice(len(vocabulary), (50_000, 12), p=weights / weights.sum())
        yield "".join(" ".join(row) + "\n" for row in vocabulary[chosen].tolist()).encode()


def records(random):
    """TeraSort-shaped lines of 100 bytes: a 10-byte key, a tab, filler."""
    while True:
        rows = random.integers(48, 123, (100_000, 100), dtype=np.uint8)
        rows[:, 10], rows[:, 99] = 9, 10
        yield rows.tobytes()


def events(random, users=USERS):
    """User, time, page; about 20 events a user, in no order."""
    while True:
        ranges = (0, users), (1_700_000_000, 1_800_000_000), (0, 5000)
        rows = zip(*(random.integers(*span, 100_000).tolist() for span in ranges), strict=True)
        yield "".join(f"user{user}\t{at}\t/p/{page}\n" for user, at, page in rows).encode()


def requests(random):
    """JSON Lines of about 200 bytes, a tenth of them errors."""
    while True:
        columns = (random.integers(0, top, 50_000).tolist() for top in (10**6, 5000, 10, 10**5))
        yield "".join(
            f'{{"user": "user{user}", "page": "/p/{page}", "status": {200 if luck else 500}, '
            f'"bytes": {size}, "tags": ["web", "eu-west"], '
            '"agent": "Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 Chrome/120.0"}\n'
            for user, page, luck, size in zip(*columns, strict=True)
        ).encode()


def users(random):
    """User, name, country."""
    yield "".join(f"user{n}\tName {n}\tcountry{n % 200}\n" for n in range(USERS)).encode()


def edges(random):
    """Two million links among 200,000 pages, each of which has some in and some out."""
    pages = np.arange(PAGES)
    sources = np.concatenate([pages, random.integers(0, PAGES, 9 * PAGES)])
    targets = np.concatenate([np.roll(pages, 1), random.zipf(1.2, 9 * PAGES) % PAGES])
    yield "".join(map("{} {}\n".format, sources.tolist(), targets.tolist())).encode()


def tiny(random):
    while True:
        yield b"a rose is a rose\n" * 100


INPUTS = {
    "words": (words, 256 * MIB),
    "records": (records, 512 * MIB),
    "events": (events, 128 * MIB),
    "requests": (requests, 256 * MIB),
    "orders": (events, 200 * MIB),
    "users": (users, 1),
    "edges": (edges, 1),
    "tiny": (tiny, 1),
    "gigabyte": (records, 10**9),
    "records-x10": (records, 5120 * MIB),
    "events-x10": (partial(events, users=10 * USERS), 1280 * MIB),
}


def path_of(name):
    path = FOLDER / f"{name}.txt"
    if not path.exists():
        FOLDER.mkdir(parents=True, exist_ok=True)
        make, least_bytes = INPUTS[name]
        pieces = make(np.random.default_rng(1))
        with path.with_suffix(".draft").open("wb") as file:
            while file.tell() < least_bytes:
                file.write(next(pieces))
        path.with_suffix(".draft").rename(path)
    return path


def documents(files=32):
    """A directory of JSON Lines. A document has 4 to 30 lines of `words`, and a shelf."""
    folder, random = FOLDER / "documents", np.random.default_rng(1)
    if not folder.exists():
        (draft := folder.with_suffix(".draft")).mkdir(parents=True, exist_ok=True)
        lines = (line for chunk in words(random) for line in chunk.decode().splitlines())
        for number in range(files):
            with (draft / f"{number:02}.jsonl").open("w") as file:
                while (at := file.tell()) < 9 * MIB:
                    body, shelf = (
                        " ".join(islice(lines, random.integers(4, 31))),
                        random.integers(100),
                    )
                    print(
                        json.dumps({"id": f"{number}-{at}", "body": body, "shelf": f"s{shelf}"}),
                        file=file,
                    )
        draft.rename(folder)
    return folder


def clicks(files=100, each=100_000):
    """A directory of JSON Lines: 1,000 clicks a second on 1,000 pages, up to 5 s out of order.

    A last click, a day later, closes the windows of all the others.
    """
    folder, random = FOLDER / f"clicks-{files * each}", np.random.default_rng(1)
    if not folder.exists():
        (draft := folder.with_suffix(".draft")).mkdir(parents=True, exist_ok=True)
        for number in range(files):
            times = 1.7e9 + (number * each + np.arange(each)) / 1000 + random.uniform(0, 5, each)
            times[-1] += 86_400 * (number == files - 1)
            columns = times, random.integers(0, 1000, each), random.integers(0, 10**6, each)
            (draft / f"{number:03}.json").write_text(
                "".join(
                    f'{{"time": {at:.3f}, "page": "/p/{page}", "user": "user{user}", '
                    '"status": 200}\n'
                    for at, page, user in zip(*(column.tolist() for column in columns), strict=True)
                )
            )
        draft.rename(folder)
    return folder


def sales(kind="parquet", files=8, each=2_500_000):
    """A directory of Parquet or CSV: sales to a million customers, by number and by name."""
    import pyarrow as pa
    import pyarrow.csv
    import pyarrow.parquet

    folder, random = FOLDER / f"sales-{kind}", np.random.default_rng(1)
    if not folder.exists():
        (draft := folder.with_suffix(".draft")).mkdir(parents=True, exist_ok=True)

        def texts(pattern, count, indices):
            return pa.array(map(pattern.format, range(count))).take(indices)

        for number in range(files):
            customers = random.integers(0, 10**6, each)
            table = pa.table(
                {
                    "customer": customers,
                    "name": texts("customer-{}", 10**6, customers),
                    "region": texts("region-{}", 50, random.integers(0, 50, each)),
                    "cents": random.integers(100, 100_000, each),
                    "quantity": random.integers(1, 11, each),
                    "note": texts("note {}", 5000, random.integers(0, 5000, each)),
                }
            )
            if kind == "csv":
                plain = pyarrow.csv.WriteOptions(quoting_style="none")
                pyarrow.csv.write_csv(table, draft / f"{number}.csv", plain)
            else:
                pyarrow.parquet.write_table(table, draft / f"{number}.parquet", 500_000)
        draft.rename(folder)
    return folder


def sentences(files=8, each=750):
    """A directory of Parquet: texts of 12 words, each with an id."""
    import pyarrow as pa
    import pyarrow.parquet

    if not (folder := FOLDER / "sentences").exists():
        (draft := folder.with_suffix(".draft")).mkdir(parents=True, exist_ok=True)
        lines = next(words(np.random.default_rng(1))).decode().splitlines()
        table = pa.table({"id": range(len(lines)), "text": lines})
        for number in range(files):
            pyarrow.parquet.write_table(
                table.slice(number * each, each), draft / f"{number}.parquet"
            )
        draft.rename(folder)
    return folder
