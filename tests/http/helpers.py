"""Runs the client without the scheduler or the extractor, and starts servers for it."""

import asyncio
import ssl
import struct
from contextlib import closing, suppress
from socket import SO_LINGER, SOL_SOCKET
from unittest import mock
from urllib.parse import urlsplit

from crawler.core.messages import Request
from crawler.core.options import Options
from crawler.core.tasks import run_event_loop
from crawler.http.client import Client
from tests.loopback import Site


def make_request(url, timeout=5, **fields):
    return Request(url, urlsplit(url).hostname, timeout, {}, **fields)


def send_requests(requests, run=run_event_loop, **options):
    """Send requests or URLs sequentially through one client."""

    async def send_sequentially():
        async with Client(Options(**options)) as client:
            return [
                await client.fetch(make_request(item) if isinstance(item, str) else item)
                for item in requests
            ]

    return run(send_sequentially())


def send_request(request, **options):
    return send_requests([request], **options)[0]


def close_after(response):
    return lambda request: request.writer.write(response)


def reset_after(response, delay=0.05):
    async def send_and_reset(request):
        request.writer.write(response)
        if delay:
            await asyncio.sleep(delay)
        linger = struct.pack("ii", 1, 0)
        request.writer.get_extra_info("socket").setsockopt(SOL_SOCKET, SO_LINGER, linger)
        request.writer.transport.abort()

    return send_and_reset


def make_server_context(certificate, ciphers=None):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    certificate.configure_cert(context)
    if ciphers:
        context.maximum_version = ssl.TLSVersion.TLSv1_2
        context.set_ciphers(ciphers)
    return context


def start_raw_server(http_server, serve):
    """A server that speaks no HTTP: `serve` gets each connection's reader and writer."""

    async def serve_and_close(site, reader, writer):
        with closing(writer), suppress(OSError, EOFError, asyncio.CancelledError):
            await serve(reader, writer)

    with mock.patch.object(Site, "serve", serve_and_close):
        return http_server.site()


async def relay_connection(reader, writer, site):
    """Relay bytes between a proxy's client and `site`."""

    async def copy_stream(source, sink):
        while chunk := await source.read(65536):
            sink.write(chunk)
        sink.close()

    from_site, to_site = await asyncio.open_connection(site.host, site.port)
    await asyncio.gather(copy_stream(reader, to_site), copy_stream(from_site, writer))
