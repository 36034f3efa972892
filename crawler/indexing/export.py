"""`export`: results as CSV, or the changes to an index as a file."""

import codecs
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from itertools import count
from typing import BinaryIO

import msgspec

from crawler.core.errors import UsageError
from crawler.core.record import Record
from crawler.core.temporary_database import open_temporary_database
from crawler.indexing.csv_format import COLUMNS, encode_csv
from crawler.indexing.formats import Change, encode_bulk, encode_jsonl
from crawler.indexing.index_diff import IndexDiff
from crawler.indexing.options import ExportOptions
from crawler.indexing.outcomes import ChangeCounts, Outcome
from crawler.indexing.results_reader import ResultsReader, get_columns
from crawler.indexing.state_file import is_state_file, write_state

type RecordBatches = Iterator[Sequence[Record]]

_WITHHELD_DETAIL = "title withheld: this host's titles collapsed into one"


def export_results(
    name: str, output: BinaryIO, options: ExportOptions, state_output: BinaryIO | None = None
) -> ChangeCounts:
    """Write to `state_output` what an index contains once it has loaded `output`.

    A refusal to delete is raised before the first byte is written.
    """
    with ExitStack() as stack:
        results = ResultsReader(name, options, stack)
        results.check_meta_keys()
        older = results.open_baseline(stack)
        is_streamable = not (options.delete or options.unique or options.id_from or state_output)
        if is_streamable and (not older or (results.has_history and not is_state_file(older.path))):
            results.find_stand_ins()
            if options.format != "csv":
                changes = _iter_changes(results, _stream_upserts(results, older))
                _write_changes(changes, output, options)
            elif older or options.min_confidence is not None:
                _write_csv(_stream_upserts(results, older, COLUMNS), output, options)
            else:
                _write_csv(_iter_all_records(results), output, options)
            return results.counts
        diff = IndexDiff(stack.enter_context(closing(open_temporary_database())), options)
        if older:
            diff.load_baseline(older)
        diff.compute_diff(results)
        if options.format == "csv":
            _write_csv(_iter_pending_records(results, diff, options), output, options)
            return results.counts
        if results.counts.held and diff.is_blocked():
            raise UsageError(
                f"nothing was exported: {results.counts.held:,} deletions exceed --max-delete"
                f" {options.delete_limit:g}. Check the list and the sites, or raise the limit"
            )
        _write_changes(diff.iter_pending(), output, options)
        if state_output:
            write_state(diff.iter_state(), state_output)
        return results.counts


def _write_changes(
    batches: Iterator[list[Change]], output: BinaryIO, options: ExportOptions
) -> None:
    for changes in batches:
        if options.format == "bulk":
            output.write(encode_bulk(changes, options.index))
        else:
            output.writelines(map(encode_jsonl, changes))


def _write_csv(batches: RecordBatches, output: BinaryIO, options: ExportOptions) -> None:
    fields = options.document_fields if options.fields else COLUMNS
    # Without a BOM, Excel assumes the system's legacy code page.
    output.write(codecs.BOM_UTF8 + encode_csv([[name] for name in fields]))
    output.writelines(encode_csv(get_columns(records, fields)) for records in batches if records)


def _iter_changes(results: ResultsReader, batches: RecordBatches) -> Iterator[list[Change]]:
    for records in batches:
        ids, urls = [record.id for record in records], [record.url for record in records]
        yield list(map(Change, ids, urls, results.encode_documents(records), strict=True))


def _iter_all_records(results: ResultsReader) -> RecordBatches:
    for records, outcomes in results.iter_batches(COLUMNS):
        for record, outcome in zip(records, outcomes, strict=True):
            if outcome and record.title:
                record.title, record.confidence, record.detail = None, None, _WITHHELD_DETAIL
        results.counts.upserted += len(records)
        yield records


def _iter_pending_records(
    results: ResultsReader, diff: IndexDiff, options: ExportOptions
) -> RecordBatches:
    """Without --unique, each entry of a changed URL keeps its row."""
    positions = count(1)
    for records, outcomes in results.iter_batches(COLUMNS):
        yield [
            record
            for record, outcome, position in zip(records, outcomes, positions, strict=False)
            if not outcome and (source := diff.get_upsert_position(record.id))
            if source == position or not options.unique
        ]


def _iter_upsert_records(results: ResultsReader, fields: Sequence[str] = ()) -> RecordBatches:
    for records, outcomes in results.iter_batches(fields):
        results.counts.skipped.update(filter(None, outcomes))
        yield [record for record, outcome in zip(records, outcomes, strict=True) if not outcome]


def _stream_upserts(
    results: ResultsReader, older: ResultsReader | None, fields: Sequence[str] = ()
) -> RecordBatches:
    """The upserts that differ from `older`'s, in one pass and at half the cost of an IndexDiff."""
    batches = _iter_upsert_records(results, fields)
    for records in _drop_unchanged(batches, older, results.counts) if older else batches:
        results.counts.upserted += len(records)
        yield records


def _drop_unchanged(
    batches: RecordBatches, older: ResultsReader, counts: ChangeCounts
) -> RecordBatches:
    def encode_hashes(records: Sequence[Record]) -> list[str]:
        """A whole batch as one query parameter: {hash of id: hash of document}."""
        keys, bodies = [hash(record.id) for record in records], older.encode_documents(records)
        return [msgspec.json.encode(dict(zip(keys, map(hash, bodies), strict=True))).decode()]

    older.find_stand_ins()
    with closing(open_temporary_database()) as database:
        execute = database.execute
        execute("PRAGMA cache_size = -32000")  # The keys are random.
        execute("CREATE TABLE hashes (id INTEGER PRIMARY KEY, body)")
        for records in _iter_upsert_records(older):
            execute(
                "REPLACE INTO hashes SELECT key, value FROM json_each(?)", encode_hashes(records)
            )
        # A changed URL loses its hash, so that each of its later records is written too.
        query = """REPLACE INTO hashes SELECT key, NULL FROM json_each(?)
            WHERE value IS NOT (SELECT body FROM hashes WHERE hashes.id = CAST(key AS INTEGER))
            RETURNING id"""
        for records in batches:
            changed_keys = {key for (key,) in execute(query, encode_hashes(records))}
            changed = [record for record in records if hash(record.id) in changed_keys]
            counts.skipped[Outcome.UPSERT] += len(records) - len(changed)
            yield changed
