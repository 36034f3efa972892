"""Reads a results file in batches, and turns its records into outcomes and documents."""

import shutil
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, suppress
from datetime import datetime
from operator import attrgetter
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import msgspec

from crawler.core.errors import UsageError, format_unknown_name
from crawler.core.links import get_site
from crawler.core.record import Record, format_timestamp
from crawler.core.urls import InvalidUrl, get_host, parse_input_url
from crawler.indexing.options import ExportOptions
from crawler.indexing.outcomes import ChangeCounts, Outcome
from crawler.storage.history import HistoryReader
from crawler.storage.migrations import was_exported
from crawler.storage.results import read_record_batches, read_records
from crawler.storage.stand_ins import StandInSet
from crawler.storage.statistics import find_stand_ins
from crawler.storage.summary import read_summary
from crawler.storage.url_state import classify_record

type TitleGetter = Callable[[Record], str | None]

_MAX_ID_BYTES = 512  # Elasticsearch's and OpenSearch's limit.
_SCHEMES = ("https://", "http://")
_ROW_FIELDS = ("list", "canonical", "final_url", "title", "change", "previous_title", "meta")
_RECORD_FIELDS = msgspec.structs.fields(Record)
_encode_json = msgspec.json.Encoder().encode


class ResultsReader:
    """A results file that can be read repeatedly, even if it came through a pipe."""

    def __init__(
        self, name: str, options: ExportOptions, stack: ExitStack, *, is_baseline: bool = False
    ) -> None:
        self.name = "standard input" if name == "-" else name
        self.counts = ChangeCounts()
        self._options, self._is_baseline = options, is_baseline
        self._stand_ins = StandInSet()
        names = {f"field_{n}": field for n, field in enumerate(options.document_fields)}
        self._document_type = msgspec.defstruct("Document", list(names), rename=names, gc=False)
        is_file = name != "-" and Path(name).is_file()
        self.path = Path(name) if is_file else Path(stack.enter_context(TemporaryDirectory()), "r")
        try:
            with sys.stdin.buffer if name == "-" else Path(name).open("rb") as source:
                if not is_file:
                    with self.path.open("wb") as copy:
                        shutil.copyfileobj(source, copy)
        except OSError as error:
            raise UsageError(f"cannot read {self.name}: {error.strerror}") from error
        self.summary = summary = read_summary(self.path)
        if summary and not summary.finished and not options.unfinished:
            raise UsageError(
                f"{name} is from a run that has not finished; pass --unfinished to use it as it is"
            )
        self.has_history = bool(summary and summary.changes.keys() - {"new", "failed"})
        self.timestamp = time.time()
        self._history = None
        if options.format is None and not (is_baseline or options.unique):
            self._history = stack.enter_context(closing(HistoryReader(self.path)))

        self.gap: str | None = None  # Why a URL with no record here may still be listed.
        self._incomplete_lists: set[str | None] | None = set()  # None stands for every list.
        if not is_file:
            self.gap = "results from a pipe do not say whether their run finished"
        elif summary and not summary.finished:
            self.gap = "the run has not finished"
        elif summary and self.path.stat().st_size < summary.size:
            self.gap = f"{name} is shorter than its summary says"
        if self.gap:
            self._incomplete_lists = None
        elif summary and (partial_lists := summary.incomplete_lists + summary.feeds):
            self.gap = f"{partial_lists[0]} is a feed or could not be read whole"
            self._incomplete_lists = {None, *partial_lists}  # None: list unknown.
        self._incomplete_hosts = summary.incomplete_hosts if summary else set()
        if self._incomplete_hosts and not self.gap:
            self.gap = f"--follow did not cover {min(self._incomplete_hosts)}"
        self.counts.gap = self.gap

    def open_baseline(self, stack: ExitStack) -> ResultsReader | None:
        if (since := self._options.since) == "-" and self.name == "standard input":
            raise UsageError("standard input can hold the results or --since, but not both")
        return ResultsReader(since, self._options, stack, is_baseline=True) if since else None

    def is_unlisted(self, list_name: str | None, url: str) -> bool:
        """Whether the absence of a record proves that `url` has left `list_name`."""
        if self._incomplete_hosts and get_site(get_host(url)) in self._incomplete_hosts:
            return False
        return self._incomplete_lists is not None and list_name not in self._incomplete_lists

    def check_meta_keys(self) -> None:
        """Raises UsageError for a key of --fields or --id-from that no record has."""
        expected = dict.fromkeys(self._options.document_fields, "--fields")
        expected = {x: flag for x, flag in expected.items() if x not in Record.__struct_fields__}
        expected |= {self._options.id_from: "--id-from"} if self._options.id_from else {}
        known: set[str] = set()
        has_records = False
        for record in read_records(self.path, self.name) if expected else ():
            has_records = True
            known.update(record.meta or ())
            if self._options.id_from and get_document_id(record, self._options.id_from) is None:
                known.discard(self._options.id_from)
            if not (expected := {x: flag for x, flag in expected.items() if x not in known}):
                return
        for name, flag in expected.items() if has_records else ():
            known.update(Record.__struct_fields__ if flag == "--fields" else ())
            hint = format_unknown_name("key", name, known) if known else f"no value for {name!r}"
            raise UsageError(f"{flag}: `meta` in {self.name}: {hint}")

    def find_stand_ins(self, get_indexed_title: TitleGetter | None = None) -> None:
        """Call this before `iter_batches` or `iter_rows`."""
        records, size = read_records(self.path, self.name), self.path.stat().st_size
        self._stand_ins = find_stand_ins(self.summary, records, size, get_indexed_title)

    def iter_batches(
        self, extra_fields: Sequence[str] = ()
    ) -> Iterator[tuple[Sequence[Record], list[Outcome]]]:
        """A plainly live record has only its `id`, the document's fields and `extra_fields`.

        Skipping its other fields and `classify_record` saves a third of an export's CPU.
        """
        names = {"id", "url", "url_state", "noindex", *self._options.document_fields, *extra_fields}
        names |= {"meta"} if names - {*Record.__struct_fields__} else set()
        names |= {"change"} if (has_stand_ins := bool(self._stand_ins)) else set()
        fields = [(x.name, x.type, x.default) for x in _RECORD_FIELDS if x.name in names]
        live_type: Any = msgspec.defstruct("LiveRecord", fields, gc=False)
        decode = msgspec.json.Decoder(live_type).decode

        def decode_live(lines: Sequence[bytes]) -> list[Any]:
            return [
                record
                if record.url_state == "live"
                and not (record.noindex or (has_stand_ins and record.change != "same"))
                and record.url.startswith(_SCHEMES)
                else None
                for record in map(decode, lines)
            ]

        upsert, decode_batch = Outcome.UPSERT, None if self._options.min_confidence else decode_live
        for records in read_record_batches(self.path, self.name, decode_batch):
            yield records, [self._get_outcome(x) if type(x) is Record else upsert for x in records]

    def _get_outcome(self, record: Record) -> Outcome:
        options, summary = self._options, self._is_baseline and self.summary
        if summary and not was_exported(record, summary.format, summary.collapsed_hosts):
            return Outcome.FAILED
        expire_before = None
        if record.failing_since:  # A baseline is evaluated at its own time: later expiries are due.
            fetched_at = datetime.fromisoformat(record.fetched_at or record.failing_since)
            now = fetched_at.timestamp() if self._is_baseline else self.timestamp
            expire_before = format_timestamp(max(now - options.expiry_seconds, 0))
        include_noindex = options.include_noindex or options.format == "csv"
        reason = classify_record(
            record, self._stand_ins, expire_before, include_noindex=include_noindex
        )
        if reason != "live":
            return Outcome[reason.upper()]
        is_confident = (record.confidence or 0) >= (options.min_confidence or 0)
        return Outcome.UPSERT if is_confident else Outcome.LOW_CONFIDENCE

    def iter_rows(self) -> Iterator[tuple[object, ...]]:
        """Rows of (id, url, list, address, title, body, outcome, had_title), for `IndexDiff`."""
        for records, outcomes in self.iter_batches(_ROW_FIELDS):
            sources = [
                self._get_last_good(record) if outcome else record
                for record, outcome in zip(records, outcomes, strict=True)
            ]
            bodies = iter(self.encode_documents([source for source in sources if source]))
            for record, outcome, source in zip(records, outcomes, sources, strict=True):
                body = next(bodies) if source else None
                if (document_id := get_document_id(record, self._options.id_from)) is None:
                    self.counts.skipped[Outcome.NO_ID] += not self._is_baseline
                    continue
                old_title = record.title if record.change == "same" else record.previous_title
                yield (
                    document_id,
                    get_absolute_url(record),
                    record.list,
                    record.canonical or record.final_url or record.url,
                    source.title if source else old_title,
                    body,
                    +outcome,  # sqlite3 binds an exact int several times faster.
                    old_title is not None,
                )

    def _get_last_good(self, record: Record) -> Record | None:
        """For `sync`: the document of a URL that failed before any sync saw it succeed."""
        if not (self._history and record.previous_title):
            return None
        if last_good := self._history.get_last_good(record.id):
            last_good.url, last_good.meta = record.url, record.meta
        return last_good if last_good and not self._get_outcome(last_good) else None

    def encode_documents(self, records: Sequence[Record]) -> list[bytes]:
        fields = self._options.document_fields
        columns = get_columns(records, fields)
        if "url" in fields:
            columns[fields.index("url")] = [
                get_absolute_url(record) if type(record) is Record else record.url
                for record in records
            ]
        return list(map(_encode_json, map(self._document_type, *columns, strict=True)))


def get_columns(records: Sequence[Record], fields: Sequence[str]) -> list[list[Any]]:
    """A name that is not a field of the record is a key of `meta`."""
    return [
        list(map(attrgetter(name), records))
        if name in Record.__struct_fields__
        else [(record.meta or {}).get(name) for record in records]
        for name in fields
    ]


def get_document_id(record: Record, meta_key: str | None) -> str | None:
    if meta_key is None:
        return record.id
    value = (record.meta or {}).get(meta_key)
    if isinstance(value, float) and value.is_integer():  # As a spreadsheet stores numbers.
        value = int(value)
    text = str(value).strip() if type(value) in (str, int) else ""
    return text if text and len(text.encode()) <= _MAX_ID_BYTES else None


def get_absolute_url(record: Record) -> str:
    """`record.url`; if it is schemeless, with the scheme on which its host responded."""
    if not record.url.startswith(_SCHEMES):
        with suppress(InvalidUrl):
            url, final_url = parse_input_url(record.url), record.final_url or ""
            if url.id == record.id or final_url.startswith("http"):  # Not a saved page's path.
                is_https = final_url.startswith("https:") and get_host(final_url) == url.host
                scheme = "https:" if is_https and url.is_schemeless else "http:"
                return url.href.replace("http:", scheme, url.is_schemeless) + url.fragment
    return record.url
