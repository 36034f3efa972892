"""`sync`: send an index's pending changes to a search server.

The diff is committed to the state file before the first request, and each change stays pending
until the server acknowledges it. So a killed process loses nothing, and at most repeats one batch.
"""

import logging
import sqlite3
import time
from contextlib import ExitStack, closing
from pathlib import Path
from typing import BinaryIO

from crawler.core.errors import CrawlerError, UsageError, format_newer_version
from crawler.core.files import rotate_file
from crawler.core.urls import compute_digest
from crawler.indexing.formats import encode_jsonl
from crawler.indexing.index_diff import IndexDiff
from crawler.indexing.options import ExportOptions
from crawler.indexing.outcomes import ChangeCounts, Outcome
from crawler.indexing.results_reader import ResultsReader
from crawler.indexing.search_client import SearchClient
from crawler.indexing.sinks import Sink, detect_sink

logger = logging.getLogger(__name__)

_STATE_VERSION = 1
_SAMPLE_SIZE = 10
_PROGRESS_INTERVAL_SECONDS = 5


def sync_results(
    name: str,
    server_url: str,
    options: ExportOptions,
    state_name: str | None = None,
    dry_run_output: BinaryIO | None = None,
) -> ChangeCounts:
    """With `dry_run_output`, write the changes there, and leave the index and the state as is."""
    client, index_name = SearchClient(server_url), options.index or ""
    with ExitStack() as stack:
        results = ResultsReader(name, options, stack)
        results.check_meta_keys()
        if state_name is None:
            if results.path != Path(name):
                raise UsageError("results from a pipe require --state FILE")
            digest = compute_digest(f"{client.base_url}/{index_name}")[:12]
            state_name = f"{name.removesuffix('.jsonl')}.sync-{digest}.sqlite"
        sink = detect_sink(client, index_name)
        database = stack.enter_context(
            closing(_open_state(Path(state_name), dry_run_output is not None))
        )
        diff, document_count = IndexDiff(database, options), sink.count_documents()
        if diff.is_empty() and document_count:  # Another program has filled the index so far.
            if older := results.open_baseline(stack):
                diff.load_baseline(older)
            else:
                diff.assume_indexed()
        elif _has_lost_documents(diff, sink, document_count or 0):
            logger.warning("index %s has lost documents; refilling it", index_name)
            diff.requeue_documents()
        diff.compute_diff(results)
        if dry_run_output is not None:
            for changes in diff.iter_pending():
                dry_run_output.writelines(map(encode_jsonl, changes))
            if results.counts.held:
                dry_run_output.writelines(encode_jsonl(each, "hold") for each in diff.iter_held())
            return results.counts
        database.commit()
        if document_count is None:
            sink.create_index(options.document_fields)
            logger.info("created index %s", index_name)
        _send_pending(diff, sink, database, results.counts)
        return results.counts


def _open_state(path: Path, is_dry_run: bool) -> sqlite3.Connection:
    """A connection with an open transaction, which holds the file's lock until it is closed."""
    database = sqlite3.connect("" if is_dry_run and not path.exists() else path, timeout=0)
    try:
        database.executescript("PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE")
        if database.execute("PRAGMA user_version").fetchone()[0] > _STATE_VERSION:
            raise UsageError(format_newer_version(path))
        database.execute(f"PRAGMA user_version = {_STATE_VERSION}")
        if database.execute("PRAGMA quick_check(1)").fetchone() == ("ok",):
            return database
    except sqlite3.DatabaseError as error:
        if isinstance(error, sqlite3.OperationalError):
            database.close()
            is_busy = error.sqlite_errorcode == sqlite3.SQLITE_BUSY
            cause = "another sync is using it" if is_busy else error
            raise CrawlerError(f"cannot open {path}: {cause}") from None
    database.close()
    if is_dry_run:
        raise CrawlerError(f"{path} is damaged; a sync without --dry-run replaces it")
    logger.warning("%s is damaged; moved it to %s and sending everything", path, rotate_file(path))
    return _open_state(path, is_dry_run)


def _has_lost_documents(diff: IndexDiff, sink: Sink, document_count: int) -> bool:
    """The sample detects a loss that another program's documents hide from the count."""
    expected_count, sample_ids = diff.sample_acknowledged(_SAMPLE_SIZE)
    return document_count < expected_count or not all(map(sink.has_document, sample_ids))


def _send_pending(
    diff: IndexDiff, sink: Sink, database: sqlite3.Connection, counts: ChangeCounts
) -> None:
    total_count, sent_count, next_report_time = counts.upserted + counts.deleted.total(), 0, 0.0
    for changes in diff.iter_pending():
        rejections = sink.apply_changes(changes)
        for change in changes:
            if change.id in rejections:
                logger.error("the server rejected %s: %s", change.url, rejections[change.id])
                counts.rejected += 1
                if change.reason:
                    counts.deleted[Outcome[change.reason.upper()]] -= 1
                else:
                    counts.upserted -= 1
        diff.acknowledge_changes([change for change in changes if change.id not in rejections])
        database.commit()
        sent_count += len(changes)
        if sent_count < total_count and time.monotonic() >= next_report_time:
            logger.info(f"sent {sent_count:,} of {total_count:,} changes")
            next_report_time = time.monotonic() + _PROGRESS_INTERVAL_SECONDS
    sink.refresh_index()
