"""Which request starts next.

An origin's queue is in one state at a time: ready, sleeping until a time, blocked by its host's or
its site's limit, or idle. It is checked only when it reaches the top of the ready heap, so nothing
scans all origins, and a request that waits occupies no worker.
"""

from collections import OrderedDict, deque
from collections.abc import Callable, Sequence
from functools import partial
from heapq import heappop, heappush
from itertools import count

from crawler.core.addresses import get_registered_domain
from crawler.core.urls import get_origin
from crawler.scheduler.circuit_breaker import State
from crawler.scheduler.disk_queue import DiskQueue
from crawler.scheduler.origin import Origin
from crawler.scheduler.queues import HeapEntry, OriginQueue, Priority, SharedLimit
from crawler.scheduler.requests import AuxiliaryRequest, CrawlRequest

MAX_QUEUES = 10_000
MAX_LOADED_REQUESTS = 20_000  # In all queues together, approximately.
MAX_IDLE_LIMITS = 4096
LOAD_SIZE = 32  # Requests or origins read from the disk queue at once.
MIN_HALF_OPEN_URLS = 10  # A half-open origin with fewer is not waited for.

_AUXILIARY, _STARTED, _NEW, _EXTRA_CONNECTION = range(4)  # Priority tiers.


class Frontier:
    def __init__(self, disk_queue: DiskQueue, concurrency: int) -> None:
        self.concurrency, self.connection_count = concurrency, 0
        self.on_change: Callable[[], None] = lambda: None  # A request may have become ready.
        self._disk_queue = disk_queue
        self._queues: dict[str, OriginQueue] = {}
        self._limits: dict[str, SharedLimit] = {}
        self._idle_limits: OrderedDict[str, SharedLimit] = OrderedDict()
        self._ready: list[HeapEntry] = []
        self._timers: list[tuple[float, int, Callable[[], None]]] = []
        self._half_open: set[OriginQueue] = set()
        self._serials = count()
        self._waiting_count = 0  # Crawl requests in memory and on disk.
        self._delayed_count = 0  # Crawl requests that wait for their retry time.
        self._next_stored: Priority | None = None  # Of the best origin in the disk queue.
        self._has_disk_queue_changed = False
        self._now = 0.0

    @property
    def next_wakeup_time(self) -> float | None:
        return self._timers[0][0] if self._timers else None

    def get_active_origins(self) -> list[tuple[Origin, int]]:
        return [(queue.origin, queue.waiting_count) for queue in self._queues.values()]

    def is_delayed(self, name: str, now: float) -> bool:
        """Whether an auxiliary request to that origin waits for a request interval or a pause."""
        if not ((queue := self._queues.get(name)) and queue.auxiliary_requests):
            return False
        return any(each.breaker.ready_at > now for each in (queue.origin, queue.host, queue.site))

    def add(self, requests: Sequence[CrawlRequest]) -> None:
        self._waiting_count += len(requests)
        self._has_disk_queue_changed = True
        for name, added_count in self._disk_queue.add(requests).items():
            if queue := self._queues.get(name):
                queue.stored_count += added_count
                queue.peak_size = max(queue.peak_size, queue.waiting_count)
                self._schedule(queue)
        self.on_change()

    def add_auxiliary(self, request: AuxiliaryRequest) -> None:
        queue = self.get_queue(get_origin(request.url), request.host)
        # One that does not need robots.txt may be the hop that the others wait for.
        index = len(queue.auxiliary_requests) if request.obeys_robots else 0
        queue.auxiliary_requests.insert(index, request)
        self.update(queue)

    def requeue(
        self, request: CrawlRequest, not_before: float = 0.0, goes_last: bool = False
    ) -> None:
        """Queue a request's next hop or retry, by default ahead of its origin's other requests."""
        request.has_started = True
        if not_before:
            self._delayed_count += 1
            self._call_at(not_before, partial(self._end_delay, request))
            return
        name = get_origin(request.url)
        queue = self._queues.get(name)
        if not queue and len(self._queues) < MAX_QUEUES:
            has_capacity = self._disk_queue.can_claim(get_registered_domain(request.host))
            queue = self.get_queue(name, request.host) if has_capacity else None
        if queue and goes_last:  # Otherwise an origin's last URL would still precede its siblings.
            queue.serial, queue.peak_size, queue.heap_entry = next(self._serials), 0, None
        if queue and not goes_last and len(queue.requests) < 2 * self._get_load_size():
            self._waiting_count += 1
            follows_sample = request.retry_count and queue.origin.breaker.state is State.DEGRADED
            queue.requests.insert(queue.sample_count if follows_sample else 0, request)
            self.update(queue)
        else:
            self.add([request])

    def pop_request(
        self, now: float, *, is_paused: bool
    ) -> tuple[OriginQueue, CrawlRequest | AuxiliaryRequest] | None:
        """A request that may start now; only an auxiliary one if `is_paused`. Give it a slot."""
        self._now = now
        while self._timers and self._timers[0][0] <= now:
            heappop(self._timers)[2]()
        while (queue := self._find_ready_queue(may_load=not is_paused)) is None:
            if is_paused or not self._open_last_breakers():
                return None
        if queue.has_auxiliary_request:
            return queue, queue.auxiliary_requests.pop(0)
        if is_paused:
            return None
        self._waiting_count -= 1
        return queue, self._pop_crawl_request(queue)

    def update(self, queue: OriginQueue) -> None:
        """Call it after a change to the queue's counters or requests."""
        self._schedule(queue)
        self._unblock_limits(queue)
        if not (queue.slot_count or queue.waiting_count or queue.auxiliary_requests):
            self._close_queue(queue)
        self.on_change()

    def get_queue(self, name: str, host: str) -> OriginQueue:
        return self._queues.get(name) or self._open_queue(*self._disk_queue.claim(name, host))

    def withdraw_requests(self, queue: OriginQueue) -> list[CrawlRequest]:
        """Remove and return the queue's waiting crawl requests."""
        stored = self._disk_queue.pop_requests(queue.origin.name, queue.stored_count)
        requests = [*queue.requests, *stored]
        queue.requests.clear()
        queue.stored_count = queue.sample_count = 0
        self._waiting_count -= len(requests)
        return requests

    def _schedule(self, queue: OriginQueue) -> None:
        """Put the queue on the ready heap, at its current priority."""
        if queue.has_auxiliary_request:
            priority = "", _AUXILIARY, 0
        elif queue.has_crawl_request:
            is_by_age = self._disk_queue.is_ordered_by_age
            requests = self._load_requests(queue) if is_by_age else queue.requests
            tier = _STARTED if requests and requests[0].has_started else _NEW
            # A further connection is opened last, unless this origin determines the run's length.
            fair_size = max(LOAD_SIZE, 0.8 * self._waiting_count / self.concurrency)
            if queue.waiting_count < queue.connection_count * fair_size:
                tier = _EXTRA_CONNECTION
            priority = requests[0].last_attempt_at if is_by_age else "", tier, -queue.peak_size
        else:
            return
        if queue.heap_entry is None or queue.heap_entry[0] != priority:
            queue.heap_entry = priority, queue.serial, queue
            _push_entry(self._ready, queue.heap_entry, len(self._queues))

    def _find_ready_queue(self, *, may_load: bool) -> OriginQueue | None:
        ready = self._ready
        while True:
            if may_load and self._load_origins():
                continue
            if not ready:
                return None
            entry = heappop(ready)
            queue = entry[2]
            if queue.heap_entry is entry and self._can_start(queue, entry):
                heappush(ready, entry)
                return queue
            self._unblock_limits(queue)  # It may have been woken for a connection that it skips.

    def _can_start(self, queue: OriginQueue, entry: HeapEntry) -> bool:
        """If not, the queue is registered with the timer or the limit that will wake it."""
        origin, breaker, now = queue.origin, queue.origin.breaker, self._now
        if not (queue.has_auxiliary_request or queue.has_crawl_request):
            queue.heap_entry = None
            return False
        if breaker.ready_at > now or queue.site.breaker.state is State.OPEN:
            is_half_open = breaker.state is State.HALF_OPEN and breaker.ready_at > now
            is_crowded = len(self._half_open) > MAX_QUEUES // 2
            if is_half_open and (queue.waiting_count < MIN_HALF_OPEN_URLS or is_crowded):
                breaker.open(now)
            if queue.get_refusal(now):
                return True  # The request fails, which needs no connection.
            if is_half_open:
                self._half_open.add(queue)
            if breaker.ready_at > now:
                queue.heap_entry = None
                if queue.wakeup_time != breaker.ready_at:
                    queue.wakeup_time = breaker.ready_at
                    self._call_at(breaker.ready_at, partial(self._schedule, queue))
                return False
        self._half_open.discard(queue)
        for limit, maximum in (queue.host, origin.per_host), (queue.site, origin.per_site):
            if limit.connection_count >= maximum or limit.breaker.ready_at > now:
                if queue.connection_count >= maximum:  # Its own slots will schedule it again.
                    queue.heap_entry = None
                else:
                    _push_entry(limit.blocked, entry, limit.queue_count)
                return False
        return True

    def _unblock_limits(self, queue: OriginQueue) -> None:
        if queue.host.blocked:
            self._unblock(queue.host)
        if queue.site.blocked:
            self._unblock(queue.site)

    def _unblock(self, limit: SharedLimit) -> None:
        """Move the best queue that `limit` blocks to the ready heap, if the limit has capacity."""
        while limit.blocked:
            entry = limit.blocked[0]
            queue, breaker = entry[2], limit.breaker
            if queue.heap_entry is entry and not breaker.get_refusal(self._now):
                maximum = queue.origin.per_host if limit is queue.host else queue.origin.per_site
                if breaker.ready_at > max(self._now, limit.wakeup_time):
                    limit.wakeup_time = breaker.ready_at
                    self._call_at(limit.wakeup_time, partial(self._unblock, limit))
                if limit.connection_count >= maximum or breaker.ready_at > self._now:
                    return
            heappop(limit.blocked)
            if queue.heap_entry is entry:
                heappush(self._ready, entry)
                return

    def _open_last_breakers(self) -> bool:
        """Once only half-open origins remain, they are no longer waited for."""
        if not self._half_open or self._delayed_count or len(self._half_open) < len(self._queues):
            return False
        while self._half_open:
            queue = self._half_open.pop()
            if queue.origin.breaker.state is State.HALF_OPEN:
                queue.origin.breaker.open(self._now)
            self._schedule(queue)
        return True

    def _pop_crawl_request(self, queue: OriginQueue) -> CrawlRequest:
        if queue.origin.breaker.state is State.DEGRADED and not queue.sample_count:
            self._disk_queue.add(list(queue.requests))
            sample = self._disk_queue.pop_sample(queue.origin.name, LOAD_SIZE)
            queue.stored_count, queue.sample_count = queue.waiting_count - len(sample), len(sample)
            queue.requests = deque(sample)
        queue.sample_count = max(0, queue.sample_count - 1)
        return self._load_requests(queue).popleft()

    def _load_requests(self, queue: OriginQueue) -> deque[CrawlRequest]:
        if not queue.requests:
            queue.requests += self._disk_queue.pop_requests(
                queue.origin.name, self._get_load_size()
            )
            queue.stored_count -= len(queue.requests)
        return queue.requests

    def _load_origins(self) -> bool:
        """Open queues for stored origins, if the best of them precedes every ready queue."""
        if self._has_disk_queue_changed:
            self._has_disk_queue_changed = False
            first = self._disk_queue.peek_origin()
            self._next_stored = first and (first[0], _NEW, -first[1])
        if not self._next_stored or (self._ready and self._ready[0][0] <= self._next_stored):
            return False
        if (capacity := MAX_QUEUES - len(self._queues)) <= 0:
            return False
        self._has_disk_queue_changed = True
        for origin, stored_count in self._disk_queue.claim_next(min(LOAD_SIZE, capacity)):
            self._schedule(self._open_queue(origin, stored_count))
        return True

    def _open_queue(self, origin: Origin, stored_count: int) -> OriginQueue:
        host, site = self._join_limit(origin.host), self._join_limit(origin.site_key)
        queue = OriginQueue(origin, host, site, next(self._serials), stored_count, stored_count)
        self._queues[origin.name] = queue
        return queue

    def _close_queue(self, queue: OriginQueue) -> None:
        queue.heap_entry = None
        del self._queues[queue.origin.name]
        self._half_open.discard(queue)
        self._disk_queue.release(queue.origin)
        # A deferred origin of the same site may have become claimable.
        self._has_disk_queue_changed |= queue.site.queue_count > 1 or not self._next_stored
        self._leave_limit(queue.host)
        self._leave_limit(queue.site)

    def _join_limit(self, key: str) -> SharedLimit:
        limit = self._limits.get(key) or self._idle_limits.pop(key, None) or SharedLimit(key)
        self._limits[key] = limit
        limit.queue_count += 1
        return limit

    def _leave_limit(self, limit: SharedLimit) -> None:
        limit.queue_count -= 1
        if not limit.queue_count:  # Its intervals are cached, since a redirect may return to it.
            self._idle_limits[limit.key] = self._limits.pop(limit.key)
            limit.blocked.clear()
            if len(self._idle_limits) > MAX_IDLE_LIMITS:
                self._idle_limits.popitem(last=False)

    def _get_load_size(self) -> int:
        return max(1, min(LOAD_SIZE, MAX_LOADED_REQUESTS // len(self._queues)))

    def _end_delay(self, request: CrawlRequest) -> None:
        self._delayed_count -= 1
        self.requeue(request)

    def _call_at(self, time: float, callback: Callable[[], None]) -> None:
        heappush(self._timers, (time, next(self._serials), callback))


def _push_entry(heap: list[HeapEntry], entry: HeapEntry, queue_count: int) -> None:
    """Invalidated entries would keep closed queues in memory, so the heap is compacted."""
    heappush(heap, entry)
    if len(heap) > 4 * queue_count + 64:
        heap[:] = sorted(each for each in heap if each[2].heap_entry is each)
