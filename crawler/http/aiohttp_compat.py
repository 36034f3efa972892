"""Every private aiohttp name that the client uses. pyproject.toml caps aiohttp's version for them.

The client drives aiohttp's connector and response parser without a ClientSession, whose pool
reuses a connection that has received unsolicited data, and has no limit on idle connections.
"""

import asyncio
import errno
import select
import socket
import ssl
from functools import partial
from typing import Any

import aiohttp
from aiohttp.client_proto import ResponseHandler
from aiohttp.http_parser import RawResponseMessage
from aiohttp.http_writer import _serialize_headers
from multidict import CIMultiDict, CIMultiDictProxy
from yarl import URL

from crawler.http.headers import MAX_HEADER_BYTES, MAX_HEADER_COUNT, split_header_block
from crawler.http.proxies import Proxy
lazy from crawler.http.socks import open_socks_tunnel

_NO_TIMEOUT = aiohttp.ClientTimeout(total=None)


def serialize_request(request_line: str, headers: CIMultiDict[str]) -> bytes:
    """Raises ValueError if a value has a control character."""
    return _serialize_headers(request_line, headers)


class Connection(ResponseHandler):
    """One HTTP/1.1 connection, which passes its parser one normalized response per request."""

    status = 0
    headers: CIMultiDictProxy[str]
    body: aiohttp.StreamReader | None = None
    is_incomplete = False  # The connection ended before the body did.
    has_stray_response = False  # A response arrived that no request had asked for.
    _header_buffer: bytes | None = None  # None unless a header block is expected.
    _is_close_delimited = False

    def __bool__(self) -> bool:
        return True  # Not the length of the inherited queue.

    async def send_request(self, request: bytes, method: str) -> None:
        """Wait until `status`, `headers` and `body` are set."""
        if self.transport is None or self.transport.is_closing():
            raise aiohttp.ServerDisconnectedError
        self.set_response_params(
            skip_payload=method == "HEAD",
            read_until_eof=True,
            auto_decompress=False,
            max_line_size=MAX_HEADER_BYTES,
            max_field_size=MAX_HEADER_BYTES,
            max_headers=MAX_HEADER_COUNT,
        )
        self.transport.write(request)
        try:
            await self.read()
        except BaseException:
            self.abort()
            raise

    @property
    def is_reusable(self) -> bool:
        return self.is_connected() and not self.should_close

    def has_unread_data(self) -> bool:
        """Whether the kernel holds data or an EOF that the event loop has not delivered yet."""
        assert self.transport
        descriptor = self.transport.get_extra_info("socket").fileno()
        if not hasattr(select, "poll"):  # Windows, whose select() accepts any descriptor number.
            return bool(select.select([descriptor], [], [], 0)[0])
        poller = select.poll()
        poller.register(descriptor, select.POLLIN)
        return bool(poller.poll(0))

    def set_response_params(self, **parameters: Any) -> None:
        self.body, self._header_buffer, self._is_close_delimited = None, b"", False
        super().set_response_params(**parameters)

    def data_received(self, data: bytes) -> None:
        if not data:
            return
        if self._header_buffer is not None:
            block, data = split_header_block(self._header_buffer, data)
            self._header_buffer = data if block is None else None
            if block is None:
                return
            # A separate call, so that a parse error after the body does not discard the response.
            super().data_received(block)
        if self.body is not None and self.body.is_eof():
            if data := data.lstrip():
                self.has_stray_response |= data.startswith(b"HTTP/")
                self.abort()
        elif data:
            super().data_received(data)
            if self._is_close_delimited and self.transport:
                # libuv reports a reset that arrives together with data as a normal EOF.
                peer = self.transport.get_extra_info("socket")
                code = peer.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR)
                self.is_incomplete |= code == errno.ECONNRESET

    def feed_data(
        self, data: tuple[RawResponseMessage, aiohttp.StreamReader], size: int = 0
    ) -> None:
        """Receives each response from the parser."""
        if self.body is not None:
            self.has_stray_response = self._should_close = True
            return
        message, self.body = data
        self.status, self.headers = message.code, message.headers
        self._is_close_delimited = not (message.chunked or "Content-Length" in message.headers)
        super().feed_data(data, size)

    def pause_reading(self) -> None:
        """Never pauses the parser, so that `body` has all received data when the connection ends.

        uvloop discards the input of a paused TLS connection at EOF, which only framing reveals.
        """
        if not self._is_close_delimited:
            self._reading_paused = True
            self._pause_transport_reading()

    def resume_reading(self, resume_parser: bool = True) -> None:
        if self._reading_paused:
            super().resume_reading(resume_parser=False)

    def connection_lost(self, exc: BaseException | None) -> None:
        if exc is not None and not isinstance(exc, OSError):  # E.g. a MemoryError in a callback.
            self.set_exception(exc)
        elif self.body is not None and not self.body.is_eof():
            # aiohttp would set an exception, which hides the part of the body that is buffered.
            self.is_incomplete |= exc is not None or not self._is_close_delimited
            self.body.feed_eof()
        self._parser = None
        super().connection_lost(exc)

    def set_exception(self, exc: BaseException, *cause: Any, **keywords: Any) -> None:
        super().set_exception(exc, *cause, **keywords)
        # After a malformed chunk, aiohttp would leave the body's reader waiting.
        if self.body is not None and not self.body.is_eof():
            self.body.set_exception(exc)


class Connector(aiohttp.TCPConnector):
    """Resolves, connects and tunnels. `ConnectionPool` keeps the connections."""

    def __init__(self, **parameters: Any) -> None:
        super().__init__(**parameters)
        handler: type[ResponseHandler] = Connection
        self._factory = partial(handler, loop=asyncio.get_running_loop())

    async def open_connection(
        self, origin: str, proxy: Proxy | None, context: ssl.SSLContext | None
    ) -> Connection:
        http_proxy = proxy if proxy and not proxy.is_socks else None
        request = aiohttp.ClientRequest(
            "GET",
            URL(origin, encoded=True),
            loop=self._loop,
            ssl=context or True,
            proxy=http_proxy.url if http_proxy else None,
            proxy_headers=http_proxy.headers if http_proxy else None,
        )
        if proxy and proxy.is_socks:
            connection = await self._open_socks_connection(request, proxy)
        else:
            connection = await self._create_connection(request, [], _NO_TIMEOUT)
        assert isinstance(connection, Connection)
        return connection

    async def _open_socks_connection(
        self, request: aiohttp.ClientRequest, proxy: Proxy
    ) -> ResponseHandler:
        host = request.host.rstrip(".")
        tunnel = await open_socks_tunnel(proxy, host, request.port or 0)
        tls: dict[str, Any] = (
            {"ssl": request.ssl, "server_hostname": host} if request.is_ssl() else {}
        )
        try:
            return (await self._loop.create_connection(self._factory, sock=tunnel, **tls))[1]
        except ssl.SSLCertVerificationError as error:
            raise aiohttp.ClientConnectorCertificateError(request.connection_key, error) from error
        except OSError as error:
            raise aiohttp.ClientConnectorError(request.connection_key, error) from error
