"""rows -> duplicate filter -> engine -> site reranker -> change detector -> prober -> records"""

import asyncio
import itertools
import math
import time
from collections import Counter
from collections.abc import AsyncIterable, Awaitable, Callable, Iterable
from contextlib import AbstractContextManager, closing, nullcontext, suppress

from crawler.core.addresses import may_reach
from crawler.core.options import Options
from crawler.core.record import InputRow, Record
from crawler.core.rules import Rules
from crawler.core.tasks import run_until_first_completes
from crawler.core.temporary_database import open_temporary_database
from crawler.core.urls import InvalidUrl, compute_digest, get_host, parse_input_url, redact_password
from crawler.engine.change_detector import ChangeDetector, set_change
from crawler.engine.duplicate_filter import DuplicateFilter, copy_for_row
from crawler.engine.engine import Engine
from crawler.engine.prober import Prober
from crawler.engine.site_reranker import SiteReranker
from crawler.scheduler.requests import CrawlRequest
from crawler.storage.history import HistoryRow
from crawler.storage.output import Output
from crawler.storage.stand_ins import StandInSet
from crawler.storage.summary import Cut
from crawler.storage.url_state import Observation
from crawler.titles.result import ExtractionResult, PageFeatures
from crawler.titles.selection import reuse_previous_title
lazy from crawler.engine.follow.follower import LinkFollower

PRELOAD_SECONDS = 0.2  # Of loading before the first request, to see which hosts are large.
_MAX_PRELOAD_SECONDS = 60.0
_TICK_SECONDS = 0.25
_TICKS_PER_SAVE = 20  # Of the site profiles. Each save blocks the event loop for an fsync.
_MAX_HOSTS_IN_MEMORY = 10_000

type _Compared = tuple[InputRow, Record, HistoryRow]


class Pipeline:
    def __init__(
        self,
        engine: Engine,
        options: Options,
        rules: Rules,
        emit: Callable[[Record], Awaitable[None]],
        output: Output | None = None,
        stop_at: float | None = None,
    ) -> None:
        """`stop_at` is the deadline, by time.monotonic(). No record is held back past it."""
        self._engine, self._options, self._emit = engine, options, emit
        self._output, self._history = output, output.history if output else None
        self._resume_index = output.resume_index if output else None
        stand_ins = output.summary.stand_ins if output else []
        known_stand_ins = StandInSet(each for each in stand_ins if not each.is_provisional)
        self._change_detector = ChangeDetector(options, rules, self._history, known_stand_ins)
        self._reranker: SiteReranker[CrawlRequest] = SiteReranker(self._history)
        self._prober: Prober[_Compared] = Prober(engine)
        self._hold_until = (stop_at or math.inf) - 2 * _TICK_SECONDS
        self._has_earlier_attempts = False
        self._release_lock = asyncio.Lock()
        self._has_delivered = asyncio.Event()
        self.is_loaded = asyncio.Event()
        self.cuts: list[Cut] = []  # Where a limit ended --follow.
        self._follower: LinkFollower | None = None
        self._row_count = 0
        self.pending_count = 0  # Of requests that the engine has not delivered.

    @property
    def row_count(self) -> int:
        """How many records are expected so far."""
        return self._row_count + (self._follower.queued_count if self._follower else 0)

    async def run(self, chunks: AsyncIterable[list[InputRow]]) -> None:
        with (
            closing(DuplicateFilter()) as self._duplicate_filter,
            closing(_HostCounter()) as self._host_counter,
            self._open_follower() as self._follower,
        ):
            try:
                await run_until_first_completes(
                    self._load_rows(chunks), self._run_engine(), self._run_timer()
                )
            except asyncio.CancelledError:
                if self._history:
                    self._history.save_attempts(self._engine.unfinished_attempts)
                    self._reranker.save()
                raise
        self._reranker.save()

    def _open_follower(self) -> AbstractContextManager[LinkFollower | None]:
        if not self._options.follow:
            return nullcontext()
        fetch = self._engine.downloader.fetch
        return closing(LinkFollower(self._options, fetch, self._output, self.cuts))

    async def wait_until_pending(self, max_count: int) -> None:
        while self.pending_count > max_count:
            self._has_delivered.clear()
            await self._has_delivered.wait()

    async def _load_rows(self, chunks: AsyncIterable[list[InputRow]]) -> None:
        async for rows in chunks:
            await self._add_rows(rows)
        if self._output and not self._follower:
            for rows in self._output.iter_feed_rechecks():
                await self._add_rows(rows)
        self._duplicate_filter.expects_rows = False
        self.is_loaded.set()
        if self._follower:
            await self._follower.run(self._add_rows, self._release_host)
        await self.wait_until_pending(0)
        await self._release_records(math.inf)
        while self._prober.pending:
            self._has_delivered.clear()
            await self._has_delivered.wait()
        async with self._release_lock:  # The last probe's records may still be on their way out.
            return

    async def _add_rows(self, rows: list[InputRow]) -> None:
        self._row_count += len(rows)
        route = self._route_row
        outcomes = [
            (row, self._follower.route_row(row, route) if self._follower else route(row))
            for row in rows
        ]
        requests = [each for _, each in outcomes if isinstance(each, CrawlRequest)]
        self._change_detector.refetch_provisional_titles(requests)
        self.pending_count += len(requests)
        self._has_earlier_attempts |= any(request.last_attempt_at for request in requests)
        self._host_counter.add_hosts([request.host for request in requests])
        self._engine.add(requests)
        for row, outcome in outcomes:
            if isinstance(outcome, Record):
                await self._emit(copy_for_row(row, outcome))

    def _route_row(
        self, row: InputRow, can_reuse: Callable[[Record], bool] = bool
    ) -> CrawlRequest | Record | None:
        """None if the row has its record already, or waits for that of a duplicate."""
        listed_url, row.url = row.url, redact_password(row.url)
        if self._resume_index and not row.depth and self._resume_index.consume_row(row):
            return None
        try:
            url = parse_input_url(listed_url)
        except InvalidUrl as error:
            return self._refuse_url(
                Record(id=compute_digest(row.url), error="invalid_url", detail=str(error))
            )
        url_id, source_host = url.id, row.source_host
        if source_host and not (self._options.allow_private or may_reach(source_host, url.host)):
            detail = "a public list names a private address"
            return self._refuse_url(Record(id=url_id, error="private_address", detail=detail))
        if self._resume_index and (record := self._resume_index.find_record(url_id)):
            return record
        request = CrawlRequest(
            row=row,
            id=url_id,
            url=url.href,
            host=url.host,
            credentials=url.credentials,
            is_schemeless=url.is_schemeless,
        )
        if fresh_record := self._change_detector.prepare_request(request, can_reuse):
            return fresh_record
        if self._duplicate_filter.add_url(url.host, url_id):
            return request
        return self._duplicate_filter.add_duplicate(row, url_id)

    def _refuse_url(self, record: Record) -> Record:
        history_row = self._change_detector.get_history_row(record.id)
        self._change_detector.set_state(set_change(record, history_row.last_good), history_row)
        return record

    async def _run_engine(self) -> None:
        await self._wait_until_loaded(PRELOAD_SECONDS)
        seconds_left = self._hold_until - time.monotonic()
        if self._has_earlier_attempts and seconds_left < math.inf:  # To start with the oldest.
            await self._wait_until_loaded(min(seconds_left / 10, _MAX_PRELOAD_SECONDS))
        await self._engine.run(self._handle_record)

    async def _wait_until_loaded(self, timeout: float) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                await self.is_loaded.wait()

    async def _run_timer(self) -> None:
        for tick in itertools.count(1):
            await asyncio.sleep(_TICK_SECONDS)
            if tick % _TICKS_PER_SAVE == 0:
                self._reranker.save()
            if (now := time.monotonic()) < self._hold_until:
                await self._release_records(now)
            else:
                await self._release_records(math.inf)
                async with self._release_lock:
                    await self._emit_records(self._prober.release_records())

    async def _release_records(self, now: float) -> None:
        async with self._release_lock:
            await self._compare_records(self._reranker.release_overdue(now))

    async def _release_host(self, host: str) -> None:
        async with self._release_lock:
            await self._compare_records(self._reranker.release(host))

    async def _handle_record(
        self, request: CrawlRequest, record: Record, result: ExtractionResult | None
    ) -> None:
        if request.id in self._prober.pending:
            async with self._release_lock:
                await self._emit_records(self._prober.add_response(request, record))
        else:
            host, now = get_host(request.row.url), time.monotonic()
            pages: list[tuple[CrawlRequest, Record, PageFeatures | None]] = []
            if self._follower and not self._follower.add_response(request, record, result):
                self._row_count -= 1
            elif result and result.features and not record.error:
                pages += self._reranker.add(host, request, record, result.features, now)
            else:
                pages.append((request, record, None))
            is_last = not self._host_counter.decrement_count(host) and not self._follower
            if is_last or now > self._hold_until:
                pages += self._reranker.release(host)
            await self._compare_records(pages)
            self.pending_count -= 1
        self._has_delivered.set()

    async def _compare_records(
        self, pages: Iterable[tuple[CrawlRequest, Record, PageFeatures | None]]
    ) -> None:
        detector = self._change_detector
        for request, record, features in pages:
            history_row = detector.get_history_row(request.id)
            if features and (last_good := detector.get_reusable_record(request, history_row)):
                reuse_previous_title(record, features, last_good)
            record = detector.compare_record(request, record, history_row)
            compared = request.row, record, history_row
            if self._options.no_probe or not detector.is_suspect(request, record, history_row):
                await self._emit_records([(compared, None)])
            else:
                await self._emit_records(self._prober.check_record(request, record, compared))

    async def _emit_records(self, decided: list[tuple[_Compared, Observation | None]]) -> None:
        for (row, record, history_row), probe_result in decided:
            self._change_detector.set_state(record, history_row, probe_result)
            for each in self._duplicate_filter.distribute_record(row, record):
                await self._emit(each)


class _HostCounter:
    """The pending requests of each listed host, in memory that does not grow with the hosts."""

    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()  # A host's total is this plus its row.
        self._has_rows = False
        self._database = open_temporary_database()
        self._database.execute("CREATE TABLE hosts (host PRIMARY KEY, count) WITHOUT ROWID")

    def close(self) -> None:
        self._database.close()

    def add_hosts(self, hosts: list[str]) -> None:
        self._counts.update(hosts)
        if len(self._counts) > _MAX_HOSTS_IN_MEMORY:
            self._database.executemany(
                "INSERT INTO hosts VALUES (?1, ?2) ON CONFLICT DO UPDATE SET count = count + ?2",
                self._counts.items(),
            )
            self._counts, self._has_rows = Counter(), True

    def decrement_count(self, host: str) -> int:
        """Returns 0 after the host's last request."""
        count = self._counts.pop(host, 0) - 1
        if count <= 0 and self._has_rows:
            query = "DELETE FROM hosts WHERE host = ? RETURNING count"
            count += sum(stored for (stored,) in self._database.execute(query, (host,)))
        if count > 0:
            self._counts[host] = count
        return count
