"""One pass over the records that collects all that the report shows, in bounded memory.

Records are handled in batches, so that most per-record work runs in comprehensions or in C.
"""

import re
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterable
from contextlib import closing, suppress
from datetime import UTC, datetime
from itertools import pairwise

from crawler.core.temporary_database import open_temporary_database
from crawler.core.urls import get_host
from crawler.report.hosts import LOW_CONFIDENCE, HostCounter, HostRow, Template
from crawler.report.records import ReportRecord
from crawler.report.samples import Sample
from crawler.report.shared_titles import SharedTitle, SharedTitleCounter
from crawler.report.timeline import Timeline
from crawler.storage.summary import Summary

TITLE_SAMPLE_SIZE = 1000  # Of the least confident titles, and again of the others.
CHANGE_SAMPLE_SIZE = 200
ERROR_SAMPLE_SIZE = 50
_NORMALIZED_HOST = re.compile(r"https?://([a-z0-9.-]++)(?<=[a-z])/")  # Needs no URL parser.


class ReportData:
    def __init__(self, started_at: datetime | None) -> None:
        self.started_at = started_at
        self.record_count = self.title_count = self.cleaned_count = self.low_confidence_count = 0
        self.earlier_count = 0  # Fetched before the run: carried forward, or from an archive.
        self.confidence_histogram = [0] * 10
        self.change_counts: Counter[str | None] = Counter()
        self.timeline = Timeline()
        self.worst_hosts: list[HostRow] = []
        self.shared_titles: list[SharedTitle] = []
        self.templates: list[Template] = []
        self.least_confident = Sample(TITLE_SAMPLE_SIZE)
        self._random_titles = Sample(2 * TITLE_SAMPLE_SIZE)  # It may include the least confident.
        # One sample for each kind, so that a common kind cannot displace a rare one.
        self.changes = {kind: Sample(CHANGE_SAMPLE_SIZE) for kind in ("changed", "gone")}
        self._errors: dict[str | None, Sample] = defaultdict(lambda: Sample(ERROR_SAMPLE_SIZE))

    def add_records(self, records: list[ReportRecord]) -> None:
        titled = [record for record in records if not record.error]
        failed = [record for record in records if record.error]
        self.record_count += len(records)
        self._add_titles(titled)
        for error in {record.error for record in failed}:
            self._errors[error].add_records([each for each in failed if each.error == error])
        self.change_counts.update([record.change for record in records if record.change])
        for kind, sample in self.changes.items():
            if self.change_counts[kind] > sample.total_count:
                sample.add_records([record for record in records if record.change == kind])
        for group, is_failed in ((titled, False), (failed, True)):
            times = _parse_sorted_times([record.fetched_at for record in group])
            start = bisect_left(times, self.started_at) if self.started_at else 0
            self.earlier_count += start
            self.timeline.add_times(times[start:], is_failed=is_failed)

    def select_titles(self) -> list[ReportRecord]:
        """The least confident, then a random sample of the others, by rising confidence."""
        lowest = self.least_confident.records
        lowest_ids = set(map(id, lowest))
        others = [record for record in self._random_titles.records if id(record) not in lowest_ids]
        others = others[:TITLE_SAMPLE_SIZE]
        return lowest + sorted(others, key=lambda x: 1 if x.confidence is None else x.confidence)

    def list_errors(self) -> list[tuple[str | None, Sample]]:
        """Each error code with its sample, commonest first."""
        return sorted(self._errors.items(), key=lambda item: (-item[1].total_count, item[0]))

    def _add_titles(self, records: list[ReportRecord]) -> None:
        self.title_count += len(records)
        self.cleaned_count += sum([record.title != record.raw_title for record in records])
        keys = [1.0 if record.confidence is None else record.confidence for record in records]
        self.least_confident.add_records(records, keys)
        self._random_titles.add_records(records)
        values = sorted([record.confidence for record in records if record.confidence is not None])
        self.low_confidence_count += bisect_left(values, LOW_CONFIDENCE)
        edges = [0, *(bisect_left(values, tenth / 10) for tenth in range(1, 10)), len(values)]
        for index, (start, end) in enumerate(pairwise(edges)):
            self.confidence_histogram[index] += end - start


def collect_report_data(
    batches: Iterable[list[ReportRecord]], summary: Summary | None
) -> ReportData:
    data = ReportData(_parse_time(summary.started_at) if summary else None)
    with closing(open_temporary_database()) as database:
        host_counter, title_counter = HostCounter(database), SharedTitleCounter(database)
        for records in batches:
            urls = [record.url for record in records]
            matches = zip(map(_NORMALIZED_HOST.match, urls), urls, strict=True)
            hosts = [match[1] if match else get_host(url) for match, url in matches]
            data.add_records(records)
            host_counter.add_records(records, hosts)
            title_counter.add_records(records, hosts)
        data.worst_hosts = host_counter.find_worst_hosts()
        data.templates = host_counter.find_templates()
        data.shared_titles = title_counter.find_shared_titles()
    return data


def _parse_sorted_times(texts: list[str | None]) -> list[datetime]:
    with suppress(ValueError, TypeError):  # Sorting raises TypeError if only some have a zone.
        times = sorted(map(datetime.fromisoformat, filter(None, texts)))
        if times and times[0].tzinfo:
            return times
    return sorted(filter(None, map(_parse_time, texts)))


def _parse_time(text: str | None) -> datetime | None:
    """None also for a malformed time, which an archive may contain."""
    try:
        time = datetime.fromisoformat(text or "")
    except ValueError:
        return None
    return time if time.tzinfo else time.replace(tzinfo=UTC)
