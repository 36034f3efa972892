"""The worker's side: one local engine per run, which all of that run's batches share.

The engine has its own thread, so --concurrency holds for the whole worker, and connections and
extraction processes outlast a batch.
"""

import asyncio
import logging
import threading
import time
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import ExitStack, suppress
from logging.handlers import QueueHandler
from queue import SimpleQueue
from typing import cast

import msgspec
lazy from distributed import secede

from crawler.core.errors import CrawlerError
from crawler.core.record import Record
from crawler.core.tasks import run_event_loop, run_until_first_completes
from crawler.core.urls import get_origin
from crawler.core.version import __version__
from crawler.engine.cluster.batch import BATCH_SECONDS, Assignment, Batch
from crawler.engine.local_engine import LocalEngine, open_local_engine
from crawler.scheduler.circuit_breaker import CircuitBreaker
from crawler.scheduler.disk_queue import DiskQueue
from crawler.scheduler.frontier import Frontier
from crawler.scheduler.requests import CrawlRequest
from crawler.scheduler.slots import QueueReference
from crawler.titles.result import ExtractionResult

IDLE_TIMEOUT = 20.0  # For a client that was killed, and so cannot end its run.

_runs: dict[str, _WorkerRun] = {}
_lock = threading.Lock()


def run_batch(version: str, assignment: Assignment) -> bytes:
    """The Dask task."""
    if version != __version__:
        raise CrawlerError(f"a worker has title-crawler {__version__}; install {version} there")
    secede()  # type: ignore[no-untyped-call]  # It only waits, so its thread may run another task.
    with _lock:
        run = _runs.get(assignment.run_id) or _WorkerRun(assignment)
        _runs[assignment.run_id], run.used_at = run, time.monotonic()
    engine, loop = run.started.result()
    result = asyncio.run_coroutine_threadsafe(_crawl_batch(engine, assignment.batch), loop)
    wait([result, run.ended], return_when=FIRST_COMPLETED)
    return result.result() if result.done() and not result.cancelled() else run.ended.result()


def end_run(run_id: str) -> None:
    with _lock:
        _runs.pop(run_id, None)


def poll_run(run_id: str) -> tuple[list[logging.LogRecord], dict[str, str]]:
    """The new log records, and the engine's `unfinished_attempts`."""
    if not (run := _runs.get(run_id)) or not run.started.done():
        return [], {}
    log_records = [run.log_records.get() for _ in range(run.log_records.qsize())]
    return log_records, run.started.result()[0].unfinished_attempts.copy()


class _OpenBatch:
    def __init__(self, batch: Batch) -> None:
        self.origin_names = {origin.name for origin in batch.origins}
        self.result = Batch()
        self.pending_count = len(batch.requests)
        self.has_expired = False
        self.done = asyncio.Event()


class _BatchFrontier(Frontier):
    """Returns a request to the client when its batch expires, or when it leaves the batch."""

    def __init__(self, disk_queue: DiskQueue, concurrency: int) -> None:
        super().__init__(disk_queue, concurrency)
        self.batches: dict[str, _OpenBatch] = {}  # By request id.

    def requeue(
        self, request: CrawlRequest, not_before: float = 0.0, goes_last: bool = False
    ) -> None:
        batch = self.batches[request.id]
        if not_before or (get_origin(request.url) in batch.origin_names and not batch.has_expired):
            super().requeue(request, not_before, goes_last)
        else:
            request.has_started = True
            self.complete_request(request).requests.append(request)

    def complete_request(self, request: CrawlRequest) -> Batch:
        batch = self.batches.pop(request.id)
        batch.pending_count -= 1
        if not batch.pending_count:
            batch.done.set()
        return batch.result


class _WorkerRun:
    def __init__(self, assignment: Assignment) -> None:
        self._assignment, self.used_at = assignment, time.monotonic()
        self.log_records: SimpleQueue[logging.LogRecord] = SimpleQueue()
        self.started: Future[tuple[LocalEngine, asyncio.AbstractEventLoop]] = Future()
        self.ended: Future[bytes] = Future()
        threading.Thread(target=self._run_thread, daemon=True).start()

    def _run_thread(self) -> None:
        logger = logging.getLogger("crawler")
        logger.setLevel(self._assignment.log_level)
        logger.addHandler(handler := QueueHandler(self.log_records))
        try:
            run_event_loop(self._serve())
            self.ended.set_result(b"")  # The client no longer listens.
        except Exception as error:
            end_run(self._assignment.run_id)
            self.ended.set_exception(error)
            if not self.started.done():
                self.started.set_exception(error)
        finally:
            logger.removeHandler(handler)

    async def _serve(self) -> None:
        async def deliver(
            request: CrawlRequest, record: Record, result: ExtractionResult | None
        ) -> None:
            frontier.complete_request(request).records.append((request, record, result))

        options, rules = self._assignment.options, self._assignment.rules
        async with open_local_engine(options, rules, frontier_type=_BatchFrontier) as engine:
            frontier = cast(_BatchFrontier, engine.frontier)
            self.started.set_result((engine, asyncio.get_running_loop()))
            await run_until_first_completes(engine.run(deliver), self._wait_until_ended(frontier))

    async def _wait_until_ended(self, frontier: _BatchFrontier) -> None:
        while _runs.get(self._assignment.run_id) is self:
            await asyncio.sleep(0.2)
            with _lock:
                if frontier.batches:
                    self.used_at = time.monotonic()
                elif time.monotonic() - self.used_at > IDLE_TIMEOUT:
                    _runs.pop(self._assignment.run_id, None)


async def _crawl_batch(engine: LocalEngine, encoded: bytes) -> bytes:
    frontier = cast(_BatchFrontier, engine.frontier)
    batch = msgspec.json.decode(encoded, type=Batch)
    opened = _OpenBatch(batch)
    frontier.batches.update((request.id, opened) for request in batch.requests)
    with ExitStack() as stack:
        queues = [frontier.get_queue(origin.name, origin.host) for origin in batch.origins]
        for queue, origin in zip(queues, batch.origins, strict=True):
            queue.origin = origin
            stack.enter_context(QueueReference(frontier, queue))
        limits = {limit.key: limit for queue in queues for limit in (queue.host, queue.site)}
        for key, state in batch.limits.items():
            limits[key].breaker, limits[key].rate_limiter, limits[key].last_throttled_origin = state
        engine.add(batch.requests)
        with suppress(TimeoutError):
            await asyncio.wait_for(opened.done.wait(), BATCH_SECONDS)
        opened.has_expired = True
        for queue in queues:
            for request in frontier.withdraw_requests(queue):
                frontier.complete_request(request).requests.append(request)
        await opened.done.wait()
    for request in opened.result.requests:
        if request.redirects:  # Another worker may complete it.
            engine.unfinished_attempts.pop(request.id, None)
    opened.result.origins = [queue.origin for queue in queues]
    opened.result.limits = {
        key: (limit.breaker, limit.rate_limiter, limit.last_throttled_origin)
        for key, limit in limits.items()
        if limit.last_throttled_origin or limit.breaker != CircuitBreaker()
    }
    return msgspec.json.encode(opened.result)
