"""Responds to the requests of a rendered page. Only scripts and data are fetched."""

import asyncio
import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from typing import NamedTuple
from weakref import WeakValueDictionary

from cachetools import TTLCache

from crawler.content.compression import DecompressionError, decompress_body
from crawler.core.messages import FetchError, Response
from crawler.core.retry import is_retryable_status
from crawler.core.urls import Url, get_origin

MAX_RESOURCE_BYTES = 16 * 2**20
MAX_BYTES_PER_PAGE = 64 * 2**20
MAX_REQUESTS_PER_PAGE = 500
MAX_CONCURRENCY_PER_PAGE = 16
CACHE_BYTES = 64 * 2**20
CACHE_SECONDS = 600

_DATA_TYPES = ("XHR", "Fetch", "Preflight", "Other")  # A worker's script is "Other".
_METHODS = ("GET", "HEAD", "OPTIONS", "POST")  # Many pages read their data by POST.
_MEDIA_PATH = re.compile(
    r"[^?]*\.(?:png|jpe?g|gif|webp|avif|svg|ico|bmp|woff2?|[ot]tf|eot"
    r"|mp[34]|m4[asv]|web[ma]|og[gv]|wav|flac|flv|mov|m3u8)(?:\?|$)",
    re.I,
)
_CLIENT_HEADER = re.compile(r"User-Agent|Accept-(Encoding|Language)|Content-Length|Sec-Ch-.*")
_DROPPED_HEADERS = ("content-encoding", "content-length", "transfer-encoding", "link")
_CACHE_HEADERS = ("cache-control", "pragma", "age", "date", "vary")
_HEADER_NAME = re.compile(r"[\w-]+", re.ASCII)


@dataclass(frozen=True)
class ResourceRequest:
    id: str
    redirected_from: str | None  # The id of the request that led to this one.
    resource_type: str  # Network.ResourceType of the DevTools protocol.
    method: str
    url: Url
    headers: dict[str, str]
    body: bytes | None


class Resource(NamedTuple):
    status: int
    headers: list[tuple[str, str]]
    body: bytes


type Send = Callable[[ResourceRequest, str], Awaitable[Response | FetchError]]
"""Sends one request. The string is the source host, for the address rules."""

# A tab that caches a script does not request it again, and reuses the compiled code.
_CACHEABLE = ("Cache-Control", f"max-age={CACHE_SECONDS}")
# Styles do not change the text, but apps wait for them, and stop if one fails to load.
_EMPTY_STYLESHEET = Resource(
    200, [("Content-Type", "text/css"), ("Access-Control-Allow-Origin", "*"), _CACHEABLE], b""
)


class ScriptCache:
    """An origin's pages run the same scripts, so each is fetched once for all its tabs."""

    def __init__(self) -> None:
        self._scripts: TTLCache[tuple[str, str], Resource] = TTLCache(
            CACHE_BYTES, CACHE_SECONDS, getsizeof=lambda script: len(script.body) + 4096
        )
        self._fetching: WeakValueDictionary[tuple[str, str], asyncio.Lock] = WeakValueDictionary()

    async def get_script(
        self, origin: str, url: str, fetch: Callable[[], Awaitable[Resource | None]]
    ) -> Resource | None:
        async with self._fetching.setdefault((origin, url), asyncio.Lock()):
            if script := self._scripts.get((origin, url)):
                return script
            script = await fetch()
            if script and script.status == 200 and _is_cacheable(script):
                headers = [pair for pair in script.headers if pair[0].lower() not in _CACHE_HEADERS]
                script = self._scripts[origin, url] = script._replace(
                    headers=[*headers, _CACHEABLE]
                )
            return script


class PageResources:
    """The requests of one page, within its limits."""

    def __init__(self, origin: str, host: str, send: Send, scripts: ScriptCache) -> None:
        self._origin, self._host, self._send, self._scripts = origin, host, send, scripts
        self._hosts: dict[str | None, str] = {}  # By request id.
        self._bytes = 0
        self._in_flight = asyncio.Semaphore(MAX_CONCURRENCY_PER_PAGE)
        self.origins: set[str] = set()  # Of its requests so far.
        self.errors: list[tuple[Url, FetchError]] = []

    async def get_resource(self, request: ResourceRequest) -> Resource | None:
        """None refuses the request."""
        if request.resource_type == "Stylesheet":
            return _EMPTY_STYLESHEET
        if not _is_needed(request) or len(self._hosts) >= MAX_REQUESTS_PER_PAGE:
            return None
        self._hosts[request.id] = request.url.host
        self.origins.add(get_origin(request.url.href))
        if request.resource_type == "Script":
            href = request.url.href
            return await self._scripts.get_script(self._origin, href, lambda: self._fetch(request))
        return await self._fetch(request)

    async def _fetch(self, request: ResourceRequest) -> Resource | None:
        headers = {
            name: value
            for name, value in request.headers.items()
            if not _CLIENT_HEADER.fullmatch(name)
        }
        source = self._hosts.get(request.redirected_from, self._host)
        async with self._in_flight:
            if self._bytes > MAX_BYTES_PER_PAGE:
                return None
            response = await self._send(replace(request, headers=headers), source)
        resource = response if isinstance(response, FetchError) else _make_resource(response)
        if isinstance(resource, FetchError):
            self.errors.append((request.url, resource))
            return None
        if resource.status >= 400:
            detail = f"HTTP {resource.status}"
            error = FetchError(
                "soft_404",
                detail,
                is_transient=is_retryable_status(resource.status),
                cause="unavailable",
            )
            self.errors.append((request.url, error))
        self._bytes += len(resource.body)
        return resource


def _is_needed(request: ResourceRequest) -> bool:
    if request.resource_type == "Script":
        return True
    return (
        request.resource_type in _DATA_TYPES
        and request.method in _METHODS
        and not _MEDIA_PATH.match(request.url.href)
        and not request.headers.get("Accept", "").startswith(("image/", "text/event-stream"))
        and "prefetch" not in request.headers.get("Sec-Purpose", "")
    )


def _is_cacheable(script: Resource) -> bool:
    return not any(
        name.lower() == "set-cookie" or (name.lower() == "cache-control" and "no-store" in value)
        for name, value in script.headers
    )


def _make_resource(response: Response) -> Resource | FetchError:
    try:
        body, is_truncated = decompress_body(
            response.body, response.content_encoding, MAX_RESOURCE_BYTES
        )
    except DecompressionError as error:
        return FetchError("protocol", str(error))
    if response.is_incomplete:
        return FetchError("connect", "the response is incomplete", is_transient=True)
    if is_truncated or response.is_truncated:
        return FetchError("protocol", f"incomplete, or over {MAX_RESOURCE_BYTES // 2**20} MiB")
    headers = [
        (name, value)
        for name, value in response.headers
        # Chromium would refuse the whole response for one malformed header.
        if _HEADER_NAME.fullmatch(name)
        and value.isprintable()
        and name.lower() not in _DROPPED_HEADERS
    ]
    return Resource(response.status, headers, body)
