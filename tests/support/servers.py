"""Stores outside the cluster, each on a free port of the loopback interface."""

import http.server
import threading
from contextlib import closing, contextmanager

from asyncmr.base.event_loops import LoopThread

PASSWORD = "s3cr3t"


@contextmanager
def _serving(server):
    threading.Thread(target=server.serve_forever, daemon=True).start()
    try:
        yield f"127.0.0.1:{server.server_port}"
    finally:
        server.shutdown()
        server.server_close()


@contextmanager
def s3(intercept):
    """`intercept(method, path)` may block, and may return a status to answer with."""
    from moto.server import DomainDispatcherApplication, create_backend_app
    from werkzeug.serving import make_server

    store = DomainDispatcherApplication(create_backend_app)

    def application(request, start):
        if status := intercept(request["REQUEST_METHOD"], request["PATH_INFO"]):
            start(status, [])
            return [b"<Error><Code>AccessDenied</Code></Error>"] * status.startswith("403")
        return store(request, start)

    with _serving(make_server("127.0.0.1", 0, application, threaded=True)) as address:
        yield f"http://{address}"


@contextmanager
def web(answer):
    """`answer(path, headers)` gives the status, headers and body for a GET. HEAD is refused."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            status, headers, body = answer(self.path, self.headers)
            self.send_response(status)
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)

    with _serving(http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)) as address:
        yield f"http://{address}"


@contextmanager
def ftp(folder):
    from pyftpdlib import authorizers, handlers, ioloop, servers

    class Handler(handlers.FTPHandler):
        authorizer, auth_failed_timeout = authorizers.DummyAuthorizer(), 0

    Handler.authorizer.add_user("ann", PASSWORD, str(folder), perm="elradfmw")
    server, stopping = (
        servers.FTPServer(("127.0.0.1", 0), Handler, ioloop.IOLoop()),
        threading.Event(),
    )

    def serve():
        while not stopping.is_set():
            server.serve_forever(0.02, blocking=False, handle_exit=False)
        server.close_all()

    threading.Thread(target=serve, daemon=True).start()
    try:
        yield f"ftp://ann:{PASSWORD}@127.0.0.1:{server.address[1]}"
    finally:
        stopping.set()


@contextmanager
def sftp(folder):
    import asyncssh

    class Server(asyncssh.SSHServer):
        def password_auth_supported(self):
            return True

        def validate_password(self, username, password):
            return password == PASSWORD

    async def listen():
        return await asyncssh.listen(
            "127.0.0.1",
            0,
            server_factory=Server,
            server_host_keys=[asyncssh.generate_private_key("ssh-ed25519")],
            sftp_factory=lambda channel: asyncssh.SFTPServer(channel, chroot=bytes(folder)),
        )

    with closing(LoopThread()) as loop:
        yield f"sftp://ann:{PASSWORD}@127.0.0.1:{loop.run(listen()).get_port()}"
