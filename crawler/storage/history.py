"""NAME.history.sqlite: each URL's state and last good record, and the site profiles.

An open `History` holds the file's lock, and so has the output to itself. The operating system
releases the lock when the process dies.
"""

import json
import sqlite3
import time
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, NamedTuple

from msgspec.structs import replace

from crawler.core.errors import CrawlerError, format_newer_version
from crawler.core.files import get_sidecar_path
from crawler.core.record import Record, UrlState, format_timestamp
from crawler.core.urls import get_host
from crawler.storage.migrations import HISTORY_MIGRATIONS
from crawler.storage.results import decode_record, encode_record, is_retryable, read_lines
from crawler.storage.stand_ins import StandInSet
from crawler.storage.url_state import get_final_state

RETENTION_RUNS = 5  # A URL is pruned once this many finished runs had no record for it,
RETENTION_SECONDS = 180 * 86400  # or, if no run finishes, once it was not tried for this long.
FEED_RECHECK_SECONDS = 30 * 86400

# A page that left a feed stays in the index, so its row stays until it is gone or long expired.
_IS_FEED_ENTRY = """record NOTNULL AND NOT is_deleted AND coalesce(failing_since >= :cutoff, TRUE)
    AND json_extract(CAST(record AS TEXT), '$.list') IN (SELECT value FROM json_each(:feeds))"""
_UPSERT_PAGE = """
    INSERT INTO pages (
        key, tried_at, record, changed_at, state, pending_title, failing_since, is_deleted, site,
        generation
    ) VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?5 = 'gone', ?8, ?9)
    ON CONFLICT (key) DO UPDATE SET
        tried_at = ?2, record = coalesce(?3, record), changed_at = coalesce(?4, changed_at),
        state = ?5, site = coalesce(?8, site), generation = ?9,
        pending_title = iif(state = 'unconfirmed' AND tried_at != ?2, NULL, ?6),
        failing_since = iif(?7 NOTNULL, min(?7, coalesce(failing_since, ?7)), NULL),
        is_deleted = ?5 = 'gone' OR is_deleted AND ?3 ISNULL
"""
# SQLITE_ERROR stands for tables that differ from the schema.
_CORRUPTION_CODES = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR)


class HistoryRow(NamedTuple):
    last_good: Record | None = None
    tried_at: str = ""
    changed_at: str = ""  # When a title last replaced another.
    state: UrlState | None = None
    pending_title: str | None = None  # What a run confirms. After two unconfirmed ones, any title.
    failing_since: str | None = None
    is_deleted: bool = False  # It has been gone since its last good record.


EMPTY_ROW = HistoryRow()


class CorruptHistoryError(CrawlerError):
    pass


def get_history_path(results: Path) -> Path:
    return get_sidecar_path(results, ".history.sqlite")


class History:
    def __init__(self, path: Path, trusted_signature: str | None = None) -> None:
        """The file is checked in full unless its `get_signature()` equals `trusted_signature`."""
        self._path = path
        path.open("ab").close()  # Raises an OSError that names the cause, which SQLite does not.
        is_trusted = trusted_signature == self.get_signature()
        self._database = sqlite3.connect(path, timeout=0.2)
        self._database.text_factory = lambda text: text.decode(errors="replace")
        try:
            self._lock_and_migrate(is_trusted)
        except BaseException:
            self._database.close()
            raise

    def close(self) -> None:
        self._database.close()

    def get_signature(self) -> str:
        status = self._path.stat()
        return f"{status.st_size}-{status.st_mtime_ns}"

    def get_row(self, url_id: str) -> HistoryRow:
        query = """SELECT record, tried_at, coalesce(changed_at, ''), state, pending_title,
            failing_since, is_deleted FROM pages WHERE key = ?"""
        row = not self._is_empty and self._database.execute(query, [_get_key(url_id)]).fetchone()
        return HistoryRow(row[0] and decode_record(row[0]), *row[1:]) if row else EMPTY_ROW

    def get_unresponsive_hosts(self) -> dict[str, str]:
        """The time of the last attempt on each host that has not responded since."""
        return dict(self._database.execute("SELECT host, tried_at FROM unresponsive_hosts"))

    def iter_due_feed_entries(self, feeds: Sequence[str]) -> Iterator[list[Record]]:
        """The last good records of the pages that have left `feeds` and are due for a check."""
        query = f"""SELECT rowid, record FROM pages WHERE rowid > :rowid
            AND generation < (SELECT generation FROM counters) - 1
            AND (tried_at < :due OR state NOT IN ('live', 'confirmed')) AND {_IS_FEED_ENTRY}
            ORDER BY rowid LIMIT 1000"""
        due = format_timestamp(time.time() - FEED_RECHECK_SECONDS)
        parameters = _get_feed_parameters(feeds) | {"due": due, "rowid": 0}
        while feeds and (rows := self._database.execute(query, parameters).fetchall()):
            parameters["rowid"] = rows[-1][0]
            yield [record for _, line in rows if (record := decode_record(line))]

    def save_attempts(self, hosts_by_url_id: dict[str, str]) -> None:
        """Counts the attempts that a stopped run began and that have no record."""
        now = format_timestamp(time.time())
        with self._database:
            self._database.executemany(
                "INSERT INTO pages (key, tried_at, generation)"
                " VALUES (?1, ?2, (SELECT generation FROM counters))"
                " ON CONFLICT (key) DO UPDATE SET tried_at = ?2",
                ((_get_key(url_id), now) for url_id in hosts_by_url_id),
            )
            self._database.executemany(
                "REPLACE INTO unresponsive_hosts VALUES (?, ?)",
                ((host, now) for host in hosts_by_url_id.values()),
            )

    def get_profile(self, site: str) -> bytes | None:
        return _get_profile(self._database, site)

    def save_profiles(self, rows: Iterable[tuple[str, bytes]]) -> None:
        with self._database:
            self._database.executemany("REPLACE INTO profiles VALUES (?, ?)", rows)

    def has_imported(self, started_at: str, size: int) -> bool:
        query = "SELECT 1 FROM runs WHERE started_at = ? AND size = ?"
        return self._database.execute(query, (started_at, size)).fetchone() is not None

    def import_results(
        self, results: Path, started_at: str, stand_ins: StandInSet, outage_hosts: Collection[str]
    ) -> None:
        """Stores each URL's final state. Only a live page replaces the last good record."""
        generation = self._query_value("SELECT generation FROM counters")
        unresponsive_hosts, responsive_hosts = self.get_unresponsive_hosts(), set()

        def make_rows() -> Iterator[tuple[object, ...]]:
            for line, record in read_lines(results):
                if record and record.fetched_at:
                    host = get_host(record.url)
                    if not record.status and record.error != "dns" and is_retryable(record):
                        unresponsive_hosts[host] = record.fetched_at
                    elif record.status and host in unresponsive_hosts:
                        responsive_hosts.add(host)
                    yield *_make_row(line, record, stand_ins, host in outage_hosts), generation

        execute = self._database.execute
        execute("PRAGMA cache_size = -32000")
        with self._database:
            self._is_empty &= self._database.executemany(_UPSERT_PAGE, make_rows()).rowcount <= 0
            execute("REPLACE INTO runs VALUES (?, ?, NULL)", (started_at, results.stat().st_size))
            execute("DELETE FROM unresponsive_hosts")
            self._database.executemany(
                "INSERT INTO unresponsive_hosts VALUES (?, ?)",
                (item for item in unresponsive_hosts.items() if item[0] not in responsive_hosts),
            )
        execute("PRAGMA cache_size = -2000")

    def prune_rows(self, feeds: Sequence[str], *, is_finished: bool) -> None:
        """Call it after an import. Only a finished run shows which URLs are no longer listed."""
        execute, parameters = self._database.execute, _get_feed_parameters(feeds)
        with self._database:
            if is_finished:
                generation = self._query_value("SELECT generation FROM counters")
                execute("UPDATE counters SET generation = generation + 1")
                execute(
                    f"DELETE FROM pages WHERE generation <= :last AND NOT ({_IS_FEED_ENTRY})",
                    parameters | {"last": generation - RETENTION_RUNS},
                )
            elif self._query_value("SELECT max(rowid) FROM runs") % RETENTION_RUNS == 0:
                execute("DELETE FROM pages WHERE tried_at < :cutoff", parameters)
            else:  # The scan would delay the start of every run.
                return
            execute("DELETE FROM unresponsive_hosts WHERE tried_at < :cutoff", parameters)
            execute(
                "DELETE FROM profiles WHERE site NOT IN (SELECT site FROM pages WHERE site NOTNULL)"
            )
        if self._query_value("PRAGMA freelist_count") > self._query_value("PRAGMA page_count") / 2:
            execute("VACUUM")

    def set_rotated_name(self, started_at: str, name: str) -> None:
        with self._database:
            self._database.execute("UPDATE runs SET kept_as = NULL WHERE kept_as = ?", (name,))
            query = "UPDATE runs SET kept_as = ? WHERE started_at = ?"
            self._database.execute(query, (name, started_at))

    def get_rotated_outputs(self) -> list[tuple[str, int]]:
        """The name and size of each earlier output that the crawler wrote, newest first."""
        query = "SELECT kept_as, size FROM runs WHERE kept_as NOT NULL ORDER BY rowid DESC"
        return self._database.execute(query).fetchall()

    def _lock_and_migrate(self, is_trusted: bool) -> None:
        path, latest = self._path, len(HISTORY_MIGRATIONS)
        try:
            self._database.executescript(
                "PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_size_limit = 0;"
                " BEGIN EXCLUSIVE; COMMIT"
            )
            if (version := self._query_value("PRAGMA user_version")) > latest:
                raise CrawlerError(format_newer_version(path))
            if not is_trusted and version and not self._check_integrity():
                raise CorruptHistoryError(f"{path} is damaged")
            if script := "".join(HISTORY_MIGRATIONS[version:]):
                self._database.executescript(
                    f"BEGIN; {script} PRAGMA user_version = {latest}; COMMIT"
                )
            self._is_empty = not self._query_value("SELECT EXISTS (SELECT 1 FROM pages)")
        except UnicodeDecodeError:  # SQLite's own message quotes the damaged bytes.
            raise CorruptHistoryError(f"{path} is damaged") from None
        except sqlite3.Error as error:
            raise _convert_error(error, path) from None

    def _check_integrity(self) -> bool:
        """SQLite checks its structure, but has no checksums for the rows."""
        if self._query_value("PRAGMA integrity_check(1)") != "ok":
            return False
        records = self._database.execute("SELECT record FROM pages WHERE record NOTNULL")
        return all(isinstance(line, bytes) and decode_record(line) for (line,) in records)

    def _query_value(self, query: str) -> Any:
        return self._database.execute(query).fetchone()[0]


class HistoryReader:
    """Read-only access to the history beside a results file. It creates and migrates nothing."""

    def __init__(self, results: Path) -> None:
        self._database: sqlite3.Connection | None = None
        with suppress(sqlite3.Error):
            self._database = _connect_read_only(get_history_path(results))

    def close(self) -> None:
        if self._database:
            self._database.close()

    def get_last_good(self, url_id: str) -> Record | None:
        """The record whose document the index keeps while the URL fails. It has no `meta`.

        None if there is none, if the page has since gone, or if the history is absent or locked.
        """
        if self._database is None:
            return None
        try:
            query = "SELECT * FROM pages WHERE key = ? AND record NOTNULL"  # Of any format.
            row = self._database.execute(query, [_get_key(url_id)]).fetchone()
        except sqlite3.Error:  # Each further query would wait for the lock again.
            self._database.close()
            self._database = None
            return None
        return decode_record(row["record"]) if row and not dict(row).get("is_deleted") else None


def read_profile(results: Path, site: str) -> bytes | None:
    if not (path := get_history_path(results)).is_file():
        return None
    try:
        with closing(_connect_read_only(path)) as database:
            query = "SELECT 1 FROM sqlite_schema WHERE name = 'profiles'"
            return _get_profile(database, site) if database.execute(query).fetchone() else None
    except sqlite3.Error as error:
        raise _convert_error(error, path) from None


def _connect_read_only(path: Path) -> sqlite3.Connection:
    database = sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", timeout=0.2, uri=True)
    database.row_factory = sqlite3.Row
    return database


def _get_profile(database: sqlite3.Connection, site: str) -> bytes | None:
    row = database.execute("SELECT profile FROM profiles WHERE site = ?", (site,)).fetchone()
    return row[0] if row else None


def _convert_error(error: sqlite3.Error, path: Path) -> CrawlerError:
    if error.sqlite_errorcode == sqlite3.SQLITE_BUSY:
        return CrawlerError(f"{path} is locked: another run is using this output")
    is_corrupt = error.sqlite_errorcode & 0xFF in _CORRUPTION_CODES
    return (CorruptHistoryError if is_corrupt else CrawlerError)(f"cannot use {path}: {error}")


def _make_row(
    line: bytes, record: Record, stand_ins: StandInSet, is_outage: bool
) -> tuple[object, ...]:
    state = get_final_state(record, stand_ins)
    if state == "missing" and is_outage and record.error != "robots":
        state = "failing"  # So that the next run does not confirm a removal.
    last_good = changed_at = site = pending_title = None
    failing_since = record.failing_since or record.fetched_at
    if state in ("live", "confirmed"):
        last_good = encode_record(replace(record, meta=None)) if record.meta else line
        changed_at = record.fetched_at if record.change == "changed" else None
        site, failing_since = record.final_url and record.final_url.split("/", 3)[2], None
    elif state == "unconfirmed":
        pending_title, failing_since = record.title, record.failing_since
    key = _get_key(record.id)
    return key, record.fetched_at, last_good, changed_at, state, pending_title, failing_since, site


def _get_feed_parameters(feeds: Sequence[str]) -> dict[str, object]:
    return {"feeds": json.dumps(feeds), "cutoff": format_timestamp(time.time() - RETENTION_SECONDS)}


def _get_key(url_id: str) -> bytes:
    return bytes.fromhex(url_id[:32])
