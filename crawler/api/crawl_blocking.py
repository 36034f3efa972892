"""`crawl_sync()`: `crawl()` for code that has no event loop, or must not block the one it has.

The loop runs in a thread of its own, so requests do not time out while the caller is busy. The
caller's URLs are still taken in the caller's thread, which a database cursor may require.
"""

import asyncio
import os
import sys
import threading
from collections.abc import AsyncGenerator, AsyncIterator, Generator, Iterable
from concurrent.futures import Future
from contextlib import aclosing
from itertools import islice
from queue import SimpleQueue
from typing import Any

from crawler.api.crawl_async import BATCH_SIZE, UrlInput, check_is_collection, crawl
from crawler.core.record import Record
from crawler.core.tasks import run_until_first_completes

# To the caller's thread: a record to yield, or None to request URLs; and the future to set.
type _Inbox = SimpleQueue[tuple[Record | None, Future[Any]]]


def crawl_sync(
    urls: Iterable[UrlInput], *, config: str | os.PathLike[str] | None = None, **options: object
) -> Generator[Record]:
    """Like `crawl()`, for a plain `for` loop."""
    check_is_collection(urls)
    inbox: _Inbox = SimpleQueue()

    async def request_urls() -> AsyncIterator[UrlInput]:
        while batch := await _call_consumer(inbox, None):
            for url in batch:
                yield url

    return _generate_records(urls, inbox, crawl(request_urls(), config=config, **options))


async def _call_consumer(inbox: _Inbox, record: Record | None) -> Any:
    result: Future[Any] = Future()
    inbox.put((record, result))
    return await asyncio.wrap_future(result)


def _generate_records(
    urls: Iterable[UrlInput], inbox: _Inbox, records: AsyncGenerator[Record]
) -> Generator[Record]:
    stop: Future[None] = Future()
    completion: Future[None] = Future()
    stop.set_running_or_notify_cancel()  # From now on, the loop cannot cancel it.

    async def forward_records() -> None:
        async with aclosing(records):
            async for record in records:
                await _call_consumer(inbox, record)

    async def wait_for_stop() -> None:
        await asyncio.wrap_future(stop)

    def run() -> None:
        try:
            completion.set_result(
                asyncio.run(run_until_first_completes(forward_records(), wait_for_stop()))
            )
        except BaseException as error:
            completion.set_exception(error)
        inbox.put((None, completion))

    url_iterator = iter(urls)
    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    try:
        for record, result in iter(inbox.get, (None, completion)):
            if result.set_running_or_notify_cancel():
                result.set_result(None if record else list(islice(url_iterator, BATCH_SIZE)))
            if record:
                yield record
        completion.result()
    finally:
        if not sys.is_finalizing():  # By then the thread is frozen.
            stop.set_result(None)
            thread.join()
