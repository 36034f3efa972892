"""Fetches a page and its siblings as a crawl would, and keeps what a crawl discards."""

import asyncio
import logging
import re
from collections.abc import AsyncIterator, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import chain, zip_longest

from crawler.cli.explain.proposals import is_section, list_patterns
from crawler.core.messages import ExtractionRequest, FetchError, Request, Response
from crawler.core.options import Options
from crawler.core.record import InputRow, Record
from crawler.core.rules import Rules
from crawler.core.url_patterns import make_url_pattern
from crawler.core.urls import (
    can_forward_credentials,
    compute_digest,
    parse_input_url,
)
from crawler.engine.factory import open_engine
from crawler.engine.pipeline import Pipeline
from crawler.extraction.pool import ExtractionPool
from crawler.extraction.process import load_body
from crawler.titles.result import ExtractionResult

MAX_SIBLINGS = 40
SIBLING_TIMEOUT = 60.0  # For all of them.
_LINK_BATCH_SIZES = (12, 12, 16)  # The links of each batch add to the choice for the next.
_HUB_COUNT = 3  # Pages outside the section, fetched for their links.
_SECRET_HEADER = re.compile("cookie|authoriz|authentication|token|secret|key|session|csrf", re.I)

logger = logging.getLogger(__name__)


class _RecordingPool(ExtractionPool):
    """Keeps the last extraction of each URL, which is that of the rendered DOM if there is one."""

    def __init__(self) -> None:
        super().__init__(1)
        self.pages: dict[str, tuple[ExtractionRequest, asyncio.Future[ExtractionResult]]] = {}
        self.includes_links = False

    def extract(self, request: ExtractionRequest) -> asyncio.Future[ExtractionResult]:
        request.include_links = self.includes_links
        loaded = load_body(request)
        result = super().extract(request)
        self.pages[request.url or ""] = loaded, result
        return result


class PageFetcher:
    """It returns only pages that a worker has read within its time and memory limits."""

    def __init__(self, options: Options, rules: Rules) -> None:
        self._options = replace(options, no_probe=True, follow=False, cluster=None)
        self._rules = rules
        self.hops: list[tuple[Request, Response | FetchError]] = []
        self.links: set[str] = set()

    async def fetch_page(
        self, url: str, *, includes_links: bool
    ) -> tuple[Record, ExtractionRequest | None]:
        [page] = await self._fetch_batches([[url]], includes_links, self.hops)
        return page

    async def fetch_siblings(
        self, url: str, listed_url: str, known_urls: set[str] | None
    ) -> list[ExtractionRequest]:
        """Of the page at `url`: from `known_urls`, or else found through links."""

        def list_batches() -> Iterator[list[str]]:
            seen = {url}
            for size in (MAX_SIBLINGS,) if known_urls else _LINK_BATCH_SIZES:
                candidates = known_urls or self.links
                batch = [x for x in _rank_siblings(url, candidates) if x not in seen][:size]
                if not known_urls:
                    hubs = sorted(candidates - seen - set(batch), key=lambda x: (len(x), x))
                    batch = [*batch, *hubs[:_HUB_COUNT]][:size]
                seen.update(batch)
                yield [_add_credentials(each, listed_url) for each in batch]

        pages = await self._fetch_batches(list_batches(), not known_urls, None, SIBLING_TIMEOUT)
        return [page for _, page in sorted(pages, key=lambda it: it[0].url) if page]

    async def _fetch_batches(
        self,
        batches: Iterable[list[str]],
        includes_links: bool,
        hops: list[tuple[Request, Response | FetchError]] | None,
        timeout: float | None = None,
    ) -> list[tuple[Record, ExtractionRequest | None]]:
        pool, pages = _RecordingPool(), []
        pool.includes_links = includes_links

        async def add_page(record: Record) -> None:
            url = record.final_url or ""
            routes = (
                url + "".join(each.partition("#")[1:])
                for each in [*(record.redirects or ())[-1:], record.url]
            )
            request, future = next(filter(None, map(pool.pages.get, [*routes, url])), (None, None))
            result = future.result() if future else None
            is_usable = result and result.error == record.error != "parser_crash"
            pages.append((record, request if is_usable else None))
            if result and result.links:
                self.links.update(result.links.get_urls())

        async def list_rows() -> AsyncIterator[list[InputRow]]:
            for batch in batches:
                yield [InputRow(url, None, 1) for url in batch]
                pipeline.is_loaded.set()
                await pipeline.wait_until_pending(0)

        async with open_engine(self._options, self._rules, pool) as engine:
            engine.downloader.hops = hops
            pipeline = Pipeline(engine, self._options, self._rules, add_page)
            with suppress(TimeoutError):
                async with asyncio.timeout(timeout):
                    await pipeline.run(list_rows())
        return pages


def format_hops(
    hops: list[tuple[Request, Response | FetchError]], *, has_headers: bool
) -> Iterator[str]:
    """The headers of a retry, a page's resources or a readable robots.txt are left out."""
    seen = set()
    for request, outcome in hops:
        is_robots = request.url.endswith("/robots.txt")
        if request.max_bytes is not None and not (is_robots and has_headers):
            continue
        if isinstance(outcome, FetchError):
            yield f"GET {request.url}: {outcome.error}: {outcome.detail}"
            continue
        yield f"GET {request.url}: HTTP {outcome.status}"
        is_routine = is_robots and outcome.status < 500 and outcome.status != 429
        if has_headers and not is_routine and (request.url, outcome.status) not in seen:
            seen.add((request.url, outcome.status))
            for name, value in outcome.headers:
                value = re.sub(r"//[^/@\s]*@", "//***@", value)
                yield f"  {name}: {'***' if _SECRET_HEADER.search(name) else value[:300]}"


def _rank_siblings(url: str, candidates: set[str]) -> list[str]:
    """The URLs of its section, taken in turn from each pattern between `url` and the section."""
    paths = {each: make_url_pattern(each) for each in candidates - {url}}
    groups = []
    for pattern in list_patterns(url):
        prefix = pattern.removesuffix("*")
        group = [
            x
            for x, path in paths.items()
            if (path.startswith(prefix) if prefix != pattern else path == prefix)
        ]
        groups.append(sorted(group, key=compute_digest))
        paths = {each: paths[each] for each in paths.keys() - set(group)}
        if is_section(pattern) and any(groups):
            break
    return list(filter(None, chain.from_iterable(zip_longest(*groups))))


def _add_credentials(url: str, listed_url: str) -> str:
    listed = parse_input_url(listed_url)
    is_forwarded = listed.credentials and can_forward_credentials(listed.href, url)
    return url.replace("://", f"://{listed.credentials}@", 1) if is_forwarded else url
