"""Slows an origin or its whole site after a 429 or a 503."""

from crawler.core.messages import FetchError
from crawler.core.options import MAX_WAIT
from crawler.scheduler.circuit_breaker import OPEN_SCORE, RATE_LIMITED, FailureWeight
from crawler.scheduler.queues import OriginQueue
from crawler.scheduler.rate_limiter import RateLimiter
from crawler.scheduler.slots import RequestSlot


def throttle_origin(slot: RequestSlot, status: int, retry_after: float, *, is_new: bool) -> None:
    """React to a 429 or a 503. `is_new` is false for a URL that has been counted as failed."""
    origin, sent_at, now = slot.queue.origin, slot.sent_at, slot.received_at
    breaker, limiter, is_explicit = origin.breaker, origin.rate_limiter, status == 429
    if is_explicit or 0 < retry_after <= MAX_WAIT:
        _throttle_site(slot, retry_after if retry_after <= MAX_WAIT else 0.0)
    if retry_after > MAX_WAIT:
        if is_explicit:
            breaker.open(now, RATE_LIMITED, retry_after)
        elif is_new:  # A 503 may concern one page only.
            breaker.record_failure(FailureWeight.LONG_PAUSE, RATE_LIMITED, sent_at, now)
        return
    breaker.pause_until(now + retry_after)
    weight = FailureWeight.THROTTLE if is_explicit else FailureWeight.OVERLOAD
    would_open = breaker.failure_score + weight >= OPEN_SCORE
    if would_open and limiter.awaits_quota(status, now, slot.queue.waiting_count):
        _slow_down(slot)
    elif is_explicit:
        if _slow_down(slot) and is_new:
            breaker.record_failure(weight, RATE_LIMITED, sent_at, now)
    else:
        may_be_limit = limiter.is_suspected or not (limiter.evidence or limiter.has_broken_pages)
        if limiter.evidence > 0 or (may_be_limit and not is_new):
            _slow_down(slot)
        if is_new and not slot.needs_robots:
            breaker.record_failure(weight, RATE_LIMITED, sent_at, now)


def record_site_rejection(slot: RequestSlot, status: int, previous_at: float) -> bool:
    """Returns whether the site's origins seem to share a rate limit that answers 503."""
    site, limiter, now = slot.queue.site, slot.queue.site.rate_limiter, slot.received_at
    if status != 503 or (site.queue_count == 1 and not limiter.backoff):
        return False
    limiter.record_rejection(previous_at, status, now, site.queue_count)
    if previous_at and limiter.is_intermittent and limiter.is_suspected:
        limiter.slow_down(slot.sent_at, now)
        site.breaker.pause_until(now + limiter.backoff)
    return limiter.backoff > 0


def record_site_success(slot: RequestSlot) -> None:
    limiter = slot.queue.site.rate_limiter
    if slot.request.rejected_at and limiter.backoff:
        limiter.record_recovery()
    limiter.record_success(slot.sent_at)


def awaits_quota(slot: RequestSlot, limiter: RateLimiter, status: int, previous_at: float) -> bool:
    """If so, the attempt is not counted. `previous_at` is the time of the previous rejection."""
    url_count = slot.queue.waiting_count + slot.queue.site.queue_count - 1
    rejects_all = limiter.succeeded_at < previous_at
    return rejects_all and limiter.awaits_quota(status, slot.received_at, url_count)


def is_site_throttling(queue: OriginQueue, error: FetchError) -> bool:
    return error.error == "rate_limited" and queue.site.rate_limiter.backoff >= 1


def _throttle_site(slot: RequestSlot, retry_after: float) -> None:
    """The whole site backs off once two of its origins throttle."""
    origin, site, now = slot.queue.origin, slot.queue.site, slot.received_at
    if site.last_throttled_origin not in ("", origin.name):
        # Each origin counts once, so that two cannot open the breaker for all the others.
        if site.rate_limiter.slow_down(slot.sent_at, now) and not origin.breaker.failure_count:
            site.breaker.record_failure(FailureWeight.THROTTLE, RATE_LIMITED, slot.sent_at, now)
        site.breaker.pause_until(now + max(site.rate_limiter.backoff, retry_after))
    site.last_throttled_origin = origin.name


def _slow_down(slot: RequestSlot) -> bool:
    origin = slot.queue.origin
    has_slowed = origin.rate_limiter.slow_down(slot.sent_at, slot.received_at)
    origin.breaker.pause_until(slot.received_at + origin.rate_limiter.backoff)
    return has_slowed
