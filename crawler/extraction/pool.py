"""The pool of worker processes, and its queues. Bodies stay compressed until a worker has them.

Pages go in batches. Documents wait on disk and go one at a time to separate workers, so that a slow
or hostile document delays no page.
"""

import asyncio
import os
from functools import partial
from typing import Self

from crawler.core.messages import ExtractionRequest
from crawler.core.tasks import run_in_daemon_thread, run_until_first_completes
from crawler.extraction.process import WorkerProcess
from crawler.titles.result import ExtractionResult

BATCH_PAGES = 64
BATCH_BYTES = 2**20
MAX_DEFAULT_WORKERS = 6  # More than one event loop can keep busy.
MAX_DOCUMENT_WORKERS = 4
MAX_WAITING_DOCUMENTS = 128  # Each holds a file descriptor.

type _Queue = asyncio.Queue[tuple[ExtractionRequest, asyncio.Future[ExtractionResult]]]


class ExtractionPool:
    """Enter it, and keep `run()` going. Callers should stop fetching while `is_full`."""

    def __init__(self, size: int | None = None) -> None:
        size = size or min(os.process_cpu_count() or 1, MAX_DEFAULT_WORKERS)
        self.capacity = 2 * BATCH_PAGES * size  # The number of waiting pages that keeps it busy.
        self._max_bytes = 4 * BATCH_BYTES * size
        self._page_workers = [WorkerProcess() for _ in range(size)]
        self._document_workers = [WorkerProcess() for _ in range(min(size, MAX_DOCUMENT_WORKERS))]
        self._pages: _Queue = asyncio.Queue()
        self._documents: _Queue = asyncio.Queue()
        self._queued_bytes = 0
        self._has_backlog = asyncio.Event()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for worker in self._page_workers + self._document_workers:
            worker.close()

    @property
    def is_full(self) -> bool:
        return (
            self._pages.qsize() >= self.capacity
            or self._queued_bytes > self._max_bytes
            or self._documents.qsize() >= MAX_WAITING_DOCUMENTS
        )

    def expect_pages(self, page_count: int) -> None:
        """Starts the first worker, and the others too if `page_count` would be a backlog."""
        if self._has_backlog.is_set():
            return
        if page_count > BATCH_PAGES // 4 or self._queued_bytes > BATCH_BYTES:
            self._has_backlog.set()
        for worker in self._page_workers[: None if self._has_backlog.is_set() else 1]:
            worker.start()

    def extract(self, request: ExtractionRequest) -> asyncio.Future[ExtractionResult]:
        """Closes the response's file, if it has one."""
        result: asyncio.Future[ExtractionResult] = asyncio.get_running_loop().create_future()
        if file := request.response.file:
            result.add_done_callback(lambda _: file.close())
            self._documents.put_nowait((request, result))
        else:
            self._queued_bytes += len(request.response.body)
            self._pages.put_nowait((request, result))
            self.expect_pages(self._pages.qsize())
        return result

    async def run(self) -> None:
        await run_until_first_completes(
            *(self._feed_worker(each, self._pages, BATCH_PAGES) for each in self._page_workers),
            *(self._feed_worker(each, self._documents, 1) for each in self._document_workers),
        )

    async def _feed_worker(self, worker: WorkerProcess, queue: _Queue, batch_size: int) -> None:
        if worker in self._page_workers[1:]:  # A short or slow run never starts a second process.
            await self._has_backlog.wait()
        while True:
            batch = [await queue.get()]
            size = len(batch[0][0].response.body)
            while queue.qsize() and len(batch) < batch_size and size < BATCH_BYTES:
                batch.append(queue.get_nowait())
                size += len(batch[-1][0].response.body)
            self._queued_bytes -= size
            results = await run_in_daemon_thread(
                partial(worker.extract, [request for request, _ in batch])
            )
            for (_, future), result in zip(batch, results, strict=True):
                if not future.cancelled():
                    future.set_result(result)
