"""What a response means for a site's crawl: whether it is a new page, and which links it has."""

import re
import time
from typing import NamedTuple

from msgspec.structs import replace

from crawler.core.links import PageLinks, get_page_key, get_site
from crawler.core.record import Record
from crawler.core.urls import get_host
from crawler.engine.catch_all import is_removal_redirect
from crawler.engine.follow.link_queue import Link, SeenSet
from crawler.storage.link_store import Baseline, LinkStore, StoredPage
from crawler.storage.results import is_retryable
from crawler.storage.url_state import Observation, classify_error
from crawler.titles.result import ExtractionResult

BASELINE_TTL = 30 * 86400  # Seconds for which a degraded page is compared with its last good state.
MAX_LOST_LINKS = 10  # Beyond as many as it still has, a page may be broken under its usual title.
INDEX_FILE = re.compile(r"/(?:(?:index|default)\.\w{3,5})?(?:#/)?$", re.I)

_DOCUMENT_TYPE = re.compile("pdf|word|powerpoint|presentation|ole-storage")


class PageOutcome(NamedTuple):
    has_record: bool
    links: PageLinks | None = None  # To follow.
    redirect_target: str | None = None  # To request in the page's place.
    may_hide_pages: bool = False  # It failed, or lost links for a reason that may be temporary.


class PageTracker:
    def __init__(self, store: LinkStore, seen: SeenSet) -> None:
        self._store, self._seen = store, seen

    def claim_page(self, url: str) -> bool:
        """Returns whether no spelling of `url` has been requested or redirected to in this run."""
        return self._seen.add("page", get_page_key(url))

    def is_claimed(self, url: str) -> bool:
        return self._seen.contains("page", get_page_key(url))

    def is_known(self, site: str, url: str) -> bool:
        """Whether `url` has had a record for a page of its own."""
        page = self._store.get_page(site, url)
        return bool(page and page.baseline)

    def has_links(self, site: str, url: str, record: Record) -> bool:
        """Whether the stored links are those of the response that `record` was made from."""
        page = self._store.get_page(site, url)
        return page is not None and page.version == _get_version(record)

    def add_response(
        self, site: str, link: Link, record: Record, result: ExtractionResult | None
    ) -> PageOutcome:
        """Without `result`, a record that had a body is from a 304, the history or a resume."""
        previous = self._store.get_page(site, link.url)
        baseline = previous.baseline if previous else None
        page = StoredPage(link.url, link.depth, link.referrer, link.is_from_sitemap)
        if result and not (record.error and (record.status or 0) >= 400):
            page.version, page.title, page.links = _get_version(record), result.title, result.links
        elif previous and (record.status == 304 or previous.version == _get_version(record)):
            page.version, page.title, page.links = previous.version, previous.title, previous.links

        is_new_page, redirect_target = self._identify_page(site, page, record, baseline)
        # A known page that became another keeps its record, so that the change reaches the index.
        is_replaced = baseline is not None and (bool(record.error) or page.title != baseline.title)
        if link.depth and not is_replaced and (not is_new_page or _is_out_of_scope(record)):
            self._store.delete_page(site, link.url)
            return PageOutcome(False, page.links, redirect_target)

        lost_count = _count_lost_links(previous, page)
        link_count = page.links.url_count if page.links else 0
        may_hide_pages = is_retryable(record) or lost_count > MAX_LOST_LINKS + link_count
        has_lost_content = lost_count or not is_new_page or not page.title
        if (
            baseline
            and (is_replaced or record.truncated)
            and (has_lost_content or baseline.degraded_at)
        ):
            may_hide_pages |= baseline.has_links
            degraded_at = baseline.degraded_at or time.time()
            if time.time() - degraded_at < BASELINE_TTL and record.status not in (404, 410):
                page.baseline = replace(baseline, degraded_at=degraded_at)
        elif page.title or page.links:
            page.baseline = Baseline(page.title, link_count > 0)
        if previous and page.baseline and not page.version:  # The next response may be a 304.
            self._store.save_page(site, replace(previous, baseline=page.baseline))
        elif page != previous:
            self._store.save_page(site, page)
        return PageOutcome(True, page.links, redirect_target, may_hide_pages)

    def _identify_page(
        self, site: str, page: StoredPage, record: Record, baseline: Baseline | None
    ) -> tuple[bool, str | None]:
        """Whether no other URL stands for `page`, and any redirect target that should instead."""
        url = get_final_url(page.url, record)
        if get_site(get_host(url)) != site:
            is_document, page.links = page.links is None, None  # Its links are another site's.
            return is_document, None
        if not (page.title or page.links):
            return True, None
        if (key := get_page_key(url)) != get_page_key(page.url):
            is_linked = page.depth and not baseline and self._seen.contains("url", url)
            if is_linked or self.is_known(site, url) or is_removal_redirect(page.url, record, None):
                return False, url
            if not self.claim_page(url):
                return False, None
        if page.links is None:
            return True, None
        address, has_query, _ = key.partition("?")
        identity = INDEX_FILE.sub("", address), page.title
        # /a, /a/ and /a/index.html are one page if their titles agree. A query needs the same text.
        has_new_title = bool(has_query) or self._seen.add(*identity)
        if not self._seen.add(*identity, page.links.text_digest):
            page.links = None if has_query else page.links  # Its links may carry that query on.
            return False, None
        return has_new_title, None


def get_final_url(url: str, record: Record) -> str:
    """After redirects, with the hash route of `url` if it has one."""
    return record.final_url + "".join(url.partition("#")[1:]) if record.final_url else url


def _count_lost_links(previous: StoredPage | None, page: StoredPage) -> int:
    if not (previous and previous.links) or previous.links == page.links:
        return 0
    return len(
        set(previous.links.get_urls()).difference(page.links.get_urls() if page.links else ())
    )


def _get_version(record: Record) -> str:
    return f"{record.etag} {record.last_modified} {record.fingerprint} {record.content_type}"


def _is_out_of_scope(record: Record) -> bool:
    """Whether robots.txt disallows it, or it proved to be neither a page nor a document."""
    if record.error == "not_html":
        return not (record.cause or _DOCUMENT_TYPE.search(record.content_type or ""))
    return record.error == "robots" and classify_error(record) is Observation.ABSENT
