"""One request, one response. The engine follows redirects, so that every hop is scheduled."""

import asyncio
import ssl
import time
from contextlib import suppress
from typing import Self

import aiohttp
from aiohttp.http_exceptions import HttpProcessingError
from cachetools import LRUCache
from multidict import CIMultiDict

from crawler.content.compression import ACCEPT_ENCODING
from crawler.core.errors import CrawlerError
from crawler.core.messages import FetchError, Request, Response
from crawler.core.options import Options
from crawler.core.urls import get_origin
from crawler.http.aiohttp_compat import Connection, Connector, serialize_request
from crawler.http.errors import (
    DESCRIPTOR_ERRNOS,
    DISCONNECT_ERRORS,
    is_proxy_error,
    make_timeout_error,
    map_exception,
)
from crawler.http.issuers import MAX_ISSUER_DEPTH, IssuerFetcher
from crawler.http.pool import MAX_CACHED_HOSTS, ConnectionPool, compute_connection_limits
from crawler.http.proxies import Proxies, Proxy
from crawler.http.resolver import Resolver
from crawler.http.responses import read_response
from crawler.http.tls import MissingIssuerError, TlsContexts
lazy from crawler.http.cookies import build_cookie_header

_DESCRIPTOR_WAIT_SECONDS = 60


class Client:
    def __init__(self, options: Options) -> None:
        self.concurrency, max_idle = compute_connection_limits(options.concurrency)
        self._documents = not options.no_documents
        self._reads_404 = options.render  # The body may be an app shell.
        self._headers = CIMultiDict(
            {
                "Host": "",
                "User-Agent": options.user_agent,
                "Accept": "text/html,application/xhtml+xml,*/*;q=0.8",
                "Accept-Encoding": ACCEPT_ENCODING,
            }
        )
        self._headers.update(options.header)
        self._contexts = TlsContexts(insecure=options.insecure)
        # The origins that need OpenSSL, with the intermediate certificates that each omits.
        self._openssl_origins: LRUCache[str, tuple[bytes, ...]] = LRUCache(MAX_CACHED_HOSTS)
        self._issuers = IssuerFetcher(self.fetch, allow_private=options.allow_private)
        self._proxies = Proxies(options.proxy)
        self._last_proxy_response_time = float("-inf")
        self._resolver = Resolver(self._proxies.endpoints, allow_private=options.allow_private)
        self._pool = ConnectionPool(max_idle)
        self._connector = Connector(
            resolver=self._resolver, ttl_dns_cache=300, dns_cache_max_size=MAX_CACHED_HOSTS
        )

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        self._issuers.close()
        self._pool.evict(max_idle=0)
        await self._connector.close()

    async def fetch(self, request: Request) -> Response | FetchError:
        """Raises CrawlerError if this process fails, e.g. for lack of memory or threads."""
        origin = get_origin(request.url)
        proxy = self._proxies.select_proxy(origin, request.host)
        try:
            message = self._serialize(request, origin, proxy)
        except ValueError:
            return FetchError("invalid_url", "a request header has a control character")
        for _ in range(_DESCRIPTOR_WAIT_SECONDS):
            connection, start_time = None, time.monotonic()
            try:
                async with asyncio.timeout(request.timeout):
                    connection = await self._send(message, request, origin, proxy)
                    if proxy:
                        self._last_proxy_response_time = time.monotonic()
                    return await read_response(
                        connection, request, documents=self._documents, reads_404=self._reads_404
                    )
            except Exception as error:
                if getattr(error, "errno", None) not in DESCRIPTOR_ERRNOS:
                    # A proxy that answers no request meanwhile is likelier at fault than the host.
                    is_proxy_silent = bool(proxy) and self._last_proxy_response_time < start_time
                    status = connection.status if connection else None
                    return self._map_error(error, request, status, is_proxy_silent)
            finally:
                if connection:
                    self._pool.release(origin, connection)
            await asyncio.sleep(1)
        raise CrawlerError("out of file descriptors: lower --concurrency or raise ulimit -n")

    def _serialize(self, request: Request, origin: str, proxy: Proxy | None) -> bytes:
        headers, target = self._headers.copy(), request.url[len(origin) :]
        headers["Host"] = headers["Host"] or origin.partition("://")[2]
        headers.update(request.headers)
        if request.cookies and (cookies := build_cookie_header(request.cookies, request.url)):
            headers["Cookie"] = "; ".join([*headers.getall("Cookie", ()), cookies])
        if request.body or request.method not in ("GET", "HEAD"):
            headers["Content-Length"] = str(len(request.body or b""))
        if proxy and not proxy.is_socks and origin.startswith("http:"):  # There is no tunnel.
            headers.update(proxy.headers)
            target = request.url
        request_line = f"{request.method} {target} HTTP/1.1"
        return serialize_request(request_line, headers) + (request.body or b"")

    async def _send(
        self, message: bytes, request: Request, origin: str, proxy: Proxy | None
    ) -> Connection:
        """Return a connection that has received the response's headers."""
        # Only an idempotent request reuses a connection, because it may have to be sent again.
        if request.method in ("GET", "HEAD") and (connection := self._pool.acquire(origin)):
            with suppress(*DISCONNECT_ERRORS, HttpProcessingError):
                await connection.send_request(message, request.method)
                # A 408, or the first of two responses, was sent before the request arrived.
                if connection.status != 408 and not connection.has_stray_response:
                    return connection
                connection.abort()
                self._pool.release(origin, connection)
        connection = await self._connect(origin, request.host, proxy)
        await connection.send_request(message, request.method)
        return connection

    async def _connect(self, origin: str, host: str, proxy: Proxy | None) -> Connection:
        if not (origin.startswith("https:") or (proxy and proxy.url.scheme == "https")):
            return await self._connector.open_connection(origin, proxy, None)
        if origin not in self._openssl_origins:
            try:
                return await self._connector.open_connection(
                    origin, proxy, self._contexts.boringssl
                )
            except aiohttp.ClientConnectorError as error:
                # Some servers reset the connection if they reject the ClientHello.
                if not isinstance(error.__cause__, ssl.SSLError | ConnectionResetError):
                    raise
        intermediates, depth = self._openssl_origins.get(origin, ()), 0
        fetched: list[bytes] = []
        while True:
            try:
                context = self._contexts.get_openssl(intermediates)
                connection = await self._connector.open_connection(origin, proxy, context)
            except aiohttp.ClientConnectorCertificateError as error:
                cause = error.certificate_error
                if not isinstance(cause, MissingIssuerError) or is_proxy_error(error, host):
                    raise
                if (depth := depth + 1) > MAX_ISSUER_DEPTH:
                    raise
                issuers = await self._issuers.fetch_issuers(fetched or cause.chain, host)
                if not (fetched := [each for each in issuers if each not in intermediates]):
                    raise
                intermediates = (*intermediates, *fetched)
            else:
                self._openssl_origins[origin] = intermediates
                return connection

    def _map_error(
        self, error: Exception, request: Request, status: int | None, is_proxy_silent: bool
    ) -> FetchError:
        if isinstance(error, TimeoutError):
            if status is None and self._resolver.is_resolving(request.host):
                return make_timeout_error(request.timeout, status, "from the resolver")
            stage = "through the proxy" if is_proxy_silent else None
            return make_timeout_error(request.timeout, status, stage)
        if is_proxy_silent and type(error) in DISCONNECT_ERRORS:
            detail = "the proxy or the server dropped the connection"
            return FetchError("connect", detail, is_transient=True, is_client_side=True)
        return map_exception(error, status, request.host)
