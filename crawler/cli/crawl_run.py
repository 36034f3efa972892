"""One run of a crawl, from its lists to its exit code."""

import asyncio
import logging
import time
from contextlib import suppress
from pathlib import Path

from crawler.cli.estimate import describe_bottleneck
from crawler.cli.monitor import RunMonitor
from crawler.cli.supervisor import (
    EXIT_DEADLINE,
    EXIT_TOO_MANY_FAILED,
    run_command,
    start_watchdog,
)
from crawler.core.files import is_stream, prepare_output
from crawler.core.formatting import format_count
from crawler.core.rules import load_rules
from crawler.core.tasks import run_until_first_completes
from crawler.engine.change_detector import compute_recipe
from crawler.engine.engine import Engine
from crawler.engine.factory import open_engine
from crawler.engine.pipeline import Pipeline
from crawler.extraction.pool import ExtractionPool
from crawler.inputs.sources import Sources
from crawler.storage.output import Output, get_resume_digest
from crawler.storage.statistics import RunStatistics
from crawler.storage.summary import read_summary

logger = logging.getLogger(__name__)


def crawl_lists(
    sources: Sources, target: str, monitor: RunMonitor, pool: ExtractionPool | None = None
) -> int:
    run_command(_CrawlRun(sources, target, monitor).run(pool))
    return monitor.exit_code


class _CrawlRun:
    def __init__(self, sources: Sources, target: str, monitor: RunMonitor) -> None:
        self._sources, self._target, self._monitor = sources, target, monitor
        self._options, self._rules = monitor.options, load_rules(monitor.options.rules)
        self._stop_at = self._options.deadline and monitor.started_at + self._options.deadline
        self._watchdog = start_watchdog(self._stop_at)

    async def run(self, pool: ExtractionPool | None) -> None:
        async with open_engine(self._options, self._rules, pool) as engine:
            self._sources.validate_files()
            target = self._target
            path = None if is_stream(target) else prepare_output(target, self._sources.paths)
            if self._sources.remote:
                await self._load_snapshots(engine, path)
            if path:
                await self._crawl_to_file(engine, path)
            else:
                self._monitor.end_run(await self._run_pipeline(engine, None))

    async def _load_snapshots(self, engine: Engine, path: Path | None) -> None:
        resumed_digest = get_resume_digest(read_summary(path), self._options) if path else None
        await run_until_first_completes(
            engine.downloader.run(),
            self._sources.load_snapshots(engine.downloader.fetch, path, resumed_digest),
        )

    async def _crawl_to_file(self, engine: Engine, path: Path) -> None:
        with Output(path, self._sources, self._options, compute_recipe(self._options)) as output:
            self._sources.save_snapshots(path)
            output.summary.feeds = self._sources.feeds  # Filled while the lists are read.
            output.summary.failed_sitemaps = self._sources.failed_sitemaps
            output.add_incomplete_lists(self._sources.incomplete_lists)
            if output.resume_index:
                records = format_count(output.statistics.record_count, "record")
                logger.info("Resuming from %s in %s", records, path)
            elif self._options.retry_failed:
                logger.info("--retry-failed: these lists have no earlier run, so this is a new one")
            try:
                exit_code = await self._run_pipeline(engine, output)
            except Exception as error:
                with suppress(Exception):  # On a full disk, the summary stays unfinished.
                    seconds = time.monotonic() - self._monitor.started_at
                    output.end_run(getattr(error, "exit_code", 1), seconds, finished=False)
                raise
            self._monitor.end_run(exit_code)

    async def _run_pipeline(self, engine: Engine, output: Output | None) -> int:
        options, monitor = self._options, self._monitor
        monitor.attach_output(self._target, output, self._rules)
        monitor.summary.failed_sitemaps = self._sources.failed_sitemaps
        statistics = monitor.statistics
        pipeline = Pipeline(
            engine, options, self._rules, monitor.write_record, output, self._stop_at
        )
        monitor.summary.cuts = pipeline.cuts if options.follow else None
        monitor.get_pending_count = lambda: pipeline.pending_count
        stop_code = await monitor.supervise_run(
            pipeline.run(self._sources.read_batches(output.save_lists_digest if output else None)),
            _log_bottleneck(engine, pipeline),
            get_total=lambda: pipeline.row_count,
            stop_at=self._stop_at,
            is_crawl=True,
        )
        self._watchdog.cancel()
        if statistics.record_count == 1 and not (statistics.failure_count or options.follow):
            logger.info("That is one page. To crawl its site by its links, add --follow.")
        if stop_code:
            cause = "at the deadline" if stop_code == EXIT_DEADLINE else "by a signal"
            logger.info("Stopped %s.%s", cause, " The same command resumes." if output else "")
            return stop_code
        if not statistics.record_count:
            logger.warning("the lists hold no entries.")
        if has_too_many_failures(statistics, options.max_failure_rate):
            percent = 100 * statistics.failure_count / statistics.record_count
            logger.error("Too many URLs failed (%.0f%%; --max-failure-rate).", percent)
            return EXIT_TOO_MANY_FAILED
        return 0


async def _log_bottleneck(engine: Engine, pipeline: Pipeline) -> None:
    await asyncio.sleep(1)  # Until the hosts' latencies are known.
    await pipeline.is_loaded.wait()
    origins, concurrency = engine.get_active_origins(), engine.concurrency or 1
    if message := describe_bottleneck(origins, pipeline.pending_count, concurrency):
        logger.info("%s", message)
    await asyncio.Event().wait()


def has_too_many_failures(statistics: RunStatistics, max_rate: float | None) -> bool:
    if max_rate is None and statistics.record_count < 100:
        return 0 < statistics.failure_count == statistics.record_count
    max_rate = 0.5 if max_rate is None else max_rate
    return statistics.failure_count > max_rate * statistics.record_count
