"""A remote list's entries as of the start of a run, for resuming and for failed sitemaps.

The file starts with a SnapshotState as JSON. Each further line is an entry: the source host, the
IDs of its sitemap and that sitemap's ancestors (all space-separated), a tab and the URL.
A format 2 snapshot has no state and no IDs.
"""

import hashlib
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import closing
from functools import lru_cache
from pathlib import Path
from typing import IO

import msgspec

from crawler.core.files import get_sidecar_path, write_atomically
from crawler.core.record import InputRow
from crawler.core.tasks import run_in_daemon_thread
from crawler.core.temporary_database import open_temporary_database
from crawler.core.urls import compute_digest, redact_password
from crawler.inputs.formats.detection import NotAListError
from crawler.inputs.paths import is_url, normalize_location
from crawler.inputs.sitemaps import Fetch, Sitemap, SitemapLoader

GRACE_RUNS = 3  # For this many consecutive runs with failures, no earlier entry is dropped.
_LIST_URL = re.compile(r"sitemap|\b(?:xml|rss|atom|feeds?|robots)\b", re.IGNORECASE)


class SnapshotState(msgspec.Struct):
    is_complete: bool = True  # False if entries may be missing.
    has_feed: bool = False
    failures: dict[str, str] = {}  # The cause, by sitemap URL.
    failed_run_count: int = 0


class Snapshot:
    def __init__(self, location: str, output: Path | None) -> None:
        """`location` is a URL or a file that names sitemaps. It is stored beside `output`."""
        suffix = f".{compute_digest(normalize_location(location))[:12]}.snapshot"
        self.path = output and get_sidecar_path(output, suffix)
        self.location, self.state = location, SnapshotState()
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        self.is_page = False  # `location` gave no entries, and so is itself the entry.

    def restore(self) -> bool:
        """Load the stored snapshot. Return False if it has no entries."""
        self.state = self._load_stored(self._file) or SnapshotState()
        return self._file.tell() > 0

    def save(self) -> None:
        assert self.path
        with write_atomically(self.path) as file:
            file.write(msgspec.json.encode(self.state) + b"\n")
            self._file.seek(0)
            shutil.copyfileobj(self._file, file)

    async def refresh(self, fetch: Fetch) -> None:
        self._file.truncate(self._file.seek(0))
        await (loader := SitemapLoader(fetch, self._add_entry)).load(self.location)
        failures = {redact_password(url): str(error) for url, error in loader.errors.items()}
        self.state = state = SnapshotState(has_feed=loader.has_feed, failures=failures)
        if failures:
            await run_in_daemon_thread(self._merge_stored_entries)
        self.is_page = bool(failures) and is_url(self.location) and not self._file.tell()
        if self.is_page:
            error, state.is_complete = loader.errors.get(self.location), False
            if error and not _LIST_URL.search(self.location):  # The page's record has any error.
                self.state = SnapshotState(is_complete=isinstance(error, NotAListError))

    def read_rows(self, name: str) -> Iterator[InputRow]:
        if self.is_page:
            yield InputRow(self.location, name, 1)
        self._file.seek(0)
        for number, line in enumerate(self._file, 1):
            source, _, url = line.decode(errors="replace").rstrip("\n").partition("\t")
            yield InputRow(url, name, number, source_host=source.partition(" ")[0] or None)

    def compute_digest(self) -> bytes:
        self._file.seek(0)
        page_url = redact_password(self.location).encode(errors="replace") if self.is_page else b""
        return hashlib.file_digest(self._file, lambda: hashlib.sha256(page_url)).digest()

    def _add_entry(self, row: InputRow, sitemap: Sitemap) -> None:
        ids = " ".join(map(_compute_id, (*sitemap.ancestors, sitemap.url)))
        url = redact_password(row.url.replace("\n", ""))  # URL parsers ignore newlines too.
        self._file.write(f"{row.source_host or ''} {ids}\t{url}\n".encode(errors="replace"))

    def _load_stored(self, target: IO[bytes]) -> SnapshotState | None:
        if not (self.path and self.path.is_file()):
            return None
        with self.path.open("rb") as file:
            header = file.readline() if file.peek().startswith(b"{") else None
            shutil.copyfileobj(file, target)
        return msgspec.json.decode(header, type=SnapshotState) if header else None

    def _merge_stored_entries(self) -> None:
        """Append the failed sitemaps' stored entries, and decide whether any may be missing."""
        state, failed_ids = self.state, {_compute_id(url).encode() for url in self.state.failures}
        with closing(open_temporary_database()) as database, tempfile.TemporaryFile() as stored:
            previous = self._load_stored(stored) or SnapshotState(is_complete=False)
            state.is_complete = previous.is_complete
            state.has_feed |= previous.has_feed
            state.failed_run_count = previous.failed_run_count + 1
            is_in_grace_period = state.failed_run_count <= GRACE_RUNS
            database.execute("CREATE TABLE urls (url PRIMARY KEY) WITHOUT ROWID")
            insert = "INSERT OR IGNORE INTO urls VALUES (?)"
            self._file.seek(stored.seek(0))
            database.executemany(insert, (line.split(b"\t", 1)[-1:] for line in self._file))
            for line in stored:
                source, _, url = line.partition(b"\t")
                ids, is_missing = source.split(b" ")[1:], database.execute(insert, [url]).rowcount
                if is_missing and (is_in_grace_period or not ids or failed_ids.intersection(ids)):
                    self._file.write(line)
                elif is_missing:  # It may have moved to a failed sitemap, if one still exists.
                    state.is_complete = False
        are_gone = {*state.failures.values()} <= {"HTTP 404", "HTTP 410"}
        if (
            are_gone
            and not is_in_grace_period
            and state.failures.items() <= previous.failures.items()
        ):
            state.is_complete = True


@lru_cache(maxsize=64)
def _compute_id(sitemap_url: str) -> str:
    return compute_digest(redact_password(sitemap_url))[:8]
