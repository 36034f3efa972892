"""The messages between the client and the workers."""

import msgspec

from crawler.core.options import Options
from crawler.core.record import Record
from crawler.core.rules import Rules
from crawler.scheduler.circuit_breaker import CircuitBreaker
from crawler.scheduler.origin import Origin
from crawler.scheduler.rate_limiter import RateLimiter
from crawler.scheduler.requests import CrawlRequest
from crawler.titles.result import ExtractionResult

BATCH_SECONDS = 2.0  # After this time, a batch starts no more requests.

type LimitState = tuple[CircuitBreaker, RateLimiter, str]  # A SharedLimit without its counters.


class Batch(msgspec.Struct):
    """A worker returns it with the new state, the records and the unfinished requests."""

    origins: list[Origin] = []
    limits: dict[str, LimitState] = {}
    requests: list[CrawlRequest] = []
    records: list[tuple[CrawlRequest, Record, ExtractionResult | None]] = []


class Assignment:
    """A Dask task's argument. It defines no repr, since Dask would log the secrets in it."""

    def __init__(
        self, run_id: str, options: Options, rules: Rules, log_level: int, batch: Batch
    ) -> None:
        self.run_id, self.options, self.rules, self.log_level = run_id, options, rules, log_level
        self.batch = msgspec.json.encode(batch)
