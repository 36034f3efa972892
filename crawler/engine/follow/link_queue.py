"""The links that one run has found, on disk so that memory does not grow with a site."""

from collections.abc import Hashable, Iterable
from typing import NamedTuple

from crawler.core.temporary_database import open_temporary_database

MAX_CACHED_URLS = 50_000


class Link(NamedTuple):
    url: str
    depth: int
    referrer: str | None
    is_from_sitemap: bool = False


class SeenSet:
    """A set of 64-bit hashes."""

    def __init__(self) -> None:
        self._database = open_temporary_database()
        self._database.execute("CREATE TABLE hashes (hash INTEGER PRIMARY KEY)")

    def close(self) -> None:
        self._database.close()

    def add(self, *item: Hashable) -> bool:
        """Returns whether `item` is new."""
        insert = "INSERT OR IGNORE INTO hashes VALUES (?)"
        return bool(self._database.execute(insert, (hash(item),)).rowcount)

    def contains(self, *item: Hashable) -> bool:
        query = "SELECT 1 FROM hashes WHERE hash = ?"
        return bool(self._database.execute(query, (hash(item),)).fetchone())


class LinkQueue:
    """By site, level and URL length, so that the order does not depend on response times."""

    def __init__(self, seen: SeenSet) -> None:
        self._seen = seen
        self.link_count = 0
        self._cached_urls: set[str] = set()
        self._database = open_temporary_database()
        self._database.execute(
            """CREATE TABLE links (site, level, length, url, depth, referrer, is_from_sitemap,
            PRIMARY KEY (site, level, length, url)) WITHOUT ROWID"""
        )

    def close(self) -> None:
        self._database.close()

    def filter_new(self, urls: Iterable[str]) -> list[str]:
        """Those of `urls` that no earlier call was given."""
        if len(self._cached_urls) > MAX_CACHED_URLS:
            self._cached_urls.clear()
        uncached = set(urls).difference(self._cached_urls)  # Navigation links never reach SQLite.
        self._cached_urls |= uncached
        return [url for url in uncached if self._seen.add("url", url)]

    def push(self, site: str, link: Link, *, may_be_alias: bool) -> None:
        """Each depth has two levels, so that a page is fetched before its possible aliases."""
        row = (site, 2 * link.depth + may_be_alias, len(link.url), *link)
        insert = "INSERT OR IGNORE INTO links VALUES (?, ?, ?, ?, ?, ?, ?)"
        self.link_count += self._database.execute(insert, row).rowcount

    def get_first_level(self, site: str) -> int | None:
        query = "SELECT min(level) FROM links WHERE site = ?"
        level: int | None = self._database.execute(query, (site,)).fetchone()[0]
        return level

    def pop(self, site: str, level: int, count: int) -> list[Link]:
        rows = self._database.execute(
            "SELECT url, depth, referrer, is_from_sitemap FROM links WHERE site = ? AND level = ?"
            " ORDER BY length, url LIMIT ?",
            (site, level, count),
        ).fetchall()
        if rows:
            self.link_count -= len(rows)
            self._database.execute(
                "DELETE FROM links WHERE site = ? AND level = ? AND (length, url) <= (?, ?)",
                (site, level, len(rows[-1][0]), rows[-1][0]),
            )
        return [Link(url, depth, referrer, bool(flag)) for url, depth, referrer, flag in rows]
