"""A progress bar on a terminal, and otherwise an occasional log line."""

import asyncio
import logging
import threading
import time
from collections.abc import Callable

lazy from tqdm import tqdm

from crawler.cli import logs
from crawler.core.formatting import format_duration
from crawler.storage.statistics import RunStatistics

_BAR_INTERVAL = 0.1
_FIRST_LINE_DELAY = 10.0
_LINE_INTERVAL = 60.0

logger = logging.getLogger(__name__)


async def show_progress(statistics: RunStatistics, get_total: Callable[[], int | None]) -> None:
    """Runs until cancelled."""
    show = _show_bar if logs.can_show_progress_bar() else _log_progress
    await show(statistics, get_total)


async def _show_bar(statistics: RunStatistics, get_total: Callable[[], int | None]) -> None:
    tqdm.set_lock(threading.RLock())  # Only one process draws, so no semaphore is needed.
    with tqdm(
        initial=statistics.record_count, unit=" pages", leave=False, dynamic_ncols=True
    ) as bar:
        logs.handler.has_progress_bar = True
        try:
            while True:
                total = get_total()
                bar.total = total and max(total, statistics.record_count)
                bar.update(statistics.record_count - bar.n)
                bar.set_postfix_str(f"{statistics.failure_count:,} failed")
                await asyncio.sleep(_BAR_INTERVAL)
        finally:
            logs.handler.has_progress_bar = False


async def _log_progress(statistics: RunStatistics, get_total: Callable[[], int | None]) -> None:
    started_at, initial_count = time.monotonic(), statistics.record_count
    await asyncio.sleep(_FIRST_LINE_DELAY)
    while True:
        count, total = statistics.record_count, get_total()
        rate = (count - initial_count) / (time.monotonic() - started_at)
        done = f"{count:,}/{total:,}" if total else f"{count:,}"
        line = f"{done} done, {statistics.failure_count:,} failed"
        rest = f", about {format_duration((total - count) / rate)} left" if total and rate else ""
        logger.info("%s, %s a second%s", line, f"{rate:,.0f}", rest)
        await asyncio.sleep(_LINE_INTERVAL)
