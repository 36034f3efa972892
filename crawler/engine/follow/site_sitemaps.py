"""A followed site's own sitemaps: those that its robots.txt names, or else /sitemap.xml."""

from collections.abc import Iterator
from contextlib import suppress
from tempfile import SpooledTemporaryFile

from crawler.core.links import canonicalize_link, get_site
from crawler.core.record import InputRow
from crawler.core.urls import InvalidUrl, parse_input_url, redact_password
from crawler.engine.follow.link_queue import Link
from crawler.inputs.formats.detection import NotAListError
from crawler.inputs.sitemaps import Fetch, Sitemap, SitemapLoader


class SiteSitemaps:
    def __init__(self, site: str) -> None:
        self._site = site
        self._entries = SpooledTemporaryFile(2**16, "w+", encoding="utf-8")  # noqa: SIM115
        self.entry_count = 0
        self.errors: dict[str, str] = {}  # By URL. A site need not have a sitemap at all.

    def close(self) -> None:
        self._entries.close()

    async def load(self, fetch: Fetch, origin: str, source_host: str | None) -> None:
        for location in (f"{origin}/robots.txt", f"{origin}/sitemap.xml"):
            loader = SitemapLoader(fetch, self._add_entry)
            await loader.load(location, source_host)
            self.errors |= {
                redact_password(url): str(error)
                for url, error in loader.errors.items()
                if url != location or not _is_absent(error)
            }
            if loader.entry_count:
                break

    def read_links(self) -> Iterator[Link]:
        self._entries.seek(0)
        for line in self._entries:
            url, _, sitemap_url = line.rstrip("\n").partition("\t")
            yield Link(url, 1, sitemap_url, is_from_sitemap=True)

    def _add_entry(self, row: InputRow, sitemap: Sitemap) -> None:
        with suppress(InvalidUrl):
            url = parse_input_url(row.url)
            if get_site(url.host) == self._site and (link := canonicalize_link(url)):
                self.entry_count += 1
                self._entries.write(f"{link}\t{parse_input_url(sitemap.url).href}\n")


def _is_absent(error: Exception) -> bool:
    """Whether the site has no such file, or denies access to it."""
    return isinstance(error, NotAListError) or str(error).startswith(("HTTP 4", "robots "))
