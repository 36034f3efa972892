"""`crawl()`: the pipeline inside the caller's own event loop."""

import asyncio
import logging
import os
import time
from collections.abc import AsyncGenerator, AsyncIterable, AsyncIterator, Iterable, Mapping
from typing import Any

from msgspec.structs import replace

from crawler.core.errors import UsageError
from crawler.core.options import OPTION_FIELDS, Options, make_options
from crawler.core.record import InputRow, Record
from crawler.core.rules import Rules, load_rules
from crawler.core.tasks import iterate_async, run_until_first_completes
from crawler.engine.factory import open_engine
from crawler.engine.pipeline import Pipeline
from crawler.http.proxies import Proxies
from crawler.inputs.formats.url_text import find_urls

MAX_UNREAD_RECORDS = 64
MAX_LOOKAHEAD = 50_000  # URLs taken from the caller and not yet fetched.
BATCH_SIZE = 250

logger = logging.getLogger(__name__)

type UrlInput = str | Mapping[str, Any]  # A mapping's `url` is fetched; the rest becomes `meta`.
type Urls = Iterable[UrlInput] | AsyncIterable[UrlInput]


def crawl(
    urls: Urls, *, config: str | os.PathLike[str] | None = None, **options: object
) -> AsyncGenerator[Record]:
    """One record for each URL, in order of completion. Keywords are the command's options."""
    check_is_collection(urls)
    for name in options.keys() & OPTION_FIELDS.keys():
        if (group := OPTION_FIELDS[name].metadata["group"]) == "results":
            raise UsageError(f"{name} is about the results file, and crawl() writes none")
        if group == "logging":
            raise UsageError(f'{name} is for the command; configure logging.getLogger("crawler")')
    settings = make_options(options, os.fspath(config) if config else None)
    Proxies(settings.proxy)  # Validates it at the call, not at the first iteration.
    return _LibraryRun(settings, load_rules(settings.rules)).generate_records(urls)


def check_is_collection(urls: object) -> None:
    if isinstance(urls, str | bytes) or (isinstance(urls, Mapping) and "url" in urls):
        raise UsageError("crawl() takes many URLs; put a single one in a list")


class _LibraryRun:
    def __init__(self, options: Options, rules: Rules) -> None:
        self._options, self._rules = options, rules
        self._rows: asyncio.Queue[InputRow] = asyncio.Queue(BATCH_SIZE)
        self._records: asyncio.Queue[Record] = asyncio.Queue(MAX_UNREAD_RECORDS)
        self._has_consumed = asyncio.Event()
        # By line. These bypass the pipeline, so the caller's objects need not be serializable.
        self._metas: dict[int, dict[str, Any]] = {}

    async def generate_records(self, urls: Urls) -> AsyncGenerator[Record]:
        producer = asyncio.create_task(self._run_pipeline(urls))
        producer.add_done_callback(lambda _: self._records.shutdown())
        try:
            while True:
                record = await self._records.get()
                self._has_consumed.set()
                yield record
        except asyncio.QueueShutDown:
            pass
        finally:
            producer.cancel()
            await asyncio.gather(producer, return_exceptions=True)
        producer.result()

    async def _run_pipeline(self, urls: Urls) -> None:
        options, deadline = self._options, self._options.deadline
        async with open_engine(options, self._rules) as engine:
            stop_at = deadline and time.monotonic() + deadline
            pipeline = Pipeline(engine, options, self._rules, self._emit_record, stop_at=stop_at)
            await run_until_first_completes(
                pipeline.run(self._generate_batches(pipeline)),
                self._read_urls(urls),
                *([asyncio.sleep(deadline)] if deadline else []),
            )
        for cut in pipeline.cuts[:5]:
            message = "%s: the %s limit cut %d links, such as %s"
            logger.warning(message, cut.host, cut.limit, cut.links, cut.example)

    async def _read_urls(self, urls: Urls) -> None:
        line = 0
        async for value in urls if isinstance(urls, AsyncIterable) else iterate_async(urls):
            line += 1
            if isinstance(value, Mapping):
                self._metas[line] = dict(value)
                value = self._metas[line].pop("url", "")
            await self._rows.put(InputRow(_extract_url(value), None, line))
        self._rows.shutdown()
        await asyncio.Event().wait()  # The pipeline ends the run.

    async def _generate_batches(self, pipeline: Pipeline) -> AsyncIterator[list[InputRow]]:
        while True:
            await pipeline.wait_until_pending(MAX_LOOKAHEAD)
            # While the caller is behind, URLs are read only as fast as it consumes records.
            max_pending = pipeline.pending_count - BATCH_SIZE
            while self._records.full() and pipeline.pending_count > max_pending:
                self._has_consumed.clear()
                await self._has_consumed.wait()
            try:
                first = await self._rows.get()
            except asyncio.QueueShutDown:
                return
            yield [first, *(self._rows.get_nowait() for _ in range(self._rows.qsize()))]

    async def _emit_record(self, record: Record) -> None:
        meta = None if record.depth else self._metas.pop(record.line, None)
        await self._records.put(replace(record, meta=meta or None))


def _extract_url(value: object) -> str:
    data = value if isinstance(value, bytes) else str(value).encode(errors="replace")
    return find_urls("" if value is None else data.decode(errors="replace"))[0]
