"""The one way to the network, for pages, robots.txt, sitemaps and the browser's requests."""

import asyncio
import logging
from collections.abc import Callable, Mapping
from functools import partial
from typing import Protocol

from crawler.core.messages import FetchError, Request, Response
from crawler.core.options import Options
from crawler.core.rules import Rules
from crawler.core.tasks import run_until_first_completes
from crawler.engine.connectivity import ConnectivityMonitor
from crawler.engine.dispatcher import Dispatcher
from crawler.engine.robots import RobotsCache, make_robots_request, read_robots_text
from crawler.scheduler import retry_policy
from crawler.scheduler.frontier import Frontier
from crawler.scheduler.redirect_policy import RedirectPolicy
from crawler.scheduler.request_policy import RequestPolicy
from crawler.scheduler.requests import AuxiliaryRequest, ScheduledRequest
from crawler.scheduler.retry_policy import REQUEUE, RetryDecision, RetryPolicy
from crawler.scheduler.slots import RequestSlot

STALE_ROBOTS_TTL = 3600  # RFC 9309, section 2.4: an expired copy serves while the file is down.
INCOMPLETE_BODY = FetchError("connect", "the server cut the response short", is_transient=True)

logger = logging.getLogger(__name__)

type Outcome = Response | FetchError | RetryDecision


class HttpClient(Protocol):
    async def fetch(self, request: Request) -> Response | FetchError: ...


class Downloader:
    """Keep `run()` going. No crawl request starts while `is_saturated()` is true."""

    def __init__(
        self,
        options: Options,
        rules: Rules,
        frontier: Frontier,
        client: HttpClient,
        monitor: ConnectivityMonitor,
        is_saturated: Callable[[], bool],
    ) -> None:
        self._client, self._monitor, self._clock = client, monitor, monitor.clock
        self._request_policy = RequestPolicy(options, rules)
        self._redirect_policy = RedirectPolicy(options)
        self.retry_policy = RetryPolicy(options)
        self.hops: list[tuple[Request, Response | FetchError]] | None = None  # For `explain`.
        self._robots_cache = RobotsCache(self._clock)
        self.dispatcher = Dispatcher(
            frontier, self._request_policy, self._clock, lambda: monitor.is_paused or is_saturated()
        )

    async def run(self) -> None:
        await run_until_first_completes(self.dispatcher.run(), self._monitor.run())

    async def fetch(
        self,
        url: str,
        source_host: str | None = None,
        *,
        max_bytes: int,
        obeys_robots: bool = True,
        follows_redirects: bool = True,
        credentials: str | None = None,
        is_downgraded: bool = False,
        method: str = "GET",
        headers: Mapping[str, str] | None = None,
        body: bytes | None = None,
    ) -> Response | FetchError:
        """Fetch a URL that gets no record, with retries and within its host's limits.

        `source_host` named `url`, for the address rules; None if the user did. Up to `max_bytes`
        of the body are read, whatever its type, and left compressed.
        """
        target = self._redirect_policy.resolve_target(url, source_host, url)
        if isinstance(target, FetchError):
            return target
        request = AuxiliaryRequest(
            url=target.href,
            host=target.host,
            credentials=credentials,
            is_downgraded=is_downgraded and target.href.startswith("http:"),
            max_bytes=max_bytes,
            obeys_robots=obeys_robots,
            follows_redirects=follows_redirects,
            is_retryable=method != "POST",
            method=method,
            headers={name.title(): value for name, value in (headers or {}).items()},
            body=body,
        )
        return await self._fetch_auxiliary(request)

    async def download(self, slot: RequestSlot) -> Outcome:
        """One hop of the slot's request, and the decision of the retry and redirect policies."""
        request = slot.request
        if slot.refusal:
            return self.retry_policy.check_refusal(slot, slot.refusal)
        if slot.needs_robots:
            await self._load_robots(slot)
            return REQUEUE
        outcome = await self._send(slot, request)
        if await self._monitor.is_client_outage(slot, outcome):
            return REQUEUE
        if isinstance(outcome, FetchError):
            return self.retry_policy.check_error(slot, outcome)
        retry_policy.record_response(slot)
        if outcome.location and request.follows_redirects:
            return self.follow_redirect(slot, outcome, outcome.location)
        if outcome.status >= 400:
            if self.retry_policy.needs_probe(slot, outcome.status):
                await self._probe_rate_limit(slot)
            return self.retry_policy.check_error_status(slot, outcome)
        return outcome

    def follow_redirect(
        self, slot: RequestSlot, response: Response, location: str
    ) -> FetchError | RetryDecision:
        if error := self._redirect_policy.follow_redirect(slot.request, response, location):
            return error
        if not slot.request.url.startswith(slot.queue.origin.name + "/"):
            retry_policy.record_success(slot)  # This origin's last response for the URL.
            slot.request.rejected_at = 0.0
        return REQUEUE

    async def _fetch_auxiliary(self, request: AuxiliaryRequest) -> Response | FetchError:
        while True:
            with await self.dispatcher.acquire_slot(request) as slot:
                outcome = await self.download(slot)
                if isinstance(outcome, Response) and outcome.status < 300:
                    if outcome.is_incomplete:
                        outcome = self.retry_policy.retry(slot, INCOMPLETE_BODY) or outcome
                    else:
                        retry_policy.record_success(slot)
            if isinstance(outcome, Response):
                outcome.url = request.url
            if not isinstance(outcome, RetryDecision):
                return outcome
            await asyncio.sleep(max(0.0, outcome.not_before - self._clock()))

    async def _probe_rate_limit(self, slot: RequestSlot) -> None:
        """A 503 for robots.txt, which was served earlier, shows a limit. One probe may pass it."""
        origin, limiter = slot.queue.origin, slot.queue.origin.rate_limiter
        limiter.was_probed = True
        for _ in range(2 if origin.robots_expires_at else 0):
            request = make_robots_request(origin, slot.request)
            request.method = "HEAD"
            if (await self._fetch_auxiliary(request)).status == 503:
                origin.rate_limiter.record_recovery()
                return

    async def _send(self, slot: RequestSlot, request: ScheduledRequest) -> Response | FetchError:
        message = self._request_policy.build_request(request, slot.queue.origin)
        message.keeps_headers = self.hops is not None
        outcome = await self._client.fetch(message)
        if self.hops is not None:
            self.hops.append((message, outcome))
        slot.received_at = self._clock()
        slot.release_connection()
        if logger.isEnabledFor(logging.DEBUG):
            _log_request(message, outcome, slot.received_at - slot.sent_at)
        return outcome

    async def _load_robots(self, slot: RequestSlot) -> None:
        """The first hop uses the slot's connection, and each redirect waits for its own slot."""
        origin, cache = slot.queue.origin, self._robots_cache
        request = make_robots_request(origin, slot.request)
        if cache.has_entry(request):
            slot.release_connection()
        outcome = await cache.get_response(request, partial(self._send, slot, request))
        if await self._monitor.is_client_outage(slot, outcome):
            return
        while isinstance(outcome, Response) and outcome.location:
            if self._redirect_policy.follow_redirect(request, outcome, outcome.location):
                break
            outcome = await cache.get_response(request, partial(self._fetch_auxiliary, request))
            slot.sent_at = slot.received_at = self._clock()  # The wait is not this origin's.
        text = read_robots_text(outcome)
        if isinstance(text, bytes):
            retry_policy.record_robots_success(slot)
            self._request_policy.set_robots(origin, text, slot.received_at)
        elif origin.robots_expires_at:
            origin.robots_expires_at = slot.received_at + STALE_ROBOTS_TTL
        else:
            self.retry_policy.check_robots_error(slot, text, outcome)


def _log_request(request: Request, outcome: Response | FetchError, seconds: float) -> None:
    fields = {
        "event": "request",
        "method": request.method,
        "url": request.url,
        "status": outcome.status,
        "outcome": outcome.detail if isinstance(outcome, FetchError) else f"HTTP {outcome.status}",
        "elapsed_ms": round(1000 * seconds),
    }
    logger.debug("%(method)s %(url)s: %(outcome)s in %(elapsed_ms)d ms", fields)
