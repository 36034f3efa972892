"""Finds the request rate that a server accepts, from its rejections (429 and 503).

A 503 means either a rate limit or a broken page. A rejected URL that succeeds later is evidence of
a rate limit, and one that is rejected again after a long pause is evidence against it.
"""

import msgspec

from crawler.core.options import MAX_WAIT

MAX_BACKOFF = 16.0
LONG_PAUSE = 8.0
MAX_EVIDENCE = 3
MIN_REJECTION_RATE = 0.2  # Less suggests broken pages. Three rejected URLs in a row exceed it.
WAIT_SECONDS_PER_URL = 3.0  # For a quota to be renewed.


class RateLimiter(msgspec.Struct, array_like=True, gc=False):
    backoff: float = 0.0  # The pause after a rejection.
    slowed_at: float = 0.0
    evidence: int = 0  # Positive for a rate limit, negative against.
    has_broken_pages: bool = False  # A URL was rejected both before and after another's success.
    was_probed: bool = False
    rejection_rate: float = 0.0  # A moving average over URLs.
    success_count: int = 0
    succeeded_at: float = 0.0  # When the last successful request was sent.

    @property
    def request_interval(self) -> float:
        return self.backoff / 2

    @property
    def is_suspected(self) -> bool:
        has_many_rejections = self.rejection_rate > MIN_REJECTION_RATE
        return self.evidence > 0 or (self.evidence == 0 and has_many_rejections)

    @property
    def is_intermittent(self) -> bool:
        """Whether the server serves some URLs and rejects many."""
        return self.success_count > 0 and self.rejection_rate > MIN_REJECTION_RATE

    def slow_down(self, sent_at: float, now: float) -> bool:
        """Returns whether `backoff` was doubled. Concurrent requests count once."""
        if sent_at < self.slowed_at:
            return False
        self.backoff, self.slowed_at = min(max(0.5, 2 * self.backoff), MAX_BACKOFF), now
        return True

    def record_success(self, sent_at: float) -> None:
        follows_outage = sent_at - self.succeeded_at > MAX_BACKOFF
        if follows_outage and self.is_intermittent and not (self.has_broken_pages or self.evidence):
            self.record_recovery()  # After it rejected everything for long, a quota was renewed.
        self.success_count += 1
        self.rejection_rate *= 0.9
        self.succeeded_at = max(self.succeeded_at, sent_at)
        self.backoff = 0.9 * self.backoff if self.backoff > 0.05 else 0.0

    def record_recovery(self) -> None:
        self.evidence = min(self.evidence + 1, MAX_EVIDENCE)

    def record_rejection(self, previous_at: float, status: int, now: float, url_count: int) -> None:
        """`previous_at` is the time of the same URL's previous rejection, or 0."""
        if not previous_at:
            self.rejection_rate += 0.1 * (1 - self.rejection_rate)
            return
        self.has_broken_pages |= previous_at < self.succeeded_at
        follows_pause = self.backoff >= LONG_PAUSE and self.slowed_at > self.succeeded_at
        is_unexplained = previous_at < self.succeeded_at or not self.awaits_quota(
            status, now, url_count
        )
        if status == 503 and follows_pause and is_unexplained:
            self.evidence = max(self.evidence - 1, -1)
            self.backoff *= self.evidence >= 0

    def awaits_quota(self, status: int, now: float, url_count: int) -> bool:
        """Whether a server that served pages may be rejecting all until its quota is renewed."""
        timeout = min(MAX_WAIT, WAIT_SECONDS_PER_URL * (self.success_count + url_count))
        is_plausible = self.evidence > 0 or (self.is_suspected and not self.has_broken_pages)
        has_served = self.success_count > 0 and now < self.succeeded_at + timeout
        return has_served and (status == 429 or is_plausible)
