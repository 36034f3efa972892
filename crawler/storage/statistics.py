"""Counts over a run's records, in memory that does not grow with its hosts."""

from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import closing

from crawler.core.record import Record
from crawler.core.temporary_database import open_temporary_database
from crawler.core.urls import get_host
from crawler.storage.duplicate_content import DuplicateContentDetector
from crawler.storage.results import is_retryable
from crawler.storage.stand_ins import StandIn, StandInSet
from crawler.storage.summary import FORMAT, HostCounts, Summary

MAX_SUMMARY_HOSTS = 10_000
MAX_SUMMARY_STAND_INS = 1_000
MIN_OUTAGE_ERRORS = 10
SAMPLE_SIZE = 20
_MAX_BUFFERED_COUNTS = 5_000


class RunStatistics:
    def __init__(self) -> None:
        self.record_count = self.failure_count = self.shell_count = 0
        self.errors: Counter[str] = Counter()
        self.changes: Counter[str] = Counter()
        self.sample: list[Record] = []
        self._detector = DuplicateContentDetector(self._count_records)
        self._counts: Counter[tuple[str, str, str]] = Counter()
        self._database = open_temporary_database()
        self._database.execute(
            "CREATE TABLE counts (host, error, outcome, count, PRIMARY KEY (host, error, outcome))"
            " WITHOUT ROWID"
        )

    def close(self) -> None:
        self._detector.close()
        self._database.close()

    def add_record(self, record: Record) -> None:
        host = get_host(record.url)
        self.record_count += 1
        if record.error:
            self.failure_count += 1
            self.errors[record.error] += 1
            self.shell_count += record.cause == "shell"
        else:
            self._detector.add_record(record, host)
        if record.change:
            self.changes[record.change] += 1
        if len(self.sample) < SAMPLE_SIZE:
            self.sample.append(record)
        outcome = "kept" if record.change == "same" else ""  # Of the URL's last good title.
        if record.previous_title:  # An edit is no sign of an outage.
            outcome = {"gone": "gone", "live": "edited"}.get(record.url_state or "", "lost")
        elif record.error and is_retryable(record):
            outcome = "retryable"
        self._counts[host, record.error or "", outcome] += 1
        if len(self._counts) > _MAX_BUFFERED_COUNTS:
            self._flush_counts()

    def find_stand_ins(self, started_at: str = "") -> list[StandIn]:
        return self._detector.find_stand_ins(started_at)

    def find_outage_hosts(self) -> set[str]:
        """The hosts on which most URLs lost their titles in this run."""
        self._flush_counts()
        query = """SELECT host FROM counts GROUP BY host
            HAVING total(count * (outcome = 'lost')) > total(count * (outcome = 'kept')) + 1"""
        return {host for (host,) in self._database.execute(query)}

    def find_failed_hosts(self) -> dict[str, str]:
        """Each host that has only errors, with the commonest. Largest first.

        It must have had titles, or else many errors that indicate an outage.
        """
        self._flush_counts()
        query = """SELECT host, error, max(count) FROM (
                SELECT host, error, sum(count) AS count, total(outcome IN ('lost', 'gone')) AS lost,
                    total(count * (outcome = 'retryable')) AS retryable
                FROM counts GROUP BY host, error
            ) GROUP BY host HAVING total(error = '') = 0 AND (total(lost) OR total(retryable) >= ?)
            ORDER BY sum(count) DESC LIMIT ?"""
        rows = self._database.execute(query, (MIN_OUTAGE_ERRORS, MAX_SUMMARY_HOSTS))
        return {host: error for host, error, _ in rows}

    def copy_totals(self, summary: Summary) -> None:
        summary.records, summary.failed = self.record_count, self.failure_count
        summary.errors, summary.changes = dict(self.errors.most_common()), dict(self.changes)

    def fill_summary(self, summary: Summary) -> StandInSet:
        """Returns all stand-ins of this run, of which the summary may list only some."""
        self.copy_totals(summary)
        found = self.find_stand_ins(summary.started_at)
        keys = {each.key for each in found if not each.is_provisional}
        older = [
            each
            for each in summary.stand_ins
            if each.found_at != summary.started_at and each.key not in keys
        ]
        summary.stand_ins = (found + older)[:MAX_SUMMARY_STAND_INS]
        summary.collapsed_hosts = self._detector.find_collapsed_hosts()
        summary.failed_hosts = self.find_failed_hosts()
        query = """SELECT host, sum(count) AS records, sum(count * (error != '')) AS failed
            FROM counts GROUP BY host ORDER BY failed DESC, records DESC LIMIT ?"""
        rows = self._database.execute(query, (MAX_SUMMARY_HOSTS,))
        summary.hosts = {host: HostCounts(records, failed) for host, records, failed in rows}
        [host_count] = self._database.execute("SELECT count(DISTINCT host) FROM counts").fetchone()
        summary.hosts_omitted = host_count - len(summary.hosts)
        return StandInSet(found)

    def _count_records(self, host: str) -> int:
        self._flush_counts()
        query = "SELECT total(count) FROM counts WHERE host = ?"
        return int(self._database.execute(query, (host,)).fetchone()[0])

    def _flush_counts(self) -> None:
        self._database.executemany(
            "INSERT INTO counts VALUES (?, ?, ?, ?)"
            " ON CONFLICT DO UPDATE SET count = count + excluded.count",
            ((*key, count) for key, count in self._counts.items()),
        )
        self._counts.clear()


def find_stand_ins(
    summary: Summary | None,
    records: Iterable[Record],
    results_size: int,
    get_indexed_title: Callable[[Record], str | None] | None = None,
) -> StandInSet:
    """The stand-ins of a results file. `records` is read only if `summary` may lack some.

    A run without a history calls every title new; `get_indexed_title` gives what they replace.
    """
    stand_ins = []
    if summary:
        stand_ins = [each for each in summary.stand_ins if each.found_at == summary.started_at]
        is_current = summary.format == FORMAT and summary.finished and summary.size == results_size
        has_history = not (get_indexed_title and summary.changes.get("new"))
        if is_current and has_history and len(stand_ins) < MAX_SUMMARY_STAND_INS:
            return StandInSet(stand_ins)
    with closing(RunStatistics()) as statistics:
        for record in records:
            if record.change == "new" and get_indexed_title and (old := get_indexed_title(record)):
                record.change = "same" if old == record.title else "changed"
                record.previous_title = old
            statistics.add_record(record)
        return StandInSet(stand_ins + statistics.find_stand_ins())
