"""A runner's HTTP, against a server that counts its connections and misbehaves on request."""

import http.server
import io
import logging
import os
import queue
import ssl
import threading
from types import SimpleNamespace

import msgspec
import pytest
import trustme

import asyncmr
from asyncmr.storage.blocks import block_file
from asyncmr.storage.blocks.block_file import CHUNK_BYTES
from asyncmr.wire.protocol import CHECKSUM_HEADER, Located, MapOutputs, Peer
from asyncmr.wire.tasks import Block
from asyncmr.worker import shuffle
from asyncmr.worker.runner import worker_requests
from asyncmr.worker.runner.files.cluster_files import BlockReader, BlockWriter
from asyncmr.worker.runner.sorting import fetch

BLOCK = "ab" * 16
FULL = b'{"error": {"code": "no_space", "message": "every disk is full"}}'


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        self.server.ports.append(self.client_address[1])
        (self.server.script.pop(0) if self.server.script else self.server.usually)(self)

    do_PUT = do_POST = do_GET

    def reply(self, body=b"ok", status=200, headers=None):
        self.send_response(status)
        for name, value in ({"Content-Length": len(body)} | (headers or {})).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def hang_up(self):
        self.close_connection = True

    def pieces(self):
        if size := self.headers["Content-Length"]:
            yield self.rfile.read(int(size))
            return
        while size := int(self.rfile.readline(), 16):
            yield self.rfile.read(size + 2)[:-2]
        self.rfile.readline()

    def store(self):
        self.server.stored.append(body := b"".join(self.pieces()))
        self.reply(msgspec.json.encode([Block(BLOCK, len(body))]))

    def log_message(self, *_):
        pass


@pytest.fixture
def worker(request, tmp_path):
    """`ports` has the client's port for each request, and so tells connections apart."""
    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.ports, server.script, server.stored, server.usually = [], [], [], Handler.reply
    scheme, trusted = getattr(request, "param", "http"), None
    if scheme == "https":
        authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        authority.issue_cert("127.0.0.1").configure_cert(context)
        authority.cert_pem.write_to_path(trusted := str(tmp_path / "authority.pem"))
        server.socket = context.wrap_socket(server.socket, server_side=True)
    server.url = f"{scheme}://127.0.0.1:{server.server_port}"
    server.assignment = SimpleNamespace(
        launch=SimpleNamespace(attempt="a", index=0),
        credential="secret",
        worker="here",
        worker_url=server.url,
        data_directories=[],
        stall_s=30,
        tls_authority=trusted,
    )
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    yield server
    server.shutdown()
    server.server_close()


def get(worker, timeout_s=30):
    with worker_requests.request(worker.assignment, "GET", worker.url + "/", timeout_s) as response:
        return response.read()


def write(worker, data):
    with BlockWriter(worker.assignment) as writer:
        (file := io.BufferedWriter(writer)).write(data)
        file.flush()
        return writer.commit()


both_schemes = pytest.mark.parametrize("worker", ["http", "https"], indirect=True)


@both_schemes
def test_the_chunks_of_a_block_are_read_on_one_connection(worker):
    data = os.urandom(3 * CHUNK_BYTES)

    def serve_chunk(handler):
        index = int(handler.path.rpartition("/")[2])
        chunk = data[index * CHUNK_BYTES :][:CHUNK_BYTES]
        handler.reply(chunk, headers={CHECKSUM_HEADER: block_file.checksum(BLOCK, index, chunk)})

    worker.usually = serve_chunk
    located = Located(offset=0, block=Block(BLOCK, len(data)), peers=[Peer("there", worker.url)])
    worker.assignment.launch.blocks = {"/file": [located]}

    assert BlockReader(worker.assignment, "/file", len(data)).read() == data
    assert worker.ports == worker.ports[:1] * 3


def test_map_outputs_are_fetched_on_one_connection(worker, tmp_path, monkeypatch):
    def serve_partition(handler):
        list(handler.pieces())
        body = shuffle.SIZE.pack(shuffle.UINT64, 3) + b"run"
        handler.wfile.write(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n")
        handler.wfile.write(b"%x\r\n%b\r\n0\r\n\r\n" % (len(body), body))

    worker.usually = serve_partition
    monkeypatch.setattr(fetch, "MAPS_PER_REQUEST", 1)
    launch, spool = worker.assignment.launch, tmp_path / "spool"
    launch.map_outputs = [MapOutputs(Peer("there", worker.url), [(0, "m0"), (1, "m1")])]
    task = SimpleNamespace(
        assignment=worker.assignment, launch=launch, heartbeats=0, scratch_path=lambda: spool
    )

    assert [run.size for run in fetch.fetch_partition(task)] == [3, 3]
    assert worker.ports == worker.ports[:1] * 2


@both_schemes
def test_a_kept_connection_that_closes_under_a_request_is_replaced(worker):
    worker.script = [Handler.reply, Handler.hang_up]

    assert [get(worker), get(worker)] == [b"ok", b"ok"]
    assert worker.ports[0] == worker.ports[1] != worker.ports[2]


def test_a_new_connection_that_closes_is_not_tried_again(worker):
    worker.script = [Handler.hang_up]

    with pytest.raises(asyncmr.Unavailable, match="closed connection without response"):
        get(worker)


def test_a_silent_worker_is_given_up_on_and_not_asked_again(worker):
    given_up = threading.Event()
    worker.script = [Handler.reply, lambda _: given_up.wait()]
    get(worker)

    with pytest.raises(asyncmr.Unavailable, match="timed out"):
        get(worker, timeout_s=0.2)
    given_up.set()


def test_a_half_read_answer_is_not_taken_for_the_next(worker):
    worker.script = [lambda handler: handler.reply(b"x" * 100_000)]
    request = worker_requests.request(worker.assignment, "GET", worker.url + "/", 30)
    with pytest.raises(ZeroDivisionError), request as response:
        len(response.read(1)) / 0

    assert get(worker) == b"ok"
    assert len(set(worker.ports)) == 2


def test_an_answer_that_breaks_off_is_an_error(worker):
    worker.script = [lambda h: (h.reply(headers={"Content-Length": 9}), h.hang_up())]

    with pytest.raises(asyncmr.Unavailable, match="IncompleteRead"):
        get(worker)


def test_a_redirect_is_not_followed(worker):
    worker.script = [lambda handler: handler.reply(status=307, headers={"Location": "/other"})]

    with pytest.raises(asyncmr.Unavailable, match="answered 307"):
        get(worker)


@pytest.mark.parametrize("worker", ["https"], indirect=True)
def test_only_the_given_authority_is_trusted(worker):
    get(worker)
    worker.assignment.tls_authority = None

    with pytest.raises(asyncmr.Unavailable, match="ASYNCMR_TLS_CA"):
        get(worker)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_makes_its_own_connection(worker):
    get(worker)
    if (pid := os.fork()) == 0:
        try:
            get(worker)
        finally:
            os._exit(0)
    os.waitpid(pid, 0)
    get(worker)

    assert worker.ports[0] == worker.ports[2] != worker.ports[1]


def test_a_job_that_logs_everything_does_not_see_our_requests(worker, caplog):
    with caplog.at_level(logging.DEBUG):
        get(worker)

    assert caplog.messages == []


def test_small_outputs_share_a_connection_and_survive_its_closing(worker):
    worker.script, worker.usually = [Handler.store, Handler.store, Handler.hang_up], Handler.store

    for data in b"one", b"two", b"three":
        write(worker, data)

    assert worker.stored == [b"one", b"two", b"three"]
    assert len(set(worker.ports)) == 2


@pytest.mark.parametrize("size", [CHUNK_BYTES, 5 * CHUNK_BYTES + 1])
def test_a_large_output_arrives_whole(worker, size):
    worker.usually, data = Handler.store, os.urandom(size)

    assert write(worker, data) == [Block(BLOCK, size)]
    assert worker.stored == [data]


def test_a_large_output_is_streamed_and_broken_off_unless_committed(worker):
    seen = queue.SimpleQueue()

    def watch(handler):
        try:
            for piece in handler.pieces():
                seen.put(len(piece))
        except ValueError:
            seen.put("broken off")

    worker.usually = watch
    with BlockWriter(worker.assignment) as writer:
        writer.write(bytes(CHUNK_BYTES))
        assert seen.get(timeout=30) == CHUNK_BYTES

    assert seen.get(timeout=30) == "broken off"


@pytest.mark.parametrize("size", [1, 64 * CHUNK_BYTES])
def test_a_refused_output_fails_with_the_workers_reason(worker, size):
    worker.usually = lambda handler: (handler.reply(FULL, 507), handler.hang_up())

    with pytest.raises(asyncmr.NoSpace, match="every disk is full"):
        write(worker, bytes(size))
