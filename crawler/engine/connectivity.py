"""Detects a client-side outage: our resolver, network or proxy fails for every host.

A dead domain and a dead resolver give the same error. So before a suspicious error counts against
its host, a canary is requested: an origin that got further earlier in the run.
"""

import asyncio
import logging
import socket
from collections import OrderedDict
from collections.abc import Awaitable, Callable
from enum import IntEnum
from functools import partial
from itertools import count, islice
from typing import NamedTuple

from msgspec.structs import replace

from crawler.core.addresses import parse_ip_address
from crawler.core.errors import CrawlerError
from crawler.core.messages import FetchError, Request, Response
from crawler.core.options import Options
from crawler.core.tasks import run_in_daemon_thread
from crawler.scheduler.origin import Origin
from crawler.scheduler.slots import RequestSlot
lazy from crawler.http.client import Client
lazy from crawler.http.errors import NO_SUCH_NAME

OUTAGE_TIMEOUT = 120.0
MIN_HOSTS = 5  # With fewer canaries or failed hosts, the evidence of an outage is too weak.
MIN_URLS = 10
MAX_SILENT_HOSTS = 20  # In a row. From then on, refused connections and timeouts are checked too.
MAX_CANARIES = 1024  # Used in rotation, so that a name has left the system's cache by its next use.
CHECK_INTERVAL = 0.5
CHECK_TTL = 5.0
CANARY_TIMEOUT = 5.0

_PROXY_STATUSES = (407, 502, 503, 504)

logger = logging.getLogger(__name__)

type CanaryCheck = Callable[[Origin, FetchError], Awaitable[Response | FetchError]]


class _Progress(IntEnum):
    """How far a request got."""

    CLIENT_ERROR = 0
    UNANSWERED = 1
    ANSWERED = 2


class _Suspect(NamedTuple):
    origin: Origin
    error: FetchError
    url_count: int
    is_outage: asyncio.Future[bool]


class ConnectivityMonitor:
    """Keep `run()` going, pass it every outcome, and start no crawl request while `is_paused`."""

    def __init__(self, check_canary: CanaryCheck, clock: Callable[[], float]) -> None:
        self._check_canary, self.clock = check_canary, clock
        self.is_paused = False
        self._canaries: OrderedDict[str, tuple[Origin, _Progress]] = OrderedDict()  # By site.
        self._silent_hosts: set[str] = set()  # Since the last response from any host.
        self._suspects: list[_Suspect] = []
        self._has_suspects = asyncio.Event()
        self._check_expires_at = self._outage_ended_at = 0.0

    async def is_client_outage(self, slot: RequestSlot, outcome: Response | FetchError) -> bool:
        """Whether the outcome is not its host's fault. If so, it returns when the outage ends."""
        origin, error = slot.queue.origin, _get_error(outcome)
        progress, canaries = _get_progress(error), self._canaries
        if len(canaries) < MAX_CANARIES and progress > canaries.get(origin.site, (None, 0))[1]:
            canaries[origin.site] = replace(origin, robots=b""), progress
        if error is None or progress is _Progress.ANSWERED:
            self._silent_hosts.clear()
            return False
        if not self._is_suspicious(origin, error):
            return False
        if slot.sent_at < self._outage_ended_at:
            return True
        slot.pause_origin()
        is_outage: asyncio.Future[bool] = asyncio.get_running_loop().create_future()
        self._suspects.append(_Suspect(origin, error, slot.queue.waiting_count + 1, is_outage))
        self._has_suspects.set()
        return await is_outage

    async def run(self) -> None:
        while True:
            await self._has_suspects.wait()
            origin, error, _, _ = self._suspects[0]
            if not self._get_canaries(origin, error):
                await asyncio.sleep(CHECK_INTERVAL)  # The run's first responses may be in flight.
            checked_count = len(self._suspects)
            if is_outage := await self._detect_outage(origin, error):
                await self._wait_for_recovery(origin, error)
                checked_count = len(self._suspects)
            self._check_expires_at = self.clock() + CHECK_TTL
            for suspect in self._suspects[:checked_count]:
                if not suspect.is_outage.cancelled():
                    suspect.is_outage.set_result(is_outage)
            del self._suspects[:checked_count]
            if not self._suspects:
                self._has_suspects.clear()
            await asyncio.sleep(CHECK_INTERVAL)

    def _is_suspicious(self, origin: Origin, error: FetchError) -> bool:
        if not (error.is_transient or error.is_client_side):
            # An offline resolver on macOS or Windows reports that no name exists.
            return error.error == "dns" and len(self._get_canaries(origin, error)) >= MIN_HOSTS
        if len(self._silent_hosts) < MAX_SILENT_HOSTS:
            self._silent_hosts.add(origin.host)
        is_widespread = len(self._silent_hosts) == MAX_SILENT_HOSTS
        is_due = is_widespread and self.clock() > self._check_expires_at
        return error.is_client_side or is_due or self.is_paused

    async def _detect_outage(self, origin: Origin, error: FetchError) -> bool:
        canaries = self._get_canaries(origin, error)
        if not error.is_client_side and len(canaries) < MIN_HOSTS:
            return False
        if canaries:  # The first usually succeeds. The rest run concurrently, as each may hang.
            is_online = await self._is_any_reachable(canaries[:1], error)
            return not (is_online or await self._is_any_reachable(canaries[1:], error))
        # A few URLs do not justify a pause, and a single name may have a faulty name server.
        url_counts = {suspect.origin.name: suspect.url_count for suspect in self._suspects}
        is_single_name = error.error != "connect" and len(self._silent_hosts) == 1
        has_many_urls = sum(url_counts.values()) >= MIN_URLS and not is_single_name
        return has_many_urls or len(self._silent_hosts) >= MIN_HOSTS

    async def _wait_for_recovery(self, origin: Origin, error: FetchError) -> None:
        self.is_paused, started_at = True, self.clock()
        logger.warning(
            "Pausing: nearly every host fails, so the fault seems ours (%s).", error.detail
        )
        for attempt in count(1):
            await asyncio.sleep(2 * CHECK_INTERVAL)
            suspect = self._suspects[attempt % len(self._suspects)].origin
            if await self._is_any_reachable(
                [suspect, *self._get_canaries(origin, error)[:1]], error
            ):
                break
            if self.clock() - started_at > OUTAGE_TIMEOUT:
                raise CrawlerError(
                    f"nearly every host has failed for {OUTAGE_TIMEOUT:.0f} s ({error.detail});"
                    " check the resolver, the network and the proxy, then run the same command"
                )
        self.is_paused, self._outage_ended_at = False, self.clock()
        self._silent_hosts.clear()
        logger.info("Resuming after a pause of %.0f s.", self._outage_ended_at - started_at)

    async def _is_any_reachable(self, origins: list[Origin], error: FetchError) -> bool:
        """Whether a request to any of `origins` gets further than the one that gave `error`."""
        for origin in origins:
            if origin.site in self._canaries:
                self._canaries.move_to_end(origin.site)
        outcomes = await asyncio.gather(*(self._check_canary(each, error) for each in origins))
        return any(_get_progress(_get_error(each)) > _get_progress(error) for each in outcomes)

    def _get_canaries(self, origin: Origin, error: FetchError) -> list[Origin]:
        """Origins that responded, or else those whose errors were at least not client-side."""
        # An IP address is no evidence about the resolver.
        is_lookup = error.error == "dns" or (error.is_client_side and error.error != "connect")
        needs_name = is_lookup and _has_dns_name(origin)
        for expected in range(_Progress.ANSWERED, _get_progress(error), -1):
            matching = (
                canary
                for canary, progress in self._canaries.values()
                if progress == expected and (not needs_name or _has_dns_name(canary))
            )
            if canaries := list(islice(matching, MIN_HOSTS)):
                return canaries
        return []


async def check_canary(
    options: Options, origin: Origin, error: FetchError
) -> Response | FetchError:
    """Bypasses our DNS cache and open connections, which outlive an outage."""
    if error.error == "dns":  # A lookup suffices, and costs the server nothing.
        lookup = partial(socket.getaddrinfo, origin.host, 80, 0, socket.SOCK_STREAM)
        try:
            await asyncio.wait_for(run_in_daemon_thread(lookup), CANARY_TIMEOUT)
        except OSError as failure:
            is_answer = failure.errno in NO_SUCH_NAME
            return FetchError("dns", error.detail, is_unanswered=True, is_client_side=not is_answer)
        return Response(200)
    url, timeout = origin.name + "/robots.txt", min(options.timeout, CANARY_TIMEOUT)
    request = Request(url, origin.host, timeout, {}, max_bytes=1, method="HEAD")
    async with Client(options) as client:
        return await client.fetch(request)


def _get_error(outcome: Response | FetchError) -> FetchError | None:
    """For an http URL, a proxy reports its own failure as a status."""
    if isinstance(outcome, FetchError):
        return outcome
    if outcome.status in _PROXY_STATUSES and not outcome.retry_after:
        detail, is_client_side = f"HTTP {outcome.status}", outcome.status == 407
        return FetchError("connect", detail, True, True, is_client_side=is_client_side)
    return None


def _get_progress(error: FetchError | None) -> _Progress:
    if error and error.is_client_side:
        return _Progress.CLIENT_ERROR
    return _Progress.UNANSWERED if error and error.is_unanswered else _Progress.ANSWERED


def _has_dns_name(origin: Origin) -> bool:
    return origin.host != "localhost" and not parse_ip_address(origin.host)
