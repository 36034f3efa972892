"""Fetch lists of URLs and get each page's real title. See docs/library.md."""

from crawler.core.errors import CrawlerError, UsageError
from crawler.core.version import __version__
lazy from crawler.api.crawl_async import crawl
lazy from crawler.api.crawl_blocking import crawl_sync
lazy from crawler.api.purifying import purify, purify_pages
lazy from crawler.core.record import Record
lazy from crawler.titles.result import ExtractionResult

__all__ = [
    "CrawlerError",
    "ExtractionResult",
    "Record",
    "UsageError",
    "__version__",
    "crawl",
    "crawl_sync",
    "purify",
    "purify_pages",
]
