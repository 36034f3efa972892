"""The one writer. It batches, since each aiofiles call is a round trip to a thread."""

import asyncio
import time
from contextlib import suppress

import aiofiles

from crawler.core.record import Record
from crawler.storage.output import Output
from crawler.storage.results import encode_record
from crawler.storage.statistics import RunStatistics

MAX_PENDING_BYTES = 2**18
FLUSH_INTERVAL = 0.1
SUMMARY_INTERVAL = 2.0


class Writer:
    def __init__(
        self, target: str, statistics: RunStatistics, output: Output | None = None
    ) -> None:
        """The counts in the summary of `output` are kept up to date."""
        self._target, self._statistics, self._output = target, statistics, output
        self._pending = bytearray()
        self._is_closing = False
        self._needs_flush = asyncio.Event()
        self._has_room = asyncio.Event()

    async def write_record(self, record: Record) -> None:
        """Waits while the disk or the consumer is behind, which in turn slows the crawl."""
        while len(self._pending) > MAX_PENDING_BYTES:
            self._needs_flush.set()
            self._has_room.clear()
            await self._has_room.wait()
        self._pending += encode_record(record)
        self._statistics.add_record(record)

    def close(self) -> None:
        """`run` returns once every record is written."""
        self._is_closing = True
        self._needs_flush.set()

    async def run(self) -> None:
        is_stdout, summary_due_at = self._target == "-", time.monotonic() + SUMMARY_INTERVAL
        target = 1 if is_stdout else self._target
        async with aiofiles.open(target, "ab", closefd=not is_stdout) as file:
            while self._pending or not self._is_closing:
                if not self._is_closing:
                    with suppress(TimeoutError):
                        async with asyncio.timeout(FLUSH_INTERVAL):
                            await self._needs_flush.wait()
                batch, self._pending = self._pending, bytearray()
                self._needs_flush.clear()
                self._has_room.set()
                if batch:
                    await file.write(batch)
                    await file.flush()
                if self._output and time.monotonic() > summary_due_at:
                    await self._update_summary(self._output)
                    summary_due_at = time.monotonic() + SUMMARY_INTERVAL

    async def _update_summary(self, output: Output) -> None:
        if output.summary.records != self._statistics.record_count:
            self._statistics.copy_totals(output.summary)
            await asyncio.to_thread(output.save_summary)  # It waits for fsync.
