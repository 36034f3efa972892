"""Connects --follow to the pipeline, which passes it each row and each response."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from functools import partial

from crawler.core.links import get_site
from crawler.core.options import Options
from crawler.core.record import InputRow, Record
from crawler.core.tasks import run_until_first_completes
from crawler.core.urls import InvalidUrl, Url, get_host, get_origin, parse_input_url
from crawler.engine.follow.link_queue import Link
from crawler.engine.follow.page_tracker import get_final_url
from crawler.engine.follow.site_crawler import AddRows, SiteCrawler
from crawler.engine.follow.state import FollowState
from crawler.inputs.sitemaps import Fetch
from crawler.scheduler.requests import CrawlRequest
from crawler.storage.output import Output
from crawler.storage.summary import Cut
from crawler.titles.result import ExtractionResult

logger = logging.getLogger(__name__)

MAX_ACTIVE_SITES = 500

type Route = Callable[[InputRow, Callable[[Record], bool]], CrawlRequest | Record | None]


class LinkFollower:
    def __init__(
        self, options: Options, fetch: Fetch, output: Output | None, cuts: list[Cut]
    ) -> None:
        self._fetch, self._state = fetch, FollowState(options, output, cuts)
        self._resume_index = output.resume_index if output else None
        self._crawlers: dict[str, SiteCrawler] = {}
        if output:
            output.summary.cuts = cuts
            output.save_summary()

    @property
    def queued_count(self) -> int:
        return self._state.queue.link_count

    def close(self) -> None:
        self._state.close()

    async def run(self, add_rows: AddRows, end_host: Callable[[str], Awaitable[None]]) -> None:
        """Call it after the last listed row, so that no link repeats a listed URL."""
        names, barrier = self._state.list_site_names(), asyncio.Barrier(MAX_ACTIVE_SITES)

        async def crawl_sites() -> None:
            for name in names:
                self._crawlers[name] = SiteCrawler(self._state, name, self._fetch, add_rows)
                await self._crawlers[name].run()
                del self._crawlers[name]
                await end_host(name)
                await end_host(f"www.{name}")
            await barrier.wait()

        await run_until_first_completes(*(crawl_sites() for _ in range(MAX_ACTIVE_SITES)))

    def route_row(self, row: InputRow, route: Route) -> CrawlRequest | Record | None:
        """`route` is the pipeline's own. Its second argument says which records it may reuse."""
        row.depth = row.depth or 0
        try:
            url = parse_input_url(row.url)
        except InvalidUrl:
            return route(row, bool)
        site = get_site(url.host)
        is_first_row = bool(row.depth) or self._add_seed(site, row, url)
        has_links = partial(self._state.pages.has_links, site, _get_routed_url(url))
        written = self._resume_index and self._resume_index.find_record(url.id)
        outcome = None if written and row.depth else route(row, has_links)
        if written and is_first_row:
            if written.error in (None, "no_title") and not has_links(written):
                outcome = CrawlRequest(row=row, id=url.id, url=url.href, host=url.host)
            else:
                self._add_page(row, url, written, None)
        elif isinstance(outcome, Record) and is_first_row:
            return outcome if self._add_page(row, url, outcome, None) else None
        if isinstance(outcome, CrawlRequest):
            outcome.credentials = url.credentials or self._state.get_credentials(site, url.href)
            self._state.update_site(site, "pending_count = pending_count + 1")
        return outcome

    def add_response(
        self, request: CrawlRequest, record: Record, result: ExtractionResult | None
    ) -> bool:
        """Returns whether `record` is to be written."""
        url = parse_input_url(request.row.url)
        has_record = self._add_page(request.row, url, record, result)
        self._state.update_site(site := get_site(url.host), "pending_count = pending_count - 1")
        if site in self._crawlers:
            self._crawlers[site].has_response.set()
        return has_record and not (self._resume_index and self._resume_index.find_record(url.id))

    def _add_seed(self, site: str, row: InputRow, url: Url) -> bool:
        """Returns whether `row` is the first with that URL."""
        self._state.add_site(site, row.list, row.line, row.source_host)
        if url.credentials:
            self._state.authenticated_urls[site] = url
        self._state.pages.claim_page(_get_routed_url(url))
        return self._state.seen.add("seed", url.id)

    def _add_page(
        self, row: InputRow, url: Url, record: Record, result: ExtractionResult | None
    ) -> bool:
        state, site = self._state, get_site(url.host)
        if row.depth:
            link, family = state.pending_links.pop(row.url)
        else:
            link, family = Link(_get_routed_url(url), 0, None), None
        page_url = get_final_url(link.url, record)
        if not row.depth and record.status:
            if get_site(get_host(page_url)) == site:
                state.update_site(site, "origin = coalesce(origin, ?)", get_origin(page_url))
            else:
                logger.warning("%s redirects to %s; list that URL to follow it", link.url, page_url)
        outcome = state.pages.add_response(site, link, record, result)
        if target := outcome.redirect_target:
            state.push_link(site, Link(target, link.depth or 1, link.referrer or link.url))
        new_urls = state.queue.filter_new(outcome.links.get_urls()) if outcome.links else []
        new_links = [Link(new_url, link.depth + 1, page_url) for new_url in new_urls]
        new_links = [new_link for new_link in new_links if state.push_link(site, new_link)]
        if family:
            state.traps.record_page(family, outcome.links, new_links)
        assignment = "record_count = record_count + ?, is_uncertain = is_uncertain OR ?"
        state.update_site(site, assignment, outcome.has_record, outcome.may_hide_pages)
        if not outcome.has_record:
            logger.debug("no record for %s: a duplicate, disallowed, or not a page", link.url)
        return outcome.has_record


def _get_routed_url(url: Url) -> str:
    return url.href + url.fragment if url.fragment.startswith(("#/", "#!")) else url.href
