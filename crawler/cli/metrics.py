"""--metrics-file: a run's counts in Prometheus's text format (docs/operating.md)."""

import logging
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import get_args

from prometheus_client import generate_latest
from prometheus_client.core import GaugeMetricFamily

from crawler.core.files import write_atomically
from crawler.core.record import Change, ErrorCode
from crawler.storage.alerts import list_alerts
from crawler.storage.summary import Summary

INTERVAL = 2.0
MAX_ALERT_SUBJECTS = 100  # Of each kind, to bound the number of series.

logger = logging.getLogger(__name__)


class MetricsFile:
    """A thread updates it, so that it stays current while the lists load or the output blocks."""

    def __init__(self, path: Path, get_state: Callable[[], tuple[Summary, int]]) -> None:
        """`get_state` returns the current summary and the number of pending URLs."""
        self._path, self._get_state, self._started_at = path, get_state, time.time()
        self._exit_code: int | None = None
        self._lock = threading.RLock()  # A signal handler may interrupt `close` to call it.
        self._has_warned = False
        self._write_file()
        threading.Thread(target=self._run_updates, daemon=True).start()

    def close(self, exit_code: int) -> None:
        with self._lock:
            self._exit_code = exit_code
            self._update_file()

    def collect(self) -> Iterator[GaugeMetricFamily]:
        """All are gauges, since each run starts from zero."""
        summary, pending_count = self._get_state()
        yield _make_gauge("running", "1 until the run ends", self._exit_code is None)
        yield _make_gauge("finished", "1 if every entry has its record", summary.finished)
        if self._exit_code is not None:
            yield _make_gauge("exit_code", "The run's exit code", self._exit_code)
        yield _make_gauge("start_time_seconds", "Unix time of the run's start", self._started_at)
        yield _make_gauge("update_time_seconds", "Unix time of this update", time.time())
        yield _make_gauge("records", "Records written", summary.records)
        yield _make_gauge("failed_records", "Records with an error", summary.failed)
        yield _make_gauge("pending_urls", "URLs queued or in flight", pending_count)
        errors = dict.fromkeys(get_args(ErrorCode), 0) | summary.errors
        yield _make_labelled_gauge("errors", "Failed records by error", "error", errors)
        changes = dict.fromkeys(get_args(Change), 0) | summary.changes
        yield _make_labelled_gauge("changes", "Records by change", "change", changes)
        subjects = GaugeMetricFamily(
            "title_crawler_alert", "1 for each subject of an alert", labels=["kind", "subject"]
        )
        for alert in list_alerts(summary):
            yield _make_gauge(alert.kind, f"Entries in {alert.kind}", len(alert.subjects))
            for subject in islice(alert.subjects, MAX_ALERT_SUBJECTS):
                subjects.add_metric([alert.kind, subject], 1)
        yield subjects

    def _run_updates(self) -> None:
        while True:
            time.sleep(INTERVAL)
            with self._lock:
                if self._exit_code is not None:
                    return
                self._update_file()

    def _update_file(self) -> None:
        try:
            self._write_file()
        except OSError as error:  # The crawl matters more than its metrics.
            if not self._has_warned:
                logger.warning("cannot update %s: %s", self._path, error.strerror)
            self._has_warned = True

    def _write_file(self) -> None:
        with write_atomically(self._path) as file:
            file.write(generate_latest(self))


def _make_gauge(name: str, description: str, value: float) -> GaugeMetricFamily:
    return GaugeMetricFamily(f"title_crawler_{name}", description, value)


def _make_labelled_gauge(
    name: str, description: str, label: str, values: Mapping[str, int]
) -> GaugeMetricFamily:
    family = GaugeMetricFamily(f"title_crawler_{name}", description, labels=[label])
    for key, value in values.items():
        family.add_metric([key], value)
    return family
