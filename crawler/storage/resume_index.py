"""What an unfinished output already holds. The file itself is the only record of progress."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from crawler.core.record import InputRow, Record
from crawler.core.temporary_database import open_temporary_database
from crawler.storage.results import decode_record, read_lines
from crawler.storage.statistics import RunStatistics

_SENTINEL = (2**62, 0, "")


class CorruptLineError(Exception):
    pass


class ResumeIndex:
    def __init__(self, path: Path, lists: Sequence[str], statistics: RunStatistics) -> None:
        """Adds each record to `statistics`. Raises CorruptLineError for a line that is none."""
        self._path = path
        self._list_indexes: dict[str | None, int] = {name: i for i, name in enumerate(lists)}
        self._database = open_temporary_database()
        self._database.execute("CREATE TABLE records (list, line, url, key, offset)")
        rows = self._read_rows(statistics)
        self._database.executemany("INSERT INTO records VALUES (?, ?, ?, ?, ?)", rows)
        self._database.execute("CREATE INDEX by_key ON records (key)")
        self._cursor = self._database.execute(
            "SELECT list, line, url FROM records WHERE line ORDER BY 1, 2"
        )
        self._next_row = next(self._cursor, _SENTINEL)
        self._position = (-1, 0)
        self._urls_at_position: Counter[str] = Counter()  # A sitemap has many entries a line.

    def close(self) -> None:
        self._database.close()

    def consume_row(self, row: InputRow) -> bool:
        """Whether `row` has its record. Call it once for each row, in the order of the lists."""
        position = (self._list_indexes[row.list], row.line)
        if position != self._position:
            self._position = position
            self._urls_at_position.clear()
            while (next_position := self._next_row[:2]) <= position:
                if next_position == position:
                    self._urls_at_position[self._next_row[2]] += 1
                self._next_row = next(self._cursor, _SENTINEL)
        self._urls_at_position[row.url] -= 1
        return self._urls_at_position[row.url] >= 0

    def find_record(self, url_id: str) -> Record | None:
        query = "SELECT offset FROM records WHERE key = ?"
        for (offset,) in self._database.execute(query, (_get_key(url_id),)):
            with self._path.open("rb") as file:
                file.seek(offset)
                if (record := decode_record(file.readline())) and record.id == url_id:
                    return record
        return None

    def _read_rows(self, statistics: RunStatistics) -> Iterator[tuple[int, int, str, int, int]]:
        offset = 0
        for line, record in read_lines(self._path):
            if record is None or record.list not in self._list_indexes or line[-1:] != b"\n":
                raise CorruptLineError
            statistics.add_record(record)
            # Line 0 matches no row: a followed link has the position of its site's listed URL.
            position = self._list_indexes[record.list], 0 if record.depth else record.line
            yield *position, record.url, _get_key(record.id), offset
            offset += len(line)


def _get_key(url_id: str) -> int:
    return int(url_id[:15], 16)
