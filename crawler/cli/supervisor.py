"""Runs a long command: its event loop, its signals and its deadline."""

import asyncio
import logging
import multiprocessing
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Coroutine
from typing import Any, NoReturn

from crawler.core.tasks import run_event_loop, run_until_first_completes
from crawler.storage.writer import Writer

EXIT_TOO_MANY_FAILED = 3
EXIT_DEADLINE = 4
_SIGNALS = (signal.SIGINT, signal.SIGTERM)
_GRACE_SECONDS = 5.0  # How long a stopped run waits for a stalled consumer.

logger = logging.getLogger(__name__)
exit_hooks: list[Callable[[int], None]] = []  # Get the exit code when the stack is not unwound.


def run_command[T](main: Coroutine[Any, Any, T]) -> T:
    for number in _SIGNALS:
        signal.signal(number, _exit_on_signal)
    return run_event_loop(main)


def start_watchdog(stop_at: float | None) -> threading.Timer:
    """Ends the process if a stalled input or output pipe blocks it past the deadline."""

    def exit_at_deadline() -> None:
        logger.info("Stopped at the deadline, while waiting for the lists or the output.")
        _exit_immediately(EXIT_DEADLINE)

    timer = threading.Timer((stop_at or 0) - time.monotonic() + _GRACE_SECONDS, exit_at_deadline)
    timer.daemon = True
    if stop_at:
        timer.start()
    return timer


async def supervise_run(
    main: Coroutine[Any, Any, None],
    *background: Coroutine[Any, Any, None],
    writer: Writer,
    stop_at: float | None = None,
) -> int | None:
    """Runs `main` and writes all its records. Returns the exit code if it was stopped early."""
    loop = asyncio.get_running_loop()
    stop: asyncio.Future[int] = loop.create_future()
    has_finished = False

    def request_stop(exit_code: int) -> None:
        if not stop.done():
            stop.set_result(exit_code)

    def handle_signal(number: int, _: object) -> None:
        signal.signal(number, _exit_on_signal)
        loop.call_soon_threadsafe(request_stop, 128 + number)
        loop.call_soon_threadsafe(loop.call_later, _GRACE_SECONDS, exit_if_stalled, number)

    def exit_if_stalled(number: int) -> None:
        if not writing.done():
            _exit_on_signal(number)

    async def run_main() -> None:
        nonlocal has_finished
        await main
        has_finished = True

    for number in _SIGNALS:
        signal.signal(number, handle_signal)
    if stop_at is not None:
        loop.call_later(max(0.0, stop_at - time.monotonic()), request_stop, EXIT_DEADLINE)
    writing = asyncio.create_task(writer.run())
    try:
        futures: list[asyncio.Future[Any]] = [stop, writing]
        stopping = asyncio.wait(futures, return_when=asyncio.FIRST_COMPLETED)
        await run_until_first_completes(run_main(), stopping, *background)
    finally:
        writer.close()
        await writing
        for number in _SIGNALS:
            signal.signal(number, _exit_on_signal)
    return None if has_finished else stop.result()


def _exit_on_signal(number: int, _: object = None) -> NoReturn:
    _exit_immediately(128 + number)


def _exit_immediately(exit_code: int) -> NoReturn:
    """The files on disk can be resumed from at any moment."""
    for child in multiprocessing.active_children():
        child.kill()
    for hook in exit_hooks:
        hook(exit_code)
    sys.stderr.flush()
    os._exit(exit_code)
