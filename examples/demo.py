"""Count the words of this project's own source on a three-worker cluster."""

from collections import Counter
from pathlib import Path

from wordcount import WordCount

import asyncmr

source = Path(asyncmr.__file__).parent

with asyncmr.LocalCluster(workers=3) as cluster, cluster.client() as client:
    print(f"three workers are up behind {cluster.url}")
    text = b"".join(path.read_bytes() for path in sorted(source.rglob("*.py")))
    client.write("/source.txt", text, block_size="64KiB", replication=2)
    for block in client.stat("/source.txt").blocks:
        print(f"block {block.id[:8]}: {block.size} bytes on {' and '.join(block.workers)}")

    result = client.run(WordCount, input="/source.txt", reducers=3)

    counters = result.counters["job"]
    print(f"{counters['data_local_maps']} of {counters['maps']} maps ran beside their block")
    for word, count in Counter(dict(result)).most_common(5):
        print(f"{count:6} {word}")
