"""Records for pages that are already on disk: the same extraction, with nothing to fetch."""

import asyncio
import math
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress

from crawler.core.options import Options
from crawler.core.record import Record
from crawler.core.rules import Rules
from crawler.core.tasks import run_until_first_completes
from crawler.core.urls import InvalidUrl, compute_digest, get_host, parse_input_url, redact_password
from crawler.engine.change_detector import set_change
from crawler.engine.duplicate_filter import copy_for_row
from crawler.engine.records import has_content, make_extraction_request, make_record
from crawler.engine.site_reranker import SiteReranker
from crawler.extraction.pool import ExtractionPool
from crawler.inputs.saved import SavedPage
from crawler.titles.profile_cache import ProfileStore
from crawler.titles.result import ExtractionResult


async def purify_saved_pages(
    pages: Iterable[SavedPage],
    options: Options,
    rules: Rules,
    emit: Callable[[Record], Awaitable[None]],
    archive: ProfileStore | None = None,
) -> None:
    reranker: SiteReranker[None] = SiteReranker(archive)
    in_progress: asyncio.Queue[tuple[SavedPage, asyncio.Future[ExtractionResult] | None]]

    async def emit_all(reranked: Iterable[tuple[None, Record, object]]) -> None:
        for _, record, _ in list(reranked):
            await emit(set_change(record, None))

    async def submit_pages() -> None:
        for page in pages:
            future = None
            if has_content(page) and not page.problem:
                request = make_extraction_request(page, page.entry.url, options, rules)
                future = pool.extract(request)
            elif page.file:
                page.file.close()
            await in_progress.put((page, future))
            await asyncio.sleep(0)
            if future and pool.is_full:
                await future
        await in_progress.join()

    async def collect_results() -> None:
        """In input order, so that the number of workers does not affect the output."""
        while True:
            page, future = await in_progress.get()
            result = await future if future else None
            record = _make_saved_record(page, result)
            if result and result.features and not record.error:
                host = get_host(record.final_url or record.canonical or "")
                await emit_all(reranker.add(host, None, record, result.features, 0.0))
            else:
                await emit(set_change(record, None))
            in_progress.task_done()

    with ExtractionPool(options.workers) as pool:
        in_progress = asyncio.Queue(2 * pool.capacity)
        pool.expect_pages(1)
        await run_until_first_completes(submit_pages(), collect_results(), pool.run())
    await emit_all(reranker.release_overdue(math.inf))
    reranker.save()


def _make_saved_record(page: SavedPage, result: ExtractionResult | None) -> Record:
    if page.problem:
        record = Record(error="protocol", detail=page.problem)
    else:
        record = make_record(page, result)
    page.entry.url = redact_password(page.entry.url)
    record.id, record.fetched_at = compute_digest(page.entry.url), page.fetched_at
    with suppress(InvalidUrl):
        url = parse_input_url(page.entry.url)
        record.id, record.final_url = url.id, url.href
    return copy_for_row(page.entry, record)
