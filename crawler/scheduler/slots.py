"""The context manager that owns every counter of a request in progress."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Self

from crawler.core.messages import FetchError
from crawler.core.options import MAX_WAIT
from crawler.scheduler.frontier import Frontier
from crawler.scheduler.queues import OriginQueue
from crawler.scheduler.requests import ScheduledRequest


class QueueReference:
    """Keeps an origin's queue in memory until the context exits."""

    def __init__(self, frontier: Frontier, queue: OriginQueue) -> None:
        self.frontier, self.queue = frontier, queue
        queue.slot_count += 1

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.release_slot()

    def release_slot(self) -> None:
        self.queue.slot_count -= 1
        self.frontier.update(self.queue)


class RequestSlot(QueueReference):
    """Held from a request's dispatch until it is delivered or queued again."""

    def __init__(
        self, frontier: Frontier, queue: OriginQueue, request: ScheduledRequest, now: float
    ) -> None:
        super().__init__(frontier, queue)
        self.request = request
        self.sent_at = self.received_at = now
        self.refusal: FetchError | None = None  # If set, the request fails without being sent.
        self.needs_robots = False  # If set, the connection is for robots.txt.
        self._has_connection = self._has_paused = False

    def acquire_connection(self) -> None:
        """Counts against the connection limits, and starts the intervals to the next request."""
        origin, host, site, now = self.queue.origin, self.queue.host, self.queue.site, self.sent_at
        if interval := origin.request_interval:
            origin.breaker.pause_until(now + interval)
            crawl_delay = origin.crawl_delay if interval <= MAX_WAIT else 0.0
            host.breaker.pause_until(now + max(origin.delay, crawl_delay))
        if interval := max(site.breaker.request_interval, site.rate_limiter.request_interval):
            site.breaker.pause_until(now + interval)
        self._has_connection = True
        self._count_connection(1)

    def release_connection(self) -> None:
        if self._has_connection:
            self._has_connection = False
            self._count_connection(-1)

    def pause_origin(self) -> None:
        """Until this slot is released, as while robots.txt is fetched."""
        self.queue.pause_count += not self._has_paused
        self._has_paused = True

    @contextmanager
    def count_slow_response(self) -> Iterator[None]:
        self.queue.slow_response_count += 1
        self.frontier.on_change()  # It may have left the extraction queue, which pauses dispatch.
        try:
            yield
        finally:
            self.queue.slow_response_count -= 1

    def release_slot(self) -> None:
        self.release_connection()
        self.queue.pause_count -= self._has_paused
        super().release_slot()

    def _count_connection(self, change: int) -> None:
        queue = self.queue
        queue.connection_count += change
        queue.host.connection_count += change
        queue.site.connection_count += change
        self.frontier.connection_count += change
        self.frontier.update(queue)
