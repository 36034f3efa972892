"""Hands out a slot for each request at the moment when it may start."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

from crawler.scheduler.frontier import Frontier
from crawler.scheduler.request_policy import RequestPolicy
from crawler.scheduler.requests import AuxiliaryRequest
from crawler.scheduler.slots import RequestSlot


class Dispatcher:
    """Keep `run()` going. No crawl request starts while `is_paused()` is true."""

    def __init__(
        self,
        frontier: Frontier,
        policy: RequestPolicy,
        clock: Callable[[], float],
        is_paused: Callable[[], bool],
    ) -> None:
        self._frontier, self._policy, self._clock = frontier, policy, clock
        self._is_paused = is_paused
        self._idle_workers: list[asyncio.Future[RequestSlot]] = []
        self._has_changed = asyncio.Event()
        frontier.on_change = self._has_changed.set

    async def acquire_slot(self, request: AuxiliaryRequest | None = None) -> RequestSlot:
        """A slot for `request`, or by default for the frontier's next crawl request."""
        waiter: asyncio.Future[RequestSlot] = asyncio.get_running_loop().create_future()
        if request:
            request.waiter = waiter
            self._frontier.add_auxiliary(request)
        else:
            self._idle_workers.append(waiter)
            self._has_changed.set()
        try:
            return await waiter
        except asyncio.CancelledError:
            if waiter.done() and not waiter.cancelled():
                waiter.result().release_slot()
            raise

    async def run(self) -> None:
        """Dispatches once per iteration of the event loop, which costs less than per response."""
        while True:
            self._dispatch(now := self._clock())
            self._has_changed.clear()
            wakeup_time = self._frontier.next_wakeup_time
            # One in the past means that no connection is free. Releasing one sets the event.
            delay = wakeup_time - now + 0.001 if wakeup_time and wakeup_time > now else None
            with suppress(TimeoutError):
                async with asyncio.timeout(delay):
                    await self._has_changed.wait()

    def _dispatch(self, now: float) -> None:
        frontier, workers, is_paused = self._frontier, self._idle_workers, self._is_paused()
        while frontier.connection_count < frontier.concurrency:
            if not (popped := frontier.pop_request(now, is_paused=is_paused or not workers)):
                return
            queue, request = popped
            slot = RequestSlot(frontier, queue, request, now)
            waiter = request.waiter if isinstance(request, AuxiliaryRequest) else workers.pop()
            if waiter.cancelled():
                slot.release_slot()
                continue
            slot.refusal = self._policy.check_request(request, queue, now)
            if not slot.refusal:
                slot.needs_robots = self._policy.needs_robots(request, queue.origin, now)
                if slot.needs_robots:
                    slot.pause_origin()
                slot.acquire_connection()
            waiter.set_result(slot)
