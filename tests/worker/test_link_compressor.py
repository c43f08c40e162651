import io

from asyncmr.base import compression
from asyncmr.worker.link_compressor import LinkCompressor

DATA = b"".join(b"user%d\t/page/%d\n" % (n * 7919 % 10007, n % 50) for n in range(50_000))


def test_data_is_compressed_only_after_a_wait_for_the_link():
    compressor = LinkCompressor()
    frames = [compressor.frame(DATA)]
    compressor.note_wait(1e-9)
    frames += [compressor.frame(DATA), compressor.frame(DATA)]

    assert [len(frame) < len(DATA) / 2 for frame in frames] == [False, True, False]
    assert compression.decompressing(io.BytesIO(b"".join(frames)), "it", "zstd").read() == DATA * 3
