"""What `crawl` and `purify` report while they run and when they end."""

import logging
import os
import time
from collections.abc import Callable, Coroutine, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from msgspec.structs import replace

from crawler.cli import supervisor
from crawler.cli.destination import list_run_files
from crawler.cli.progress import show_progress
from crawler.cli.rule_usage import RuleUsage
from crawler.cli.run_summary import log_alerts, log_run_summary
from crawler.core.errors import UsageError
from crawler.core.files import is_stream, prepare_output
from crawler.core.options import Options
from crawler.core.record import Record
from crawler.core.rules import Rules
from crawler.storage.output import Output
from crawler.storage.results import read_records
from crawler.storage.statistics import RunStatistics
from crawler.storage.summary import Summary
from crawler.storage.writer import Writer
lazy from crawler.cli.metrics import MetricsFile

_LOGGED_FIELDS = (
    *("url", "status", "title", "title_source", "confidence", "error", "cause", "detail"),
    *("change", "url_state", "rendered"),
)

logger = logging.getLogger(__name__)


class RunMonitor:
    """Every record passes through `write_record`. A streamed run has its summary only here."""

    def __init__(self, options: Options) -> None:
        self.options, self.started_at = options, time.monotonic()
        self.summary, self.statistics = Summary(started_at=""), RunStatistics()
        self.get_pending_count: Callable[[], int] = lambda: 0
        self.exit_code = 1

    def attach_output(self, target: str, output: Output | None, rules: Rules) -> None:
        if output:
            target = str(output.path)
            self.statistics.close()
            self.summary, self.statistics = output.summary, output.statistics
        self._output, self._writer = output, Writer(target, self.statistics, output)
        self._rule_usage, self.summary.unused_rules = RuleUsage(rules), {}
        if output and output.resume_index and rules.tables:
            for record in read_records(output.path):
                self._rule_usage.add_record(record, is_resumed=True)

    async def write_record(self, record: Record) -> None:
        self._rule_usage.add_record(record)
        if logger.isEnabledFor(logging.DEBUG):
            _log_record(record)
        await self._writer.write_record(record)

    async def supervise_run(
        self,
        main: Coroutine[Any, Any, None],
        *background: Coroutine[Any, Any, None],
        get_total: Callable[[], int | None] = lambda: None,
        stop_at: float | None = None,
        is_crawl: bool = False,
    ) -> int | None:
        """Runs `main` and logs the totals. Returns the exit code if it was stopped early."""
        statistics, resumed_count = self.statistics, self.statistics.record_count
        progress = show_progress(statistics, get_total)
        stop_code = await supervisor.supervise_run(
            main, progress, *background, writer=self._writer, stop_at=stop_at
        )
        log_run_summary(
            statistics,
            statistics.record_count - resumed_count,
            time.monotonic() - self.started_at,
            suggests_render=is_crawl and not self.options.render,
        )
        return stop_code

    def end_run(self, exit_code: int) -> None:
        self.exit_code = exit_code
        is_finished = exit_code in (0, supervisor.EXIT_TOO_MANY_FAILED)
        if is_finished:  # Otherwise a rule's pages may be still to come.
            self.summary.unused_rules = self._rule_usage.get_unused_rules()
        if self._output:
            seconds = time.monotonic() - self.started_at
            self._output.end_run(exit_code, seconds, finished=is_finished)
        else:
            self.statistics.fill_summary(self.summary)
            self.summary.finished = is_finished
        log_alerts(self.summary)
        if self._output:
            remark = "" if is_finished else " (unfinished)"
            logger.info("Results: %s%s", self._output.path, remark)

    def get_state(self) -> tuple[Summary, int]:
        """Any thread may call this."""
        self.statistics.copy_totals(summary := replace(self.summary))
        return summary, self.get_pending_count()


@contextmanager
def open_monitor(options: Options, target: str, inputs: Iterable[str]) -> Iterator[RunMonitor]:
    """The metrics file gets the exit code, however the block ends."""
    monitor, metrics = RunMonitor(options), None
    if name := options.metrics_file:
        own_files = [] if is_stream(target) else list_run_files(target)
        own_files += filter(None, [options.rules, *inputs])
        if is_stream(name) or os.path.realpath(name) in map(os.path.realpath, own_files):
            raise UsageError(f"--metrics-file needs a regular file of its own, not {name}")
        metrics = MetricsFile(prepare_output(name, ()), monitor.get_state)
        supervisor.exit_hooks.append(metrics.close)
    try:
        yield monitor
    except Exception as error:
        monitor.exit_code = getattr(error, "exit_code", 1)
        raise
    finally:
        if metrics:
            metrics.close(monitor.exit_code)
            supervisor.exit_hooks.remove(metrics.close)
        monitor.statistics.close()


def _log_record(record: Record) -> None:
    fields = {"event": "record"} | {name: getattr(record, name) for name in _LOGGED_FIELDS}
    outcome = '"%(title)s" from %(title_source)s, confidence %(confidence)s'
    outcome = "%(error)s: %(detail)s" if record.error else outcome
    state = ", url_state %(url_state)s" if record.url_state else ""
    logger.debug(f"record %(url)s: {outcome}; change %(change)s{state}", fields)
