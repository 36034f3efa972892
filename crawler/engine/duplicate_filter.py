"""One request for each distinct URL, and one record for each input row."""

from collections.abc import Iterator

import msgspec
from msgspec.structs import replace

from crawler.core.record import InputRow, Record
from crawler.core.temporary_database import open_temporary_database

_encode = msgspec.json.Encoder().encode
_decode_row = msgspec.json.Decoder(InputRow).decode
_decode_record = msgspec.json.Decoder(Record).decode

_SCHEMA = (
    # By host first: lists are often sorted by host, which keeps the inserts close together.
    "CREATE TABLE seen (host, id, PRIMARY KEY (host, id)) WITHOUT ROWID",
    "CREATE TABLE records (id UNIQUE, record)",
    "CREATE TABLE waiting_rows (id, row)",
    "CREATE INDEX by_id ON waiting_rows (id)",
)


class DuplicateFilter:
    def __init__(self) -> None:
        self.expects_rows = True  # While true, records are kept for duplicates still to come.
        self._has_waiting_rows = False
        self._database = open_temporary_database()
        for statement in _SCHEMA:
            self._database.execute(statement)

    def close(self) -> None:
        self._database.close()

    def add_url(self, host: str, url_id: str) -> bool:
        """Returns whether the URL is new."""
        insert = "INSERT OR IGNORE INTO seen VALUES (?, ?)"
        return self._database.execute(insert, (host, bytes.fromhex(url_id[:32]))).rowcount > 0

    def add_duplicate(self, row: InputRow, url_id: str) -> Record | None:
        """The URL's record if it has one already. Otherwise `row` waits for `distribute_record`."""
        query = "SELECT record FROM records WHERE id = ?"
        if found := self._database.execute(query, (url_id,)).fetchone():
            return _decode_record(found[0])
        self._has_waiting_rows = True
        self._database.execute("INSERT INTO waiting_rows VALUES (?, ?)", (url_id, _encode(row)))
        return None

    def distribute_record(self, row: InputRow, record: Record) -> Iterator[Record]:
        """A copy of `record` for `row`, and for each duplicate of it that is waiting."""
        execute = self._database.execute
        if self.expects_rows:
            execute("INSERT INTO records VALUES (?, ?)", (record.id, _encode(record)))
        if self._has_waiting_rows:
            for (data,) in execute("SELECT row FROM waiting_rows WHERE id = ?", (record.id,)):
                yield copy_for_row(_decode_row(data), record)
        yield copy_for_row(row, record)


def copy_for_row(row: InputRow, record: Record) -> Record:
    return replace(
        record, url=row.url, list=row.list, line=row.line, meta=row.meta,
        depth=row.depth, referrer=row.referrer,
    )  # fmt: skip
