"""The lists of one run: validated, read in a thread, and hashed so that the run can resume."""

import asyncio
import glob
import hashlib
import io
import queue
import shutil
import tempfile
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from crawler.core.errors import UsageError
from crawler.core.files import get_sidecar_path
from crawler.core.record import FailedSitemap, InputRow
from crawler.core.tasks import run_in_daemon_thread
from crawler.core.url_patterns import UrlFilter
from crawler.core.urls import redact_password
from crawler.inputs.formats.detection import FEED_FORMATS, SITEMAP_FORMATS
from crawler.inputs.formats.reader import open_list
from crawler.inputs.paths import escape_path, find_lists, is_url
from crawler.inputs.sitemaps import Fetch, is_robots_txt
from crawler.inputs.snapshots import Snapshot

BATCH_SIZE = 1000

type RowBatches = AsyncIterator[list[InputRow]]
type Patterns = tuple[str, ...]


class _HashedPipe(io.FileIO):
    """A pipe can be read only once, so it is hashed while it is read."""

    def __init__(self, path: str) -> None:
        super().__init__(0 if path == "-" else path, closefd=path != "-")
        self.hash = hashlib.sha256()

    def readinto(self, buffer: Any) -> int:
        size = super().readinto(buffer) or 0
        self.hash.update(memoryview(buffer)[:size])
        return size


class Sources:
    def __init__(self, lists: list[str], include: Patterns = (), exclude: Patterns = ()) -> None:
        self._lists = find_lists(lists)
        self.paths = [path for path in self._lists if not is_url(path)]
        self.names = [escape_path(redact_password(it) if is_url(it) else it) for it in self._lists]
        self.remote = [it for it in self._lists if is_url(it) or is_robots_txt(it)]
        self.incomplete_lists: list[str] = []
        self.feeds: list[str] = []  # The lists that are or include a feed, added as they are read.
        self.failed_sitemaps: list[FailedSitemap] = []
        allows_url = UrlFilter(include, exclude).allows_url
        self._filter_rows = partial(filter, lambda row: allows_url(row.url))
        self._filter_key = repr((include, exclude)).encode() if include or exclude else b""
        self._pipes = {path for path in self.paths if path == "-" or not Path(path).is_file()}
        self._digests: dict[str, bytes] = {}
        self._spools: dict[str, Any] = {}  # Temporary copies of pipes.
        self._snapshots: dict[str, Snapshot] = {}

    @property
    def has_unread_pipe(self) -> bool:
        return not self._pipes <= self._digests.keys()

    def validate_files(self) -> None:
        """Raise UsageError for a file that is not a list, before the run writes anything."""
        for path in self.paths:
            if path not in self._pipes and path not in self.remote:
                with self._open_file(path) as stream:
                    list_format, rows = open_list(escape_path(path), stream)
                    next(rows, None)
                self.remote += [path] if list_format == "sitemap_index" else []

    async def load_snapshots(self, fetch: Fetch, output: Path | None, resume: str | None) -> None:
        """Load the `remote` lists. `resume` is the digest of a resumable run's lists, if any."""
        self._snapshots = {location: Snapshot(location, output) for location in self.remote}
        restored = [it for it in self._snapshots.values() if resume and it.restore()]
        for snapshot in self._snapshots.values():
            if snapshot not in restored:
                await snapshot.refresh(fetch)
        if (
            restored and self.compute_digest() != resume
        ):  # Another list has changed, so the run is new.
            for snapshot in restored:
                await snapshot.refresh(fetch)
        for location, name in zip(self._lists, self.names, strict=True):
            if it := self._snapshots.get(location):
                self.incomplete_lists += [] if it.state.is_complete else [name]
                self.failed_sitemaps += [FailedSitemap(name, *f) for f in it.state.failures.items()]

    def save_snapshots(self, output: Path) -> None:
        """Call only once this run holds the lock on `output`. Deletes other lists' snapshots."""
        pattern = glob.escape(get_sidecar_path(output, ".").name) + "[0-9a-f]" * 12 + ".snapshot"
        for snapshot in self._snapshots.values():
            snapshot.save()
        for path in {*output.parent.glob(pattern)} - {it.path for it in self._snapshots.values()}:
            path.unlink()

    def compute_digest(self) -> str:
        """Hash the lists' content. An unread pipe is first copied to a temporary file."""
        for path in self._lists:
            if snapshot := self._snapshots.get(path):
                self._digests[path] = snapshot.compute_digest()
            elif path not in self._digests:
                with self._open_file(path) as stream:
                    if path in self._pipes:
                        spool = self._spools[path] = tempfile.TemporaryFile()  # noqa: SIM115
                        shutil.copyfileobj(stream, spool)
                        spool.seek(0)
                    else:
                        self._digests[path] = hashlib.file_digest(stream, "sha256").digest()
        digests = b"".join(self._digests[path] for path in self._lists)
        return hashlib.sha256(digests + self._filter_key).hexdigest()

    async def read_batches(self, on_end: Callable[[], None] | None) -> RowBatches:
        """Yield entries as they arrive. The reader is a daemon, since a pipe can block forever."""
        rows = queue.Queue[InputRow](3 * BATCH_SIZE)

        def produce_rows() -> None:
            for row in self._read_rows():
                rows.put(row)

        def take_batch() -> list[InputRow]:
            return [rows.get(), *(rows.get() for _ in range(min(rows.qsize(), BATCH_SIZE - 1)))]

        producer = asyncio.create_task(run_in_daemon_thread(produce_rows))
        producer.add_done_callback(lambda _: rows.shutdown())
        try:
            while True:
                yield await run_in_daemon_thread(take_batch)
        except queue.ShutDown:
            await producer
            if on_end:
                on_end()
        finally:
            producer.cancel()

    def _read_rows(self) -> Iterator[InputRow]:
        for path, name in zip(self._lists, self.names, strict=True):
            if snapshot := self._snapshots.get(path):
                self.feeds += [name] if snapshot.state.has_feed else []
                rows = snapshot.read_rows(name)
                yield from rows if snapshot.is_page else self._filter_rows(rows)
                continue
            with self._spools.pop(path, None) or self._open_file(path) as stream:
                list_format, rows = open_list(name, stream)
                if list_format == "sitemap_index":
                    raise UsageError(f"{name} is a sitemap index: give its URL, or its file")
                if list_format in FEED_FORMATS:
                    self.feeds.append(name)
                yield from self._filter_rows(rows) if list_format in SITEMAP_FORMATS else rows

    @contextmanager
    def _open_file(self, path: str) -> Iterator[io.BufferedIOBase]:
        try:
            raw = _HashedPipe(path) if path in self._pipes else io.FileIO(path)
            with io.BufferedReader(raw, 2**16) as stream:
                yield stream
                if isinstance(raw, _HashedPipe):
                    self._digests[path] = raw.hash.digest()
        except OSError as error:
            raise UsageError(f"cannot read {path}: {error.strerror or error}") from error
