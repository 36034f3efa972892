"""The asyncio worker pool. `_crawl` takes a request from its slot to its record."""

import time
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, closing, nullcontext
from functools import partial

from msgspec.structs import replace

from crawler.content.robots import get_product_token
from crawler.content.robots_tags import forbids_indexing
from crawler.core.links import get_site
from crawler.core.messages import FetchError, Response
from crawler.core.options import Options
from crawler.core.record import Record, format_timestamp
from crawler.core.rules import Rules
from crawler.core.tasks import run_until_first_completes
from crawler.core.urls import get_host
from crawler.engine.connectivity import ConnectivityMonitor, check_canary
from crawler.engine.downloader import INCOMPLETE_BODY, Downloader, HttpClient
from crawler.engine.engine import Deliver
from crawler.engine.records import (
    has_content,
    make_error_record,
    make_extraction_request,
    make_record,
)
from crawler.extraction.pool import ExtractionPool
from crawler.scheduler import retry_policy
from crawler.scheduler.disk_queue import DiskQueue
from crawler.scheduler.frontier import Frontier
from crawler.scheduler.origin import Origin
from crawler.scheduler.requests import CrawlRequest
from crawler.scheduler.retry_policy import RetryDecision
from crawler.scheduler.slots import RequestSlot
from crawler.titles.result import ExtractionResult
lazy from crawler.browser import find_browser
lazy from crawler.browser.page_session import Services
lazy from crawler.browser.renderer import Renderer
lazy from crawler.http.client import Client

_EPOCH = time.time() - time.monotonic()


def get_steady_time() -> float:
    """Seconds since 1970 that never jump, so that they serve both timers and timestamps."""
    return _EPOCH + time.monotonic()


class LocalEngine:
    """The engine of one machine: the user's, or a cluster worker."""

    def __init__(
        self,
        options: Options,
        rules: Rules,
        frontier: Frontier,
        client: HttpClient,
        monitor: ConnectivityMonitor,
        pool: ExtractionPool,
    ) -> None:
        self._options, self._rules, self.frontier, self._pool = options, rules, frontier, pool
        self.concurrency = frontier.concurrency
        self.downloader = Downloader(options, rules, frontier, client, monitor, self._is_saturated)
        self.unfinished_attempts: dict[str, str] = {}
        self._renderer: Renderer | None = None
        if options.render:
            browser_path = find_browser(options)  # Before Playwright is imported.
            services = Services(
                self.downloader.fetch,
                pool.extract,
                lambda name: frontier.is_delayed(name, monitor.clock()),
            )
            self._renderer = Renderer(options, rules, browser_path, services)

    def add(self, requests: Sequence[CrawlRequest]) -> None:
        self._pool.expect_pages(len({request.host for request in requests}))
        self.frontier.add(requests)

    def get_active_origins(self) -> list[tuple[Origin, int]]:
        return self.frontier.get_active_origins()

    async def run(self, deliver: Deliver) -> None:
        # A worker also holds its response while that waits for extraction or for the browser.
        worker_count = self.concurrency + self._pool.capacity
        worker_count += self._renderer.capacity if self._renderer else 0
        workers = [self._run_worker(deliver) for _ in range(worker_count)]
        async with self._renderer or nullcontext():
            await run_until_first_completes(self._pool.run(), self.downloader.run(), *workers)

    def _is_saturated(self) -> bool:
        return self._pool.is_full or bool(self._renderer and self._renderer.is_full)

    async def _run_worker(self, deliver: Deliver) -> None:
        while True:
            with await self.downloader.dispatcher.acquire_slot() as slot:
                assert isinstance(slot.request, CrawlRequest)
                await self._crawl(slot, slot.request, deliver)

    async def _crawl(self, slot: RequestSlot, request: CrawlRequest, deliver: Deliver) -> None:
        self.unfinished_attempts.setdefault(request.id, request.host)
        outcome = await self.downloader.download(slot)
        result = None
        if isinstance(outcome, Response) and (has_content(outcome) or outcome.body):
            url, listed_url = request.routed_url, request.row.url
            page = make_extraction_request(outcome, url, self._options, self._rules, listed_url)
            with slot.count_slow_response() if outcome.file else nullcontext():
                result = await self._pool.extract(page)
            if self._renderer and self._renderer.needs_rendering(page, result):
                with slot.count_slow_response():
                    result = await self._renderer.render(request, page, result)
            outcome = self._check_result(slot, outcome, result)
        if isinstance(outcome, RetryDecision):
            if slot.needs_robots and slot.queue.origin.robots_expires_at:
                del self.unfinished_attempts[request.id]  # Only robots.txt was requested.
            self.frontier.requeue(request, outcome.not_before, outcome.goes_last)
            return
        record = self._make_record(slot, outcome, result)
        del self.unfinished_attempts[request.id]
        await deliver(request, record, result if result and result.error == record.error else None)

    def _check_result(
        self, slot: RequestSlot, response: Response, result: ExtractionResult
    ) -> Response | FetchError | RetryDecision:
        request = slot.request
        if response.status >= 300:
            return response
        assert isinstance(request, CrawlRequest)
        if result.redirect:
            if result.links and get_site(request.host) == get_site(get_host(request.row.url)):
                request.carried_links += result.links.get_urls()
            return self.downloader.follow_redirect(slot, response, result.redirect)
        if result.links and request.carried_links:
            result.links.add_urls(request.carried_links)
        if response.is_incomplete:
            error = replace(INCOMPLETE_BODY, status=response.status)
            if result.error or result.raw_title is None:
                return self.downloader.retry_policy.retry(slot, error) or error
            # The headline may be in the missing part. One retry only: some servers always cut.
            if not request.retry_count and (
                retry := self.downloader.retry_policy.retry(slot, error)
            ):
                return retry
        if result.error == "protocol" and not request.is_uncompressed:
            request.is_uncompressed = True
            return retry_policy.requeue(request, result.detail or "")
        if result.error == "blocked":
            retry_policy.record_interstitial(slot)
        else:
            retry_policy.record_success(slot)
        return response

    def _make_record(
        self, slot: RequestSlot, outcome: Response | FetchError, result: ExtractionResult | None
    ) -> Record:
        request = slot.request
        if isinstance(outcome, FetchError):
            record = make_error_record(outcome)
            record.status = outcome.status or request.status
        elif outcome.status == 304 and request.applicable_validators:
            retry_policy.record_success(slot)
            record = Record(status=304, etag=outcome.etag, last_modified=outcome.last_modified)
            agent = get_product_token(self._options.user_agent)
            record.noindex = bool(outcome.robots_tags) and forbids_indexing(
                outcome.robots_tags, agent
            )
        else:
            record = make_record(outcome, result)
        record.final_url = request.url if record.status or request.redirects else None
        record.redirects = list(request.redirects) or None
        record.fetched_at = format_timestamp(slot.received_at)
        if request.elapsed_seconds or isinstance(outcome, Response):
            record.elapsed_ms = round(1000 * request.elapsed_seconds)
        return record


@asynccontextmanager
async def open_local_engine(
    options: Options,
    rules: Rules,
    pool: ExtractionPool | None = None,
    frontier_type: type[Frontier] = Frontier,
) -> AsyncIterator[LocalEngine]:
    with (
        pool or ExtractionPool(options.workers) as pool,
        closing(DiskQueue(options, rules)) as disk_queue,
    ):
        async with Client(options) as client:
            frontier = frontier_type(disk_queue, client.concurrency)
            monitor = ConnectivityMonitor(partial(check_canary, options), get_steady_time)
            yield LocalEngine(options, rules, frontier, client, monitor, pool)
