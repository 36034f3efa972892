"""An engine turns crawl requests into records, on this machine or on a cluster."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Protocol

from crawler.core.record import Record
from crawler.engine.downloader import Downloader
from crawler.scheduler.origin import Origin
from crawler.scheduler.requests import CrawlRequest
from crawler.titles.result import ExtractionResult

type Deliver = Callable[[CrawlRequest, Record, ExtractionResult | None], Awaitable[None]]
"""The result is None unless the record was made from it."""


class Engine(Protocol):
    downloader: Downloader  # For sitemaps. Either its `run()` or the engine's must be going.
    unfinished_attempts: dict[str, str]  # By id, the host of each started request with no record.

    @property
    def concurrency(self) -> int: ...

    def add(self, requests: Sequence[CrawlRequest]) -> None: ...

    def get_active_origins(self) -> list[tuple[Origin, int]]:
        """The origins in progress, which include the largest, each with its waiting requests."""

    async def run(self, deliver: Deliver) -> None:
        """Deliver one record for each request, until cancelled."""
