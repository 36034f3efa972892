"""Fetching robots.txt (RFC 9309). A file that many origins redirect to is fetched once."""

import asyncio
from collections.abc import Awaitable, Callable, Hashable

from cachetools import TTLCache

from crawler.content.compression import DecompressionError, decompress_body
from crawler.content.robots import MAX_ROBOTS_BYTES
from crawler.core.messages import FetchError, Response
from crawler.scheduler.origin import Origin
from crawler.scheduler.requests import AuxiliaryRequest, ScheduledRequest


def make_robots_request(origin: Origin, waiting: ScheduledRequest) -> AuxiliaryRequest:
    """It is not retried by itself: the origin's circuit breaker retries an unavailable file."""
    return AuxiliaryRequest(
        url=origin.name + "/robots.txt",
        host=origin.host,
        credentials=waiting.credentials,
        is_schemeless=waiting.is_schemeless,
        is_downgraded=waiting.is_downgraded,
        max_bytes=MAX_ROBOTS_BYTES,
        obeys_robots=False,
        follows_redirects=False,
        is_retryable=False,
    )


def read_robots_text(outcome: Response | FetchError) -> bytes | FetchError:
    """The rules, or the error of the origin's URLs while the file is unavailable."""
    if isinstance(outcome, FetchError):
        return outcome
    if outcome.status >= 500 or outcome.status in (408, 429):  # Section 2.3.1.4.
        return _make_error(f"HTTP {outcome.status}", is_throttled=outcome.status == 429)
    if outcome.status >= 300:
        return b""
    try:
        text, is_cut = decompress_body(outcome.body, outcome.content_encoding, MAX_ROBOTS_BYTES + 1)
    except DecompressionError as error:
        return _make_error(str(error))
    is_over_limit = len(text) > MAX_ROBOTS_BYTES or outcome.is_truncated
    if outcome.is_incomplete or (is_cut and not is_over_limit):
        return _make_error("cut short")
    return text


def _make_error(reason: str, *, is_throttled: bool = False) -> FetchError:
    detail = f"robots.txt is unavailable ({reason}), so nothing is allowed"
    if is_throttled:
        return FetchError("rate_limited", detail, is_transient=True)
    return FetchError("robots", detail, is_transient=True, cause="unavailable")


class RobotsCache:
    """Caches single hops, so that two files that redirect to each other cannot deadlock."""

    def __init__(self, clock: Callable[[], float]) -> None:
        self._pending: dict[Hashable, asyncio.Future[Response | FetchError]] = {}
        self._responses: TTLCache[Hashable, Response] = TTLCache(
            8 * MAX_ROBOTS_BYTES, 3600, clock, lambda response: len(response.body) + 1000
        )

    def has_entry(self, request: AuxiliaryRequest) -> bool:
        key = _get_key(request)
        return key in self._pending or key in self._responses

    async def get_response(
        self, request: AuxiliaryRequest, send: Callable[[], Awaitable[Response | FetchError]]
    ) -> Response | FetchError:
        key = _get_key(request)
        if response := self._responses.get(key):
            return response
        if pending := self._pending.get(key):
            return await asyncio.shield(pending)
        self._pending[key] = pending = asyncio.get_running_loop().create_future()
        outcome: Response | FetchError = _make_error("its request was cancelled")
        try:
            outcome = await send()
        finally:
            del self._pending[key]
            pending.set_result(outcome)
        if isinstance(outcome, Response) and isinstance(read_robots_text(outcome), bytes):
            outcome.headers = ()
            self._responses[key] = outcome
        return outcome


def _get_key(request: AuxiliaryRequest) -> Hashable:
    has_self_redirected = any(url == request.url for url, _ in request.cookies)
    return request.url, request.credentials, has_self_redirected
