"""What all sites of one run share. All that grows with the crawl is in SQLite."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, closing
from typing import NamedTuple

from crawler.core.options import Options
from crawler.core.temporary_database import open_temporary_database
from crawler.core.url_patterns import UrlFilter
from crawler.core.urls import Url, can_forward_credentials, get_origin
from crawler.engine.follow.link_queue import Link, LinkQueue, SeenSet
from crawler.engine.follow.page_tracker import INDEX_FILE, PageTracker
from crawler.engine.follow.traps import Family, TrapDetector
from crawler.storage.link_store import LinkStore
from crawler.storage.output import Output
from crawler.storage.summary import Cut

logger = logging.getLogger(__name__)


class Site(NamedTuple):
    name: str
    list_name: str | None  # This and the next two are those of its first listed URL.
    line: int
    source_host: str | None
    origin: str | None  # None until a listed URL has responded.
    pending_count: int
    record_count: int
    is_uncertain: bool  # A failure may have hidden some of its pages.


class FollowState(ExitStack):
    def __init__(self, options: Options, output: Output | None, cuts: list[Cut]) -> None:
        super().__init__()
        self.options, self.output, self.cuts = options, output, cuts
        self.store = self.enter_context(closing(LinkStore(output.path if output else None)))
        self.seen = self.enter_context(closing(SeenSet()))
        self.queue = self.enter_context(closing(LinkQueue(self.seen)))
        self.pages, self.traps = PageTracker(self.store, self.seen), TrapDetector(self.seen)
        self.pending_links: dict[str, tuple[Link, Family | None]] = {}  # By URL.
        self.authenticated_urls: dict[
            str, Url
        ] = {}  # By site: its listed URL that has credentials.
        self._url_filter = UrlFilter(options.include, options.exclude)
        self._database = self.enter_context(closing(open_temporary_database()))
        self._database.execute(f"CREATE TABLE sites ({', '.join(Site._fields)}, UNIQUE (name))")

    def add_site(self, name: str, list_name: str | None, line: int, source: str | None) -> None:
        insert = "INSERT OR IGNORE INTO sites VALUES (?, ?, ?, ?, NULL, 0, 0, 0)"
        self._database.execute(insert, (name, list_name, line, source))

    def list_site_names(self) -> Iterator[str]:
        return (name for (name,) in self._database.execute("SELECT name FROM sites ORDER BY rowid"))

    def get_site(self, name: str) -> Site:
        query = "SELECT * FROM sites WHERE name = ?"
        return Site(*self._database.execute(query, [name]).fetchone())

    def update_site(self, name: str, assignment: str, *values: object) -> None:
        self._database.execute(f"UPDATE sites SET {assignment} WHERE name = ?", (*values, name))

    def get_credentials(self, site: str, href: str) -> str | None:
        listed_url = self.authenticated_urls.get(site)
        return (
            listed_url.credentials
            if listed_url and can_forward_credentials(listed_url.href, href)
            else None
        )

    def push_link(self, site: str, link: Link) -> bool:
        """Returns False if --include or --exclude drops `link`."""
        url = link.url
        if not self._url_filter.allows_url(url):
            logger.debug("skipped %s: --include or --exclude", url)
            return False
        is_same_origin = (link.referrer or url).startswith(get_origin(url) + "/")
        is_index_file = not url.endswith("/") and bool(INDEX_FILE.search(url))
        self.queue.push(site, link, may_be_alias="?" in url or is_index_file or not is_same_origin)
        return True
