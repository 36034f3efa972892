"""NAME.links.sqlite: each page's links, for the runs in which its body is not downloaded."""

import logging
import sqlite3
from collections.abc import Iterator
from pathlib import Path

import msgspec

from crawler.core.files import get_sidecar_path, rotate_file
from crawler.core.links import PageLinks, get_page_key

logger = logging.getLogger(__name__)


class Baseline(msgspec.Struct, array_like=True, gc=False):
    """A page as it was when it last worked."""

    title: str | None
    has_links: bool
    degraded_at: float | None = None


class StoredPage(msgspec.Struct, array_like=True, gc=False):
    url: str
    depth: int
    referrer: str | None
    is_from_sitemap: bool
    version: str = ""  # Identifies the response that `title` and `links` came from.
    title: str | None = None
    links: PageLinks | None = None
    baseline: Baseline | None = None


_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(StoredPage).decode


class LinkStore:
    """Each write is committed at once, so a page's links are saved before its record is."""

    def __init__(self, results: Path | None) -> None:
        """Without `results` the store is temporary."""
        path = results and get_sidecar_path(results, ".links.sqlite")
        try:
            self._open_database(path)
        except sqlite3.DatabaseError as error:
            if not path or isinstance(error, sqlite3.OperationalError):
                raise
            self.close()
            logger.warning("%s was damaged, and is renamed to %s", path, rotate_file(path))
            self._open_database(path)
        self.is_new = not self._database.execute("SELECT 1 FROM pages").fetchone()

    def _open_database(self, path: Path | None) -> None:
        self._database = sqlite3.connect(path or "", isolation_level=None)
        if self._database.execute("PRAGMA quick_check(1)").fetchone() != ("ok",):
            raise sqlite3.DatabaseError("quick_check failed")
        self._database.executescript(
            """PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = WAL;
            PRAGMA synchronous = NORMAL; PRAGMA wal_autocheckpoint = 10000;
            CREATE TABLE IF NOT EXISTS pages (site, key, page, UNIQUE (site, key))"""
        )

    def close(self) -> None:
        self._database.close()

    def get_page(self, site: str, url: str) -> StoredPage | None:
        """`url` may be any spelling of the page's."""
        query = "SELECT page FROM pages WHERE site = ? AND key = ?"
        row = self._database.execute(query, (site, get_page_key(url))).fetchone()
        return _decode(row[0]) if row else None

    def save_page(self, site: str, page: StoredPage) -> None:
        self._database.execute(
            "INSERT INTO pages VALUES (?, ?, ?) ON CONFLICT DO UPDATE SET page = excluded.page",
            (site, get_page_key(page.url), _encode(page)),
        )

    def delete_page(self, site: str, url: str) -> None:
        delete = "DELETE FROM pages WHERE site = ? AND key = ?"
        self._database.execute(delete, (site, get_page_key(url)))

    def read_pages(self, site: str) -> Iterator[list[StoredPage]]:
        """In batches, between which the store may be changed."""
        query = "SELECT key, page FROM pages WHERE site = ? AND key > ? ORDER BY key LIMIT 200"
        rows = [("", b"")]
        while rows := self._database.execute(query, (site, rows[-1][0])).fetchall():
            yield [_decode(page) for _, page in rows]
