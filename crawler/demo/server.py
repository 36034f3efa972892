"""Serves the pages that site/routes.toml lists, on loopback."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from importlib.resources import files
from socketserver import ThreadingTCPServer
from urllib.parse import urlsplit

import msgspec

_SITE_DIRECTORY = files("crawler.demo") / "site"


class _Route(msgspec.Struct, forbid_unknown_fields=True):
    file: str | None = None
    status: int = HTTPStatus.OK
    encoding: str | None = None
    content_type: str = "text/html; charset=utf-8"
    location: str | None = None
    listed: bool = True

    def read_body(self) -> bytes:
        data = (_SITE_DIRECTORY / self.file).read_bytes() if self.file else b""
        return data.decode().encode(self.encoding) if self.encoding else data


_NOT_FOUND = _Route("not-found.html", HTTPStatus.NOT_FOUND)


# http.server.HTTPServer calls socket.getfqdn() on binding, which can take seconds.
class _Server(ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 64

    def __init__(self) -> None:
        routes = (_SITE_DIRECTORY / "routes.toml").read_bytes()
        self.routes = msgspec.toml.decode(routes, type=dict[str, _Route])
        super().__init__(("127.0.0.1", 0), _Handler)


class _Handler(BaseHTTPRequestHandler):
    server: _Server

    def do_GET(self) -> None:
        route = self.server.routes.get(urlsplit(self.path).path, _NOT_FOUND)
        body = route.read_body()
        self.send_response(route.status)
        self.send_header("Content-Type", route.content_type)
        self.send_header("Content-Length", str(len(body)))
        if route.location:
            self.send_header("Location", route.location)
        self.end_headers()
        self.wfile.write(body)

    def handle(self) -> None:
        with suppress(ConnectionError):  # A client may disconnect before the body ends.
            super().handle()

    def log_message(self, format: str, *args: object) -> None:
        """Suppress the access log, which would mix with the crawl's standard error."""


@contextmanager
def serve_demo() -> Iterator[list[str]]:
    """Serve the site on a free port of 127.0.0.1, and yield the URLs to crawl."""
    with _Server() as server:
        # shutdown() blocks for up to one poll interval, the argument of serve_forever().
        thread = threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True)
        thread.start()
        try:
            origin = f"http://127.0.0.1:{server.server_address[1]}"
            yield [origin + path for path, route in server.routes.items() if route.listed]
        finally:
            server.shutdown()
            thread.join()
