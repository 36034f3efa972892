"""The documents of an index, and the pending changes that bring it in line with a run's results.

`documents` is an outbox: `compute_diff` writes the intended content and sets `pending`, and
`acknowledge_changes` clears it. `export` keeps the table in a temporary database and `sync` in its
state file. Every table is ordered by id, so joins are sequential and memory is flat.
"""

import logging
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing

from crawler.core.record import Record
from crawler.core.urls import get_host
from crawler.indexing.formats import Change
from crawler.indexing.options import ExportOptions
from crawler.indexing.outcomes import ChangeCounts, Outcome
from crawler.indexing.results_reader import ResultsReader, TitleGetter, get_document_id
from crawler.indexing.state_file import StateRow, is_state_file, read_state

logger = logging.getLogger(__name__)

MIN_LARGE_HOST_SIZE = 30  # In documents.
_MAX_WARNINGS = 50  # Of held hosts, and of held URLs.
_MAX_BATCH_SIZE = 5000
_MAX_BATCH_BYTES = 5 * 2**20

# `body` is null if the indexed content is unknown. Duplicates share `address` and `title`.
_COLUMNS = "id, url, list, address, title, body"
_DOCUMENTS = f"documents ({_COLUMNS}, due_since, pending, PRIMARY KEY (id)) WITHOUT ROWID"
_CURRENT = f"current ({_COLUMNS}, outcome, had_title, position, PRIMARY KEY (id)) WITHOUT ROWID"
_UPSERTS = f"outcome = {Outcome.UPSERT}"
_KEEPS = f"outcome > {Outcome.UPSERT} AND outcome < {Outcome.DUPLICATE}"
_DELETES = f"outcome >= {Outcome.DUPLICATE}"
_PREFERENCE = "url IS NOT address, length(url), url"  # Independent of the order of the records.
_MARK_DUPLICATES = f"""
    UPDATE current SET outcome = {Outcome.DUPLICATE} WHERE id IN (
        SELECT id FROM (
            SELECT id, row_number() OVER (PARTITION BY address, title ORDER BY {_PREFERENCE}, id)
            AS rank FROM current WHERE {_UPSERTS}
        ) WHERE rank > 1
    ) OR {_UPSERTS} AND (address, title) IN (
        -- A document that is kept while its URL fails or has no record still represents the page.
        SELECT d.address, d.title FROM documents d LEFT JOIN current USING (id)
        WHERE d.body NOTNULL AND coalesce({_KEEPS}, TRUE)
    )"""
_QUEUE_UPSERTS = f"""
    REPLACE INTO documents SELECT id, c.url, c.list, c.address, c.title, c.body, NULL,
        CASE WHEN c.body IS NOT d.body OR pending NOTNULL THEN {Outcome.UPSERT} END
    FROM current c LEFT JOIN documents d USING (id)
    WHERE ({_UPSERTS} OR {_KEEPS} AND c.body NOTNULL AND d.body ISNULL)
        AND (c.url, c.list, c.address, c.title, c.body, NULL, NULL)
        IS NOT (d.url, d.list, d.address, d.title, d.body, due_since, pending)"""
# A major host exceeds the limit on its own; others are held only if they exceed it together.
_FIND_HELD_HOSTS = f"""
    CREATE TEMP TABLE held_hosts AS WITH hosts AS (
        SELECT get_host(d.url) AS host, count(*) AS size,
            total({_DELETES} AND due_since >= :cutoff) AS due
        FROM documents d LEFT JOIN current USING (id) GROUP BY host
    ), rated AS (
        SELECT *, sum(size) OVER () AS index_size, due / size > :limit
            AND (size >= {MIN_LARGE_HOST_SIZE} OR due / sum(size) OVER () > :limit) AS is_major
        FROM hosts
    ) SELECT host, size, CAST(due AS INTEGER) AS due, is_major FROM rated
    WHERE is_major OR due / size > :limit
        AND (SELECT total(due) FROM rated WHERE NOT is_major) / index_size > :limit"""
_IS_HELD = "due_since >= :cutoff AND get_host(documents.url) IN (SELECT host FROM held_hosts)"


class IndexDiff:
    def __init__(self, database: sqlite3.Connection, options: ExportOptions) -> None:
        self._database, self._execute, self._options = database, database.execute, options
        database.create_function("get_host", 1, get_host, deterministic=True)
        self._execute(f"CREATE TABLE IF NOT EXISTS {_DOCUMENTS}")
        self._execute(f"CREATE TEMP TABLE {_CURRENT}")
        self._execute("CREATE TEMP TABLE absent (id PRIMARY KEY) WITHOUT ROWID")
        self._guard = {"limit": options.delete_limit, "cutoff": 0.0}
        self._assumption: str | None = None
        self._record_count = 0

    def assume_indexed(self, condition: str = "TRUE") -> None:
        """`documents` may be incomplete: count each URL that once had a title as indexed."""
        self._assumption = condition

    def load_baseline(self, older: ResultsReader) -> None:
        """Fill `documents` from a saved state, or with what an export of older results loaded."""
        if is_state_file(older.path):
            insert = "REPLACE INTO documents VALUES (?, ?, ?, ?, ?, ?, ?, NULL)"
            self._database.executemany(insert, read_state(older.path, older.name))
            return
        self._load_results(older)
        has_gap = older.summary is not None and older.gap is not None
        if self._options.unique:  # An entry that failed or was not reached may be the indexed one.
            self._execute(_MARK_DUPLICATES)
            self._execute(
                f"""UPDATE current SET body = NULL WHERE {_UPSERTS}
                AND (? OR title IN (SELECT title FROM current WHERE {_KEEPS}))""",
                [has_gap],
            )
        self._execute(
            f"""INSERT INTO documents SELECT {_COLUMNS}, NULL, NULL FROM current
            WHERE title NOTNULL AND NOT {_DELETES}"""
        )
        self._execute(f"INSERT INTO absent SELECT id FROM current WHERE {_DELETES}")
        self._execute("DELETE FROM current")
        self.assume_indexed("TRUE" if has_gap else f"outcome != {Outcome.NOINDEX}")

    def compute_diff(self, results: ResultsReader) -> None:
        self._load_results(results, None if results.has_history else self._get_indexed_title)
        if self._assumption:
            self._execute(
                f"""INSERT OR IGNORE INTO documents (id, url, list) SELECT id, url, list
                FROM current WHERE had_title AND id NOT IN absent AND {self._assumption}"""
            )
        self._database.create_function("is_unlisted", 2, results.is_unlisted)
        self._execute(
            f"""INSERT INTO current (id, outcome) SELECT id, {Outcome.UNLISTED} FROM documents d
            WHERE CASE WHEN EXISTS (SELECT 1 FROM current WHERE id = d.id) THEN FALSE
                ELSE is_unlisted(list, url) END"""
        )
        if self._options.unique:
            self._execute(_MARK_DUPLICATES)
        self._execute(
            f"""UPDATE documents SET due_since = iif({_DELETES}, ?, NULL) FROM current
            WHERE current.id = documents.id AND ({_DELETES}) = (due_since ISNULL)""",
            [results.timestamp],
        )
        has_due = self._execute("SELECT 1 FROM documents WHERE due_since NOTNULL").fetchone()
        if has_due and self._options.delete:  # First, or new documents would dilute the fractions.
            self._queue_deletions(results.timestamp)
            self._report_held(results.counts)
        self._execute(_QUEUE_UPSERTS)
        self._count_changes(results.counts)

    def is_empty(self) -> bool:
        return self._execute("SELECT 1 FROM documents").fetchone() is None

    def is_blocked(self) -> bool:
        """Given held deletions: whether they span the index, or every host that has a change."""
        query = """SELECT EXISTS (SELECT 1 FROM held_hosts WHERE NOT is_major) OR NOT EXISTS (
            SELECT 1 FROM documents WHERE pending NOTNULL
            AND (pending OR get_host(url) NOT IN (SELECT host FROM held_hosts)))"""
        return bool(self._execute(query).fetchone()[0])

    def sample_acknowledged(self, sample_size: int) -> tuple[int, list[str]]:
        """How many documents the index is known to contain, and some of their ids."""
        source = "FROM documents WHERE pending ISNULL AND body NOTNULL"
        [document_count] = self._execute(f"SELECT count(*) {source}").fetchone()
        rows = self._execute(f"SELECT id {source} ORDER BY random() LIMIT ?", [sample_size])
        return document_count, [id_ for (id_,) in rows]

    def requeue_documents(self) -> None:
        """Queue every known document again, except those that are due for deletion."""
        self._execute("UPDATE documents SET body = NULL WHERE due_since NOTNULL AND pending ISNULL")
        self._execute("UPDATE documents SET pending = 0 WHERE body NOTNULL AND pending ISNULL")

    def iter_pending(self) -> Iterator[list[Change]]:
        """Batches of changes, upserts first. No cursor stays open between batches."""
        for comparison in "=>":
            query = f"""SELECT id, url, body, pending FROM documents
                WHERE id > ? AND pending {comparison} {Outcome.UPSERT} ORDER BY id"""
            last_id = ""
            while batch := self._read_batch(query, last_id):
                yield batch
                last_id = batch[-1].id

    def _read_batch(self, query: str, last_id: str) -> list[Change]:
        batch, byte_count = [], 0
        with closing(self._execute(query, [last_id])) as rows:
            for id_, url, body, pending in rows:
                reason = Outcome(pending).name.lower() if pending else None
                batch.append(Change(id_, url, None if reason else body, reason))
                byte_count += len(body or b"")
                if len(batch) == _MAX_BATCH_SIZE or byte_count >= _MAX_BATCH_BYTES:
                    break
        return batch

    def iter_held(self) -> Iterator[Change]:
        """The deletions that --max-delete holds."""
        query = f"""SELECT id, documents.url, outcome FROM documents JOIN current USING (id)
            WHERE {_IS_HELD} AND {_DELETES} AND pending ISNULL ORDER BY documents.url"""
        for id_, url, outcome in self._execute(query, self._guard):
            yield Change(id_, url, None, Outcome(outcome).name.lower())

    def _report_held(self, counts: ChangeCounts) -> None:
        query = "SELECT due, size, host, :limit FROM held_hosts ORDER BY due DESC, host"
        message = "holding the deletion of %d of the %d documents of %s, over --max-delete %g"
        for number, row in enumerate(self._execute(query, self._guard)):
            logger.log(logging.WARNING if number < _MAX_WARNINGS else logging.DEBUG, message, *row)
        for counts.held, change in enumerate(self.iter_held(), 1):
            level = logging.WARNING if counts.held <= _MAX_WARNINGS else logging.DEBUG
            logger.log(level, "held (%s): %s", change.reason, change.url)
        if counts.held:
            logger.warning("--verbose lists every held URL, and --max-delete 1 deletes them")

    def iter_state(self) -> Iterator[StateRow]:
        """What the index contains once every pending change is applied."""
        query = f"SELECT {_COLUMNS}, due_since FROM documents WHERE coalesce(pending, 0) = 0"
        return self._execute(query)

    def acknowledge_changes(self, changes: Sequence[Change]) -> None:
        execute_many = self._database.executemany
        upserted = [[change.id] for change in changes if change.body]
        execute_many("UPDATE documents SET pending = NULL WHERE id = ?", upserted)
        deleted = [[change.id] for change in changes if not change.body]
        execute_many("DELETE FROM documents WHERE id = ?", deleted)

    def get_upsert_position(self, document_id: str) -> int | None:
        """The position from 1, among the records, of the one that a pending upsert came from."""
        query = (
            "SELECT position FROM current JOIN documents USING (id) WHERE id = ? AND pending = 0"
        )
        row = self._execute(query, [document_id]).fetchone()
        return row[0] if row else None

    def _count_changes(self, counts: ChangeCounts) -> None:
        query = """SELECT outcome, pending, position NOTNULL, count(*)
            FROM current FULL JOIN documents USING (id) GROUP BY 1, 2, 3"""
        counts.skipped[Outcome.DUPLICATE] += self._record_count
        for outcome, pending, has_record, row_count in self._execute(query):
            counts.skipped[Outcome.DUPLICATE] -= row_count * has_record
            if pending == Outcome.UPSERT:
                counts.upserted += row_count
            elif pending:
                counts.deleted[Outcome(pending)] += row_count
            elif has_record:
                counts.skipped[Outcome(outcome)] += row_count
            elif outcome is None and self._options.delete:
                counts.retained += row_count

    def _get_indexed_title(self, record: Record) -> str | None:
        query = "SELECT title FROM documents WHERE id = ? AND body NOTNULL"
        row = self._execute(query, [get_document_id(record, self._options.id_from)]).fetchone()
        return row[0] if row else None

    def _queue_deletions(self, timestamp: float) -> None:
        self._guard["cutoff"] = timestamp - self._options.expiry_seconds
        self._execute(_FIND_HELD_HOSTS, self._guard)
        self._execute(
            f"""UPDATE documents SET pending = outcome FROM current WHERE due_since NOTNULL
            AND current.id = documents.id AND {_DELETES} AND NOT ({_IS_HELD})""",
            self._guard,
        )

    def _load_results(self, results: ResultsReader, get_title: TitleGetter | None = None) -> None:
        """Where several records share an id, the lowest outcome wins, then the last capture."""
        results.find_stand_ins(get_title)
        self._execute(f"CREATE TEMP TABLE unsorted ({_COLUMNS}, outcome, had_title)")
        insert = "INSERT INTO unsorted VALUES (?, ?, ?, ?, ?, ?, ?, ?)"
        self._record_count = self._database.executemany(insert, results.iter_rows()).rowcount
        self._execute(
            f"""INSERT OR IGNORE INTO current SELECT *, rowid FROM unsorted
            ORDER BY id, outcome, {_PREFERENCE}, rowid DESC"""
        )
        self._execute("DROP TABLE unsorted")
