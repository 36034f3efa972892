"""Limits the number of pages in the browser, in total and per origin."""

import asyncio
from collections import Counter, deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager


class TabSlots:
    """A free slot goes to the origin with the fewest slots.

    That is usually the origin that released it, so its tab is reused. In FIFO order, most pages
    would replace another origin's tab, which doubles the browser's CPU time.
    """

    def __init__(self, max_slots: int, max_slots_per_origin: int) -> None:
        self._max_slots, self._max_slots_per_origin = max_slots, max_slots_per_origin
        self._waiters: dict[str, deque[asyncio.Future[None]]] = {}  # By origin.
        self._slot_counts: Counter[str] = Counter()

    @asynccontextmanager
    async def acquire_slot(self, origin: str) -> AsyncIterator[None]:
        waiter: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._waiters.setdefault(origin, deque()).append(waiter)
        self._grant_slots()
        try:
            await waiter
            yield
        finally:
            if not waiter.cancelled():
                self._slot_counts -= Counter([origin])
                self._grant_slots()

    def _grant_slots(self) -> None:
        while self._waiters and self._slot_counts.total() < self._max_slots:
            origin = min(self._waiters, key=self._slot_counts.__getitem__)
            if self._slot_counts[origin] >= self._max_slots_per_origin:
                return
            waiter = self._waiters[origin].popleft()
            if not self._waiters[origin]:
                del self._waiters[origin]
            if not waiter.cancelled():
                self._slot_counts[origin] += 1
                waiter.set_result(None)
