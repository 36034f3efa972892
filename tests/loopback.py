"""Real servers on loopback, which can misbehave down to the byte."""

import asyncio
import inspect
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise
from urllib.parse import urlsplit

import pytest

PROSE = "<p>The work began early in the spring, and went better than anyone had hoped.</p>" * 3


def html(headline, site="Harbour Gazette"):
    return f"<html><head><title>{headline} | {site}</title></head><body><h1>{headline}</h1>{PROSE}"


def make_response(body=b"", status=200, headers=(), **fields_by_name):
    """A whole response. `content_type="x"` sets a header; None leaves it out."""
    body = body.encode() if isinstance(body, str) else body
    fields = {"content_type": "text/html", "content_length": len(body), **fields_by_name}
    pairs = [(name.replace("_", "-"), value) for name, value in fields.items() if value is not None]
    head = "".join(f"{name}: {value}\r\n" for name, value in [*pairs, *headers])
    return f"HTTP/1.1 {status} X\r\n{head}\r\n".encode() + body


def get_headline(path):
    return f"The story behind page {path.strip('/').replace('/', ' ')}"


def serve_article(request):
    return make_response(html(get_headline(request.path)))


def delay_response(seconds, handler=serve_article):
    async def slow(request):
        await asyncio.sleep(seconds)
        return handler(request)

    return slow


def serve_in_sequence(*handlers):
    """Each handler responds once, and the last one from then on."""
    remaining = list(handlers)

    def serve_next(request):
        handler = remaining.pop(0) if len(remaining) > 1 else remaining[0]
        return handler(request) if callable(handler) else handler

    return serve_next


hang = delay_response(100)


@dataclass
class Request:
    method: str
    target: str
    headers: dict
    at: float
    reader: asyncio.StreamReader
    writer: asyncio.StreamWriter

    @property
    def path(self):
        return urlsplit(self.target).path


class Site:
    """`routes` maps a path to bytes, or to a handler, whose None closes the connection."""

    def __init__(self, routes, default):
        self.routes = {"/robots.txt": make_response(status=404), **routes}
        self.default = default
        self.log = []
        self.active_count = self.peak_concurrency = self.connections = 0

    def url(self, path="/"):
        return self.origin + path

    def urls(self, count):
        return [self.url(f"/{number}") for number in range(count)]

    @property
    def requests(self):
        return [request for request in self.log if request.path != "/robots.txt"]

    @property
    def paths(self):
        return [request.path for request in self.requests]

    @property
    def gaps(self):
        times = [request.at for request in self.requests]
        return [later - earlier for earlier, later in pairwise(times)]

    async def serve(self, reader, writer):
        self.connections += 1
        with suppress(OSError, EOFError, asyncio.CancelledError):
            while (response := await self._respond(reader, writer)) is not None:
                writer.write(response)
        self.connections -= 1
        writer.close()

    async def _respond(self, reader, writer):
        first, *lines = (await reader.readuntil(b"\r\n\r\n")).decode().strip().split("\r\n")
        headers = {name.lower(): value for name, _, value in (x.partition(": ") for x in lines)}
        request = Request(*first.split()[:2], headers, time.monotonic(), reader, writer)
        self.log.append(request)
        self.active_count += 1
        self.peak_concurrency = max(self.peak_concurrency, self.active_count)
        try:
            response = self.routes.get(request.path, self.default)
            response = response(request) if callable(response) else response
            return await response if inspect.isawaitable(response) else response
        finally:
            self.active_count -= 1


class HttpServer:
    def __init__(self):
        self._loop = asyncio.new_event_loop()
        self._servers = []
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()

    def site(self, routes=None, default=serve_article, tls=None, port=0, host=None):
        """A new host each time, unless `host` names one."""
        number = len(self._servers)
        site = Site(routes or {}, default)
        site.host = host or f"127.0.{number // 200}.{number % 200 + 1}"
        try:
            server = self._call(asyncio.start_server(site.serve, site.host, port, ssl=tls))
        except OSError:
            if site.host == "127.0.0.1":
                raise
            pytest.skip("this system has only 127.0.0.1 on loopback")
        self._servers.append(server)
        site.port = server.sockets[0].getsockname()[1]
        site.origin = f"{'https' if tls else 'http'}://{site.host}:{site.port}"
        return site

    def close(self):
        self._call(self._stop())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    async def _stop(self):
        for server in self._servers:
            server.close()
        tasks = asyncio.all_tasks() - {asyncio.current_task()}
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    def _call(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result(10)
