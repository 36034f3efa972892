"""Splits the disk queue into batches. A site is in one batch at a time, so that its limits hold."""

from collections import defaultdict
from heapq import heappop, heappush

from cachetools import LRUCache

from crawler.core.options import MAX_WAIT
from crawler.engine.cluster.batch import BATCH_SECONDS, Batch, LimitState
from crawler.scheduler.circuit_breaker import State
from crawler.scheduler.disk_queue import DiskQueue
from crawler.scheduler.origin import Origin

MAX_BATCH_REQUESTS = 2000
MAX_DEFERRED_ORIGINS = 10_000
MAX_OUTSTANDING_REQUESTS = 16_000  # Divided among origins that only a worker's speed limits.
_DEFAULT_LATENCY = 0.5

type _Site = list[tuple[Origin, int]]  # Each origin with its number of waiting requests.


class Planner:
    """A load is the estimated number of concurrent requests."""

    def __init__(self, disk_queue: DiskQueue, batch_load: float) -> None:
        self._disk_queue, self._batch_load = disk_queue, batch_load
        self._busy_sites: dict[str, list[Origin]] = {}  # With the origins that wait for the batch.
        self._paused_origins: list[tuple[float, str, Origin]] = []
        self._limits: LRUCache[str, LimitState] = LRUCache(MAX_DEFERRED_ORIGINS)
        self._deferred_count = 0
        self.active_origins: dict[str, tuple[Origin, int]] = {}

    def plan_batches(self, load: float, now: float) -> list[tuple[Batch, float]]:
        """Batches in the disk queue's order, whose loads add up to about `load`."""
        while self._paused_origins and self._paused_origins[0][0] <= now + BATCH_SECONDS / 2:
            self._deferred_count -= 1
            self._release_origin(heappop(self._paused_origins)[2])
        sites: dict[str, _Site] = defaultdict(list)
        while load > 0 and self._deferred_count < MAX_DEFERRED_ORIGINS:
            if not (claimed := self._disk_queue.claim_next(1)):
                break
            origin, _ = self.active_origins[claimed[0][0].name] = claimed[0]
            breaker, pause = origin.breaker, origin.breaker.ready_at - now
            if breaker.state is State.HALF_OPEN and pause > 0:
                breaker.open(now)  # No worker knows whether the others have work meanwhile.
            if origin.site in self._busy_sites:
                self._deferred_count += 1
                self._busy_sites[origin.site].append(origin)
            elif BATCH_SECONDS / 2 < pause <= MAX_WAIT and breaker.state < State.HALF_OPEN:
                self._deferred_count += 1
                heappush(self._paused_origins, (breaker.ready_at, origin.name, origin))
            else:
                site = sites[origin.site]
                load += _estimate_load(site) if site else 0
                site += claimed
                load -= _estimate_load(site)
        self._busy_sites |= {site: [] for site in sites}
        return self._pack_batches(list(sites.values()), now)

    def complete_batch(self, batch: Batch) -> None:
        self._disk_queue.add(batch.requests)
        self._limits.update(batch.limits)
        for origin in batch.origins:
            deferred = self._busy_sites.pop(origin.site, [])
            self._deferred_count -= len(deferred)
            for each in origin, *deferred:
                self._release_origin(each)

    def _pack_batches(self, sites: list[_Site], now: float) -> list[tuple[Batch, float]]:
        batches: list[tuple[Batch, float]] = []
        batch, load, was_failing = Batch(), 0.0, False
        max_count = max(32, MAX_OUTSTANDING_REQUESTS // (len(self.active_origins) + 1))
        # A batch lasts as long as its slowest request, so failing sites share batches.
        for site in sorted(sites, key=_is_failing):
            is_full = load >= self._batch_load or len(batch.requests) >= MAX_BATCH_REQUESTS
            if batch.origins and (is_full or _is_failing(site) != was_failing):
                batches.append((batch, load))
                batch, load = Batch(), 0.0
            load, was_failing = load + _estimate_load(site), _is_failing(site)
            for origin, _ in site:
                is_degraded = origin.breaker.state is State.DEGRADED
                pop = self._disk_queue.pop_sample if is_degraded else self._disk_queue.pop_requests
                batch.origins.append(origin)
                batch.requests += pop(origin.name, _get_quota(origin, now, max_count))
                keys = origin.host, origin.site_key
                batch.limits |= {key: self._limits[key] for key in keys if key in self._limits}
        return [*batches, (batch, load)] if batch.origins else batches

    def _release_origin(self, origin: Origin) -> None:
        del self.active_origins[origin.name]
        self._disk_queue.release(origin)


def _is_failing(site: _Site) -> bool:
    return any(origin.breaker.state is not State.CLOSED for origin, _ in site)


def _estimate_load(site: _Site) -> float:
    load = 0.0
    for origin, request_count in site:
        latency = origin.latency or _DEFAULT_LATENCY
        load += max(0.1, min(request_count, latency / origin.estimate_seconds_per_url(latency)))
    return min(load, site[0][0].per_site)


def _get_quota(origin: Origin, now: float, max_count: int) -> int:
    """Somewhat more requests than the origin can serve in BATCH_SECONDS."""
    if origin.breaker.get_refusal(now) or origin.breaker.ready_at - now > MAX_WAIT:
        return MAX_BATCH_REQUESTS  # They fail without being sent.
    expected_count = BATCH_SECONDS / origin.estimate_seconds_per_url(_DEFAULT_LATENCY)
    return min(MAX_BATCH_REQUESTS // 4, max_count, 1 + int(1.5 * expected_count))
