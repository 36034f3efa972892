"""Loads the entries of a sitemap, a sitemap index, a feed or a robots.txt, breadth first."""

import asyncio
import io
import re
from collections import deque
from collections.abc import Awaitable, Callable, Iterable
from functools import partial
from pathlib import Path
from typing import NamedTuple, Protocol

from crawler.content.compression import DecompressionError, decompress_body
from crawler.content.robots import parse_robots
from crawler.core.errors import UsageError
from crawler.core.messages import FetchError, Response
from crawler.core.record import InputRow
from crawler.core.tasks import run_in_daemon_thread
from crawler.core.urls import InvalidUrl, can_forward_credentials, get_host, parse_input_url
from crawler.inputs.formats.detection import FEED_FORMATS, SITEMAP_FORMATS, NotAListError
from crawler.inputs.formats.markup import SitemapReference
from crawler.inputs.formats.reader import open_list
from crawler.inputs.formats.url_text import resolve_link
from crawler.inputs.paths import is_url

MAX_BYTES = 100 * 2**20  # Per decompressed sitemap. The protocol allows 50 MB.
MAX_SITEMAPS = 100_000  # Per list. The protocol allows 50,000 in an index.
MAX_ENTRIES = 50_000_000
MAX_DEPTH = 8
CONCURRENCY = 4


class Fetch(Protocol):
    """Retries, follows redirects and applies the address rules."""

    def __call__(
        self, url: str, source_host: str | None, *,
        max_bytes: int, obeys_robots: bool, credentials: str | None,
    ) -> Awaitable[Response | FetchError]: ...  # fmt: skip


class Sitemap(NamedTuple):
    url: str
    source_host: str | None = None  # The host that named it, or None if the user did.
    ancestors: tuple[str, ...] = ()  # The URLs of the indexes above it.


class SitemapLoader:
    """Loads one list. `on_entry` is called in a thread, with each entry and its sitemap."""

    def __init__(self, fetch: Fetch, on_entry: Callable[[InputRow, Sitemap], None]) -> None:
        self._fetch, self._on_entry = fetch, on_entry
        self._queue, self._seen_urls = deque[Sitemap](), set[str]()
        self.entry_count, self.has_feed = 0, False
        self.errors: dict[str, Exception] = {}  # By sitemap URL, which may contain a password.

    async def load(self, location: str, source_host: str | None = None) -> None:
        """`location` is a URL, or the path of a file whose errors are raised as UsageError."""
        if is_url(location):
            self._enqueue_sitemap(Sitemap(location, source_host))
        else:
            file = Response(200, Path(location).read_bytes())
            await run_in_daemon_thread(partial(self._parse_sitemap, Sitemap(location), file))
        while self._queue and self.entry_count <= MAX_ENTRIES:
            # Downloads are concurrent, but parsing is ordered, so the entries keep their order.
            batch = [self._queue.popleft() for _ in range(min(CONCURRENCY, len(self._queue)))]
            responses = await asyncio.gather(*(self._download_sitemap(each) for each in batch))
            for sitemap, response in zip(batch, responses, strict=True):
                try:
                    await run_in_daemon_thread(partial(self._parse_sitemap, sitemap, response))
                except (UsageError, DecompressionError) as error:
                    self.errors[sitemap.url] = error.with_traceback(None)

    def _enqueue_sitemap(self, sitemap: Sitemap) -> None:
        if len(self._seen_urls) >= MAX_SITEMAPS:
            raise UsageError(f"the list has over {MAX_SITEMAPS:,} sitemaps")
        if sitemap.url not in self._seen_urls:
            if len(sitemap.ancestors) >= MAX_DEPTH:
                raise UsageError(f"sitemap indexes are nested over {MAX_DEPTH} deep")
            self._seen_urls.add(sitemap.url)
            self._queue.append(sitemap)

    async def _download_sitemap(self, sitemap: Sitemap) -> Response | FetchError:
        try:
            url = parse_input_url(sitemap.url)
        except InvalidUrl as error:
            return FetchError("invalid_url", str(error))
        location = (*sitemap.ancestors, sitemap.url)[0]
        root = parse_input_url(location if is_url(location) else url.href)
        fetch = partial(self._fetch, url.href, sitemap.source_host, max_bytes=MAX_BYTES)
        credentials = root.credentials if can_forward_credentials(root.href, url.href) else None
        return await fetch(obeys_robots=not is_robots_txt(url.href), credentials=credentials)

    def _parse_sitemap(self, sitemap: Sitemap, response: Response | FetchError) -> None:
        if isinstance(response, FetchError):
            raise UsageError(f"{response.error} ({response.detail})")
        host = get_host(response.url or "") or None
        for row in self._read_rows(response.url or sitemap.url, response):
            if isinstance(row, SitemapReference):
                self._enqueue_sitemap(Sitemap(row.url, host, (*sitemap.ancestors, sitemap.url)))
                continue
            self.entry_count += 1
            if self.entry_count > MAX_ENTRIES:
                raise UsageError(f"the list has over {MAX_ENTRIES:,} entries")
            row.source_host = host
            self._on_entry(row, sitemap)

    def _read_rows(self, name: str, response: Response) -> Iterable[InputRow]:
        body, base_url = _get_body(response), response.url or ""
        if is_robots_txt(name) and (urls := parse_robots(body, "*").sitemaps):
            return [SitemapReference(resolve_link(base_url, url), name, 0) for url in urls]
        list_format, rows = open_list(name, io.BytesIO(body), base_url, response.content_type or "")
        self.has_feed |= list_format in FEED_FORMATS
        if list_format not in (*SITEMAP_FORMATS, "url_lines", "outline"):
            raise NotAListError(f"{name} is not a sitemap or a feed, and names none")
        return rows


def is_robots_txt(location: str) -> bool:
    return bool(re.search(r"(?:^|[/\\])robots\.txt$", location.partition("?")[0]))


def _get_body(response: Response) -> bytes:
    if not 200 <= response.status < 300:
        raise UsageError(f"HTTP {response.status}")
    body, is_truncated = decompress_body(response.body, response.content_encoding, MAX_BYTES)
    if body.startswith(b"\x1f\x8b") and not is_truncated:  # A .gz file.
        body, is_truncated = decompress_body(body, "gzip", MAX_BYTES)
    if is_truncated or response.is_incomplete or response.is_truncated:
        raise UsageError(f"the body is incomplete, or over {MAX_BYTES >> 20} MiB")
    return body
