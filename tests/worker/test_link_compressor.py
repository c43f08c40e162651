import io

from asyncmr.base import compression
from asyncmr.worker.link_compressor import LinkCompressor
from support.jobs import counts_of
from support.ports import free_port

DATA = b"".join(b"user%d\t/page/%d\n" % (n * 7919 % 10007, n % 50) for n in range(50_000))


def test_data_is_compressed_only_after_a_wait_for_the_link():
    compressor = LinkCompressor()
    frames = [compressor.frame(DATA)]
    compressor.note_wait(1e-9)
    frames += [compressor.frame(DATA), compressor.frame(DATA)]

    assert [len(frame) < len(DATA) / 2 for frame in frames] == [False, True, False]
    assert compression.decompressing(io.BytesIO(b"".join(frames)), "it", "zstd").read() == DATA * 3


def test_a_shuffle_between_hosts_arrives_whole(own):
    """Workers whose addresses name different hosts send each other zstd frames."""
    client, port = own.start(workers=1).client, free_port()
    own.add_worker(
        "far", "--listen", f"127.0.0.1:{port}", "--advertise", f"http://localhost:{port}"
    )
    text = b"".join(b"%d%s\n" % (n, b"x" * 200) for n in range(40_000))  # Several frames for each.
    client.write("/in", text, block_size="4MiB")

    result = client.run("wordcount", input="/in", reducers=2, speculative=False)

    assert dict(result) == counts_of(text)
    tasks = client.job(result.status.id).tasks()
    assert {attempt.worker for task in tasks for attempt in task.attempts} == {"w1", "far"}
    assert {len(task.attempts) for task in tasks} == {1}  # A failed fetch would be made up for.
