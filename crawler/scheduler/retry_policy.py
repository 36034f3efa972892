"""The one retry policy. It also reports each outcome to the origin's breaker and rate limiter.

Each `check_` method returns a RetryDecision if the request is to be queued again, and otherwise
its final outcome.
"""

import logging

import msgspec

from crawler.core.messages import FetchError, Response
from crawler.core.options import MAX_WAIT, Options
from crawler.core.record import format_timestamp
from crawler.core.retry import get_retry_delay, make_status_error, parse_retry_after
from crawler.core.urls import parse_input_url
from crawler.scheduler import throttling
from crawler.scheduler.circuit_breaker import FailureWeight
from crawler.scheduler.requests import CrawlRequest, ScheduledRequest
from crawler.scheduler.slots import RequestSlot

MAX_EXTRA_RETRIES = 3  # For a URL of an origin that seems to limit our rate.

_REJECTIONS = (429, 503)
_INDEPENDENT_OF_VALIDATORS = (401, 403, 404, 410, *_REJECTIONS)
_TRANSPORT_ERRORS = ("connect", "tls", "timeout", "protocol")

logger = logging.getLogger(__name__)


class RetryDecision(msgspec.Struct, frozen=True, gc=False):
    not_before: float = 0.0
    goes_last: bool = False  # After all the other URLs of its origin.


REQUEUE = RetryDecision()


class RetryPolicy:
    def __init__(self, options: Options) -> None:
        self._retries = options.retries

    def check_refusal(self, slot: RequestSlot, error: FetchError) -> FetchError | RetryDecision:
        """For a request that was not sent."""
        if slot.request.is_schemeless and error.error in _TRANSPORT_ERRORS:
            return _fall_back_to_http(slot.request, error)
        return error

    def check_error(self, slot: RequestSlot, error: FetchError) -> FetchError | RetryDecision:
        request = slot.request
        if _lacks_https(slot, error):
            return _fall_back_to_http(request, error)
        if error.is_unanswered and error.error != "timeout":  # One page can cause only a timeout.
            return self._wait_for_origin(slot, error)
        request.elapsed_seconds += slot.received_at - slot.sent_at
        if error.is_unanswered:
            _record_failure(slot, FailureWeight.TIMEOUT, error)
        return self.retry(slot, error) or error

    def check_error_status(
        self, slot: RequestSlot, response: Response
    ) -> Response | FetchError | RetryDecision:
        request, status = slot.request, response.status
        error = make_status_error(status)
        if status in _REJECTIONS:
            return self._check_rejection(slot, response, error) or response
        if request.applicable_validators and status not in _INDEPENDENT_OF_VALIDATORS:
            request.validators = None
            return requeue(request, f"{error.detail} to a conditional request")
        if status == 403:
            _record_failure(slot, FailureWeight.REFUSAL, error)
        elif not error.is_transient:
            record_success(slot)
        return self.retry(slot, error) or response

    def check_robots_error(
        self, slot: RequestSlot, error: FetchError, outcome: Response | FetchError
    ) -> None:
        """robots.txt is unavailable, so the slot's request waits for its origin to be retried."""
        if _lacks_https(slot, error):
            _fall_back_to_http(slot.request, error)
            return
        if not (isinstance(outcome, Response) and outcome.status in _REJECTIONS):
            self._wait_for_origin(slot, error)
            return
        queue, now, status = slot.queue, slot.received_at, outcome.status
        previous_at, slot.request.rejected_at = slot.request.rejected_at, now
        is_shared = throttling.record_site_rejection(slot, status, previous_at)
        is_uncounted = is_shared and throttling.awaits_quota(
            slot, queue.site.rate_limiter, 503, previous_at
        )
        if not (is_uncounted or throttling.is_site_throttling(queue, error)):
            self._wait_for_origin(slot, error, MAX_EXTRA_RETRIES * is_shared)
        seconds = parse_retry_after(outcome.retry_after, now)
        throttling.throttle_origin(slot, status, seconds, is_new=True)
        if seconds > MAX_WAIT:
            queue.origin.breaker.open(now, error, seconds)

    def needs_probe(self, slot: RequestSlot, status: int) -> bool:
        """Whether a URL is about to fail on 503 while nothing tells a broken page from a limit."""
        limiter = slot.queue.origin.rate_limiter
        is_last_attempt = status == 503 and slot.request.retry_count == self._retries > 0
        has_evidence = limiter.is_suspected or limiter.evidence or limiter.was_probed
        return (
            is_last_attempt and not has_evidence and limiter.succeeded_at < slot.request.rejected_at
        )

    def retry(self, slot: RequestSlot, error: FetchError) -> RetryDecision | None:
        """Uses one of the request's retries, if `error` is transient and one is left."""
        request = slot.request
        if not (error.is_transient and request.is_retryable) or (
            request.retry_count >= self._retries
        ):
            request.status = None
            return None
        delay = get_retry_delay(request.retry_count)
        request.retry_count += 1
        request.status = error.status
        # A retry goes first, but one that may hang again must not delay other origins.
        request.last_attempt_at = format_timestamp(slot.received_at) if error.is_unanswered else ""
        return requeue(request, error.detail, slot.received_at + delay)

    def _check_rejection(
        self, slot: RequestSlot, response: Response, error: FetchError
    ) -> FetchError | RetryDecision | None:
        request, queue, now, status = slot.request, slot.queue, slot.received_at, response.status
        limiter, seconds = queue.origin.rate_limiter, parse_retry_after(response.retry_after, now)
        previous_at, request.rejected_at = request.rejected_at, now
        limiter.record_rejection(previous_at, status, now, queue.waiting_count)
        if is_shared := throttling.record_site_rejection(slot, status, previous_at):
            limiter = queue.site.rate_limiter
        is_site_wide = throttling.is_site_throttling(queue, error)
        throttling.throttle_origin(
            slot, status, seconds, is_new=is_site_wide or not request.retry_count
        )
        if seconds > MAX_WAIT:
            detail = f"{error.detail}, with a pause of over {MAX_WAIT:.0f} s"
            return FetchError("rate_limited", detail, status=status)
        if is_site_wide:  # It uses no retry. The origin's failure score bounds it.
            return requeue(request, error.detail)
        if decision := self.retry(slot, error):
            return decision
        if not (self._retries and request.is_retryable):
            return None
        if not throttling.awaits_quota(slot, limiter, status, previous_at):
            request.retry_count += 1
            may_be_limit = status == 429 or limiter.is_suspected
            # Under a shared limit, it also competes with the requests of other origins.
            extra_retries = MAX_EXTRA_RETRIES * (may_be_limit + is_shared)
            if request.retry_count > self._retries + extra_retries:
                return None
        request.last_attempt_at = format_timestamp(now)
        requeue(request, f"{error.detail}, probably from a rate limit")
        return RetryDecision(goes_last=True)

    def _wait_for_origin(
        self, slot: RequestSlot, error: FetchError, extra_retries: int = 0
    ) -> RetryDecision:
        queue, now = slot.queue, slot.received_at
        retries = self._retries and self._retries + extra_retries
        queue.origin.breaker.record_unreachable(
            error, slot.sent_at, now, retries=retries, url_count=queue.waiting_count + 1
        )
        slot.request.last_attempt_at = format_timestamp(now)
        return requeue(slot.request, error.detail)


def requeue(request: ScheduledRequest, reason: str, not_before: float = 0.0) -> RetryDecision:
    fields = {"event": "retry", "url": request.url, "reason": reason}
    logger.debug("retry %(url)s: %(reason)s", fields)
    request.elapsed_seconds = 0.0
    return RetryDecision(not_before)


def record_response(slot: RequestSlot) -> None:
    seconds = slot.received_at - slot.sent_at
    slot.request.elapsed_seconds += seconds
    slot.request.is_schemeless = False
    slot.queue.origin.record_latency(seconds)
    slot.queue.origin.breaker.record_response(slot.received_at)


def record_robots_success(slot: RequestSlot) -> None:
    slot.queue.origin.breaker.record_response(slot.received_at)
    throttling.record_site_success(slot)
    slot.request.rejected_at = 0.0


def record_success(slot: RequestSlot) -> None:
    origin, site, now = slot.queue.origin, slot.queue.site, slot.received_at
    if slot.request.rejected_at:
        origin.rate_limiter.record_recovery()
    elif not isinstance(slot.request, CrawlRequest):
        return  # A static file says nothing about the origin's pages.
    origin.breaker.record_success(now)
    origin.rate_limiter.record_success(slot.sent_at)
    throttling.record_site_success(slot)
    if site.last_throttled_origin:
        site.breaker.record_success(now)


def record_interstitial(slot: RequestSlot) -> None:
    error = FetchError("blocked", "the server refuses us")
    now = slot.received_at
    slot.queue.origin.breaker.record_failure(FailureWeight.REFUSAL, error, now, now)


def _record_failure(slot: RequestSlot, weight: FailureWeight, error: FetchError) -> None:
    if not slot.request.retry_count:
        slot.queue.origin.breaker.record_failure(weight, error, slot.sent_at, slot.received_at)


def _lacks_https(slot: RequestSlot, error: FetchError) -> bool:
    """Records on the origin whether `error` ends the https attempt of a schemeless URL."""
    origin = slot.queue.origin
    if not slot.request.is_schemeless or origin.breaker.has_responded:
        return False
    origin.lacks_https = error.error not in ("dns", "private_address", "rate_limited")
    return origin.lacks_https


def _fall_back_to_http(request: ScheduledRequest, error: FetchError) -> RetryDecision:
    assert isinstance(request, CrawlRequest)
    request.url = parse_input_url(request.row.url).href
    request.is_schemeless, request.is_downgraded = False, True
    return requeue(request, f"https failed ({error.detail})")
