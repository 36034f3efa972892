"""The in-memory part of the frontier: a queue for each active origin, and the limits they share."""

from collections import deque
from dataclasses import dataclass, field

from crawler.core.messages import FetchError
from crawler.core.options import MAX_WAIT
from crawler.scheduler.circuit_breaker import RATE_LIMITED, CircuitBreaker, State
from crawler.scheduler.origin import Origin
from crawler.scheduler.rate_limiter import RateLimiter
from crawler.scheduler.requests import AuxiliaryRequest, CrawlRequest

MAX_SLOW_RESPONSES = 16  # Per origin, so that it cannot fill the browser's or the document queue.

type Priority = tuple[str, int, int]  # Lowest first: last attempt time, tier, negated queue size.
type HeapEntry = tuple[Priority, int, OriginQueue]


@dataclass(slots=True, eq=False)
class SharedLimit:
    """What the origins of one host share, or the hosts of one site."""

    key: str
    breaker: CircuitBreaker = field(default_factory=CircuitBreaker)
    rate_limiter: RateLimiter = field(default_factory=RateLimiter)
    last_throttled_origin: str = ""
    connection_count: int = 0
    queue_count: int = 0
    blocked: list[HeapEntry] = field(default_factory=list)  # Queues that wait only for this limit.
    wakeup_time: float = 0.0


@dataclass(slots=True, eq=False, weakref_slot=True)
class OriginQueue:
    origin: Origin
    host: SharedLimit
    site: SharedLimit
    serial: int  # Stable tie-breaker: round-robin among equals would prevent keep-alive reuse.
    stored_count: int  # Requests in the disk queue.
    peak_size: int  # The priority: it does not fall, so a started queue keeps its connection.
    requests: deque[CrawlRequest] = field(default_factory=deque)
    auxiliary_requests: list[AuxiliaryRequest] = field(default_factory=list)
    sample_count: int = 0  # The leading `requests` that sample a degraded origin.
    heap_entry: HeapEntry | None = None  # A new entry invalidates the earlier ones.
    wakeup_time: float = 0.0
    # Only RequestSlot changes these.
    slot_count: int = 0
    connection_count: int = 0
    pause_count: int = 0  # While positive, no request that obeys robots.txt starts.
    slow_response_count: int = 0  # Responses that wait for the browser or a document worker.

    @property
    def waiting_count(self) -> int:
        return self.stored_count + len(self.requests)

    @property
    def has_crawl_request(self) -> bool:
        is_paused = self.pause_count or self.slow_response_count >= MAX_SLOW_RESPONSES
        return bool(self.stored_count or self.requests) and not is_paused

    @property
    def has_auxiliary_request(self) -> bool:
        waiting = self.auxiliary_requests
        return bool(waiting) and not (self.pause_count and waiting[0].obeys_robots)

    def get_refusal(self, now: float) -> FetchError | None:
        """The error of its requests, if they currently fail without being sent."""
        breaker = self.origin.breaker
        if breaker.ready_at - now > MAX_WAIT and breaker.state < State.HALF_OPEN:
            return RATE_LIMITED
        return breaker.get_refusal(now) or self.site.breaker.get_refusal(now)
