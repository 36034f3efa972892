"""Helpers for asyncio."""

import asyncio
import mmap
import os
import socket
import sys
import threading
from collections.abc import AsyncIterator, Callable, Coroutine, Iterable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from queue import Empty, SimpleQueue
from typing import Any

lazy import uvloop

from crawler.core.errors import OUT_OF_MEMORY, CrawlerError

MIN_FREE_ADDRESS_SPACE = 128 * 2**20  # A thread's stack and malloc arena, and room to exit.
_IDLE_SECONDS = 1.0
_Inbox = SimpleQueue[Callable[[], None]]
_idle_threads: list[_Inbox] = []
if sys.platform != "win32":
    os.register_at_fork(after_in_child=_idle_threads.clear)


async def run_in_daemon_thread[T](call: Callable[[], T]) -> T:
    """Like asyncio.to_thread, for calls that can block for long and cannot be interrupted.

    Each has a daemon thread to itself, so it neither starves the writer's threads nor delays an
    exit. Threads are reused, since starting one blocks the event loop until it runs.
    """
    result: Future[T] = Future()

    def run() -> None:
        if result.set_running_or_notify_cancel():
            try:
                result.set_result(call())
            except BaseException as error:
                result.set_exception(error)

    try:
        inbox = _idle_threads.pop()
    except IndexError:
        inbox = _Inbox()
        with _guard_thread_start():
            threading.Thread(target=_run_calls, args=(inbox,), daemon=True).start()
    inbox.put(run)
    return await asyncio.wrap_future(result)


@contextmanager
def _guard_thread_start() -> Iterator[None]:
    """Checks first, since Thread.start() never returns if the new thread runs out of memory."""
    try:
        if sys.platform != "win32":
            mmap.mmap(-1, MIN_FREE_ADDRESS_SPACE, mmap.MAP_PRIVATE, prot=0).close()
        yield
    except (OSError, RuntimeError) as error:
        raise CrawlerError(OUT_OF_MEMORY) from error


def _run_calls(inbox: _Inbox) -> None:
    while True:
        try:
            inbox.get(timeout=_IDLE_SECONDS)()
            _idle_threads.append(inbox)
        except Empty:
            with suppress(ValueError):  # It has just been taken, so a call is on its way.
                _idle_threads.remove(inbox)
                return


async def run_until_first_completes(*coroutines: Coroutine[Any, Any, object]) -> None:
    """Cancels the rest. The first exception is raised by itself, not in an ExceptionGroup."""
    group = asyncio.TaskGroup()
    try:
        async with group:
            for coroutine in coroutines:
                group.create_task(coroutine).add_done_callback(lambda _: group.cancel())
    except ExceptionGroup as errors:
        error = errors.exceptions[0]
    else:
        return
    raise error


async def iterate_async[T](items: Iterable[T]) -> AsyncIterator[T]:
    for item in items:
        yield item


def run_event_loop[T](main: Coroutine[Any, Any, T]) -> T:
    factory: Callable[[], asyncio.AbstractEventLoop] | None
    try:
        factory = uvloop.new_event_loop
    except ImportError:  # It has no wheels for Windows.
        factory = None
    with asyncio.Runner(loop_factory=factory) as runner:
        try:
            runner.run(_start_libuv_threads())
        except BaseException:
            main.close()
            raise
        return runner.run(main)


async def _start_libuv_threads() -> None:
    """libuv would start them at the first connection, and abort the process if it could not."""
    with _guard_thread_start():
        await asyncio.get_running_loop().getaddrinfo("127.0.0.1", 0, flags=socket.AI_NUMERICHOST)
