"""Crawls one site breadth first: its links, then its sitemaps, then what earlier runs knew.

A level starts when the one before it has ended. That makes `depth` exact, and the choice among a
page's URLs repeatable, so a resumed run replays its predecessor from the stored links.
"""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import closing
from itertools import batched

from crawler.core.links import get_page_key
from crawler.core.record import FailedSitemap, InputRow
from crawler.engine.follow.link_queue import Link
from crawler.engine.follow.site_sitemaps import SiteSitemaps
from crawler.engine.follow.state import FollowState, Site
from crawler.inputs.sitemaps import Fetch
from crawler.storage.summary import Cut

logger = logging.getLogger(__name__)

BATCH_SIZE = 100  # At most two batches of a site are pending, so a trap overruns by no more.
MAX_REPORTED_CUTS = 1000

type AddRows = Callable[[list[InputRow]], Awaitable[None]]


class SiteCrawler:
    def __init__(self, state: FollowState, name: str, fetch: Fetch, add_rows: AddRows) -> None:
        self._state, self._name, self._fetch, self._add_rows = state, name, fetch, add_rows
        self._cuts: dict[str, Cut] = {}  # By limit.
        self.has_response = asyncio.Event()

    @property
    def _is_cut_by_option(self) -> bool:
        return "--depth" in self._cuts or "--max-pages" in self._cuts

    async def run(self) -> None:
        state, output = self._state, self._state.output
        await self._drain_queue()
        has_sitemaps = not self._is_cut_by_option and await self._push_sitemap_entries()
        await self._drain_queue()
        site = state.get_site(self._name)
        # A resumed run no longer sees every failure that its predecessor saw.
        is_uncertain = bool(site.is_uncertain or self._cuts or (output and output.resume_index))
        await self._push_unreached_pages(is_uncertain=is_uncertain, has_sitemaps=has_sitemaps)
        await self._drain_queue()
        if output and (self._is_cut_by_option or (is_uncertain and state.store.is_new)):
            output.summary.incomplete_hosts.add(self._name)

    async def _push_sitemap_entries(self) -> bool:
        """Returns whether there are any."""
        state, site = self._state, self._state.get_site(self._name)
        if not (origin := site.origin):
            return False
        if credentials := state.get_credentials(site.name, origin + "/"):
            origin = origin.replace("://", f"://{credentials}@")
        with closing(SiteSitemaps(site.name)) as sitemaps:
            await sitemaps.load(self._fetch, origin, site.source_host)
            for url, cause in sitemaps.errors.items():
                logger.warning("could not read %r: %s", url[:200], cause)
                state.update_site(site.name, "is_uncertain = 1")
                if state.output:
                    failure = FailedSitemap(site.list_name or "", url, cause)
                    state.output.summary.failed_sitemaps.append(failure)
            for links in batched(sitemaps.read_links(), 1000, strict=False):
                for link in links:
                    if not state.pages.is_claimed(link.url):
                        state.push_link(site.name, link)
                await asyncio.sleep(0)
            return sitemaps.entry_count > 0

    async def _push_unreached_pages(self, *, is_uncertain: bool, has_sitemaps: bool) -> None:
        """Requests the stored pages that may still be linked, and deletes the others."""
        state, name = self._state, self._name
        for pages in state.store.read_pages(name):
            for page in pages:
                if state.pages.is_claimed(page.url):
                    continue
                may_be_linked = is_uncertain or (page.is_from_sitemap and not has_sitemaps)
                link = Link(page.url, page.depth or 1, page.referrer, page.is_from_sitemap)
                if not (page.baseline and may_be_linked and state.push_link(name, link)):
                    state.store.delete_page(name, page.url)
            await asyncio.sleep(0)

    async def _drain_queue(self) -> None:
        queue = self._state.queue
        await self._wait_until_pending(0)
        while (level := queue.get_first_level(self._name)) is not None:
            while True:
                site, capacity = await self._wait_for_capacity()
                if not (links := queue.pop(site.name, level, capacity or BATCH_SIZE)):
                    break
                rows = [self._make_row(site, link, is_full=not capacity) for link in links]
                await self._add_rows(list(filter(None, rows)))
                await asyncio.sleep(0)  # Replayed and cut links wait for nothing else.
            await self._wait_until_pending(0)

    async def _wait_for_capacity(self) -> tuple[Site, int]:
        """How many links may be requested now; 0 once --max-pages has been reached."""
        site = await self._wait_until_pending(BATCH_SIZE)
        if not (max_pages := self._state.options.max_pages):
            return site, BATCH_SIZE
        # A pending link may yet prove to be no page.
        while site.pending_count and site.record_count + site.pending_count >= max_pages:
            site = await self._wait_until_pending(site.pending_count - 1)
        return site, max(0, min(BATCH_SIZE, max_pages - site.record_count - site.pending_count))

    async def _wait_until_pending(self, max_count: int) -> Site:
        while (site := self._state.get_site(self._name)).pending_count > max_count:
            self.has_response.clear()
            await self.has_response.wait()
        return site

    def _make_row(self, site: Site, link: Link, *, is_full: bool) -> InputRow | None:
        state, max_depth = self._state, self._state.options.depth
        if state.pages.is_claimed(link.url):
            return None
        if max_depth is not None and link.depth > max_depth:
            self._count_cut(link, "--depth")
        elif is_full:
            self._count_cut(link, "--max-pages")
        else:
            family = state.traps.assign_family(link)
            limit = state.traps.get_exceeded_limit(link, family, has_max_depth=bool(max_depth))
            if not limit or link.is_from_sitemap or state.pages.is_known(site.name, link.url):
                state.pages.claim_page(link.url)
                state.pending_links[link.url] = link, family
                row = InputRow(link.url, site.list_name, site.line, source_host=site.source_host)
                row.depth, row.referrer = link.depth, link.referrer
                return row
            self._count_cut(link, limit)
        return None

    def _count_cut(self, link: Link, limit: str) -> None:
        logger.debug("skipped %s: the %s limit", link.url, limit)
        if limit not in self._cuts:
            self._cuts[limit] = Cut(self._name, limit, 0, link.url)
            if len(self._state.cuts) < MAX_REPORTED_CUTS:
                self._state.cuts.append(self._cuts[limit])
        self._cuts[limit].links += self._state.seen.add("cut", get_page_key(link.url))
