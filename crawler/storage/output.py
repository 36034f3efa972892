"""The lifecycle of a results file: resumed, or rotated to a dated name and started anew.

The steps are ordered so that a crash between any two leaves a state that the next run can read.
"""

import logging
import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Protocol, Self

from crawler.core.errors import UsageError
from crawler.core.files import (
    find_rotated_files,
    get_rotated_path,
    rename_durably,
    rotate_file,
    write_atomically,
)
from crawler.core.options import Options
from crawler.core.record import InputRow, Record, format_timestamp
from crawler.core.version import __version__
from crawler.storage.history import CorruptHistoryError, History, get_history_path
from crawler.storage.migrations import is_resumable
from crawler.storage.results import encode_record, is_partial_line, is_retryable, read_lines
from crawler.storage.resume_index import CorruptLineError, ResumeIndex
from crawler.storage.statistics import RunStatistics
from crawler.storage.summary import FORMAT, Summary, get_summary_path, read_summary, write_summary

STAND_IN_TTL = 30 * 86400  # Seconds for which a stand-in is recognised after a run last found it.
_TAIL_BYTES = 2**20

logger = logging.getLogger(__name__)


class Lists(Protocol):
    """What resuming needs to know of a run's input."""

    names: list[str]

    @property
    def has_unread_pipe(self) -> bool: ...

    def compute_digest(self) -> str: ...


def get_resume_digest(previous: Summary | None, options: Options) -> str | None:
    """Lists with this digest would resume the previous run."""
    if previous and (options.retry_failed or not previous.finished):
        return previous.lists_digest
    return None


class Output:
    def __init__(self, path: Path, lists: Lists | None, options: Options, recipe: str) -> None:
        """Without `lists`, the run cannot be resumed."""
        self.path = path
        self._lists, self._options, self._recipe = lists, options, recipe
        self.resume_index: ResumeIndex | None = None
        self._summary_lock = threading.Lock()

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            self.history = stack.enter_context(closing(self._open_history()))
            previous, lists = self._read_own_summary(), self._lists
            digest = get_resume_digest(previous, self._options)
            if previous and lists and digest and digest == lists.compute_digest():
                lists.names = previous.lists  # The same lists may be named by other paths now.
                self._resume_run(previous)
            else:
                self._start_run(previous)
            stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        if self.resume_index:
            self.resume_index.close()
        self.statistics.close()
        self.history.close()

    def save_summary(self) -> None:
        """Any thread may call this."""
        with self._summary_lock:
            write_summary(self.path, self.summary)

    def save_lists_digest(self) -> None:
        """That of a piped list is known only once the list is loaded."""
        if self._lists and self.summary.lists_digest is None:
            self.summary.lists_digest = self._lists.compute_digest()
            self.save_summary()

    def add_incomplete_lists(self, names: list[str]) -> None:
        """These lists may lack entries. That stays true of the run if it is resumed."""
        if new_names := [name for name in names if name not in self.summary.incomplete_lists]:
            self.summary.incomplete_lists += new_names
            self.save_summary()

    def iter_feed_rechecks(self) -> Iterator[list[InputRow]]:
        """Rows for the pages that have left a feed. Call it after the lists have been read."""
        index = self.resume_index
        for records in self.history.iter_due_feed_entries(self.summary.feeds):
            yield [
                InputRow(record.url, record.list, 0)
                for record in records
                if not (index and index.find_record(record.id))
            ]

    def end_run(self, exit_code: int, seconds: float, *, finished: bool) -> None:
        summary = self.summary
        with self.path.open("ab") as file:
            os.fsync(file.fileno())
            summary.size = file.tell()
        stand_ins = self.statistics.fill_summary(summary)
        if finished:
            outage_hosts = self.statistics.find_outage_hosts()
            self.history.import_results(self.path, summary.started_at, stand_ins, outage_hosts)
            if summary.records:  # An empty list is more likely an accident upstream.
                self._prune_files(summary.feeds, is_finished=True)
        summary.finished, summary.exit_code = finished, exit_code
        summary.ended_at = format_timestamp(time.time())
        summary.elapsed_seconds = round(summary.elapsed_seconds + seconds, 3)
        # Exit code 1 may be due to a corrupt history, so the next run checks it.
        summary.history_signature = None if exit_code == 1 else self.history.get_signature()
        self.save_summary()

    def _open_history(self) -> History:
        path, last_summary = get_history_path(self.path), read_summary(self.path)
        try:
            return History(path, last_summary.history_signature if last_summary else None)
        except CorruptHistoryError:
            # The corrupt file stays until the new one is complete, so a crash only repeats this.
            temporary_path = path.with_name(f".{path.name}.part")
            with closing(History(temporary_path)) as history:
                for results in find_rotated_files(self.path):
                    summary = read_summary(results)
                    _count_and_import(history, results, summary or Summary(started_at=""))
                    if summary:
                        history.set_rotated_name(summary.started_at, results.name)
            rotated_path = rotate_file(path)
            rename_durably(temporary_path, path)
            message = "%s was damaged. It is renamed to %s, and rebuilt from earlier outputs."
            logger.warning(message, path, rotated_path)
            return History(path)

    def _read_own_summary(self) -> Summary | None:
        """The summary, if it describes the results file that is there now."""
        summary = read_summary(self.path)
        if summary is None or not self.path.exists():
            return None
        if summary.finished:
            return summary if summary.size == self.path.stat().st_size else None
        for line, record in read_lines(self.path):
            is_own = record.list in summary.lists if record else is_partial_line(line)
            return summary if is_own else None
        return summary

    def _start_run(self, previous: Summary | None) -> None:
        if self.path.exists():
            self._rotate_results(previous)
        if (last_summary := read_summary(self.path)) is None:
            rotate_file(get_summary_path(self.path))
        self.statistics = RunStatistics()
        now = time.time()
        self.summary = summary = Summary(started_at=format_timestamp(now), recipe=self._recipe)
        if last_summary := previous or last_summary:
            cutoff = format_timestamp(now - STAND_IN_TTL)
            summary.stand_ins = [
                each
                for each in last_summary.stand_ins
                if cutoff < each.found_at <= summary.started_at and not each.is_provisional
            ]
        if self._lists:
            summary.lists = self._lists.names
            if not self._lists.has_unread_pipe:
                summary.lists_digest = self._lists.compute_digest()
        self.save_summary()
        self.path.touch(exist_ok=False)

    def _rotate_results(self, summary: Summary | None) -> None:
        size = self.path.stat().st_size
        if not (summary and self.history.has_imported(summary.started_at, size)):
            _count_and_import(self.history, self.path, summary or Summary(started_at=""))
        rotated_path = get_rotated_path(self.path)
        if summary:
            self.history.set_rotated_name(summary.started_at, rotated_path.name)
            write_summary(rotated_path, summary)
        rename_durably(self.path, rotated_path)
        logger.info("The earlier %s is kept as %s", self.path.name, rotated_path)
        if summary and not summary.finished:  # A list that changes for each run may never finish.
            self._prune_files(summary.feeds, is_finished=False)

    def _resume_run(self, summary: Summary) -> None:
        # Otherwise the pages that it has yet to fetch would look unlisted.
        if summary.cuts is not None and not self._options.follow:
            raise UsageError(f"{self.path} was crawled with --follow, which resuming it needs too")
        self.summary = summary
        summary.finished, summary.exit_code, summary.history_signature = False, None, None
        summary.hosts, summary.hosts_omitted, summary.failed_hosts = {}, 0, {}
        self.save_summary()
        if summary.format < FORMAT:
            self._filter_records(lambda record: is_resumable(record, summary.format))
        summary.format, summary.version, summary.recipe = FORMAT, __version__, self._recipe
        self.save_summary()
        if self._options.retry_failed:
            self._filter_records(lambda record: not is_retryable(record))
        self._truncate_partial_line()
        try:
            self._index_records()
        except CorruptLineError:  # As after a power failure. Those entries are fetched again.
            self.statistics.close()
            self._filter_records(lambda record: True)
            self._index_records()

    def _index_records(self) -> None:
        self.statistics = RunStatistics()
        self.resume_index = ResumeIndex(self.path, self.summary.lists, self.statistics)

    def _truncate_partial_line(self) -> None:
        with self.path.open("r+b") as file:
            start = file.seek(max(0, self.path.stat().st_size - _TAIL_BYTES))
            if (last_newline := file.read().rfind(b"\n")) >= 0:
                file.truncate(start + last_newline + 1)

    def _filter_records(self, predicate: Callable[[Record], bool]) -> None:
        """Rewrites the results, in the current format, with the records that pass `predicate`."""
        lists = set(self.summary.lists)
        with write_atomically(self.path) as file:
            for _, record in read_lines(self.path):
                if record and record.list in lists and predicate(record):
                    file.write(encode_record(record))

    def _prune_files(self, feeds: list[str], *, is_finished: bool) -> None:
        if self._lists:  # Saved pages arrive in batches, each of which lists only itself.
            self.history.prune_rows(feeds, is_finished=is_finished)
        if self._options.keep is None:
            return
        unmodified_paths = [
            path
            for name, size in self.history.get_rotated_outputs()
            if (path := self.path.with_name(name)).is_file() and path.stat().st_size == size
        ]
        for path in unmodified_paths[self._options.keep :]:
            path.unlink()
            get_summary_path(path).unlink(missing_ok=True)


def _count_and_import(history: History, results: Path, summary: Summary) -> None:
    """For results that their own run did not import. Brings the summary up to date."""
    with closing(RunStatistics()) as statistics:
        for _, record in read_lines(results):
            if record:
                statistics.add_record(record)
        stand_ins, outage_hosts = statistics.fill_summary(summary), statistics.find_outage_hosts()
        history.import_results(results, summary.started_at, stand_ins, outage_hosts)
