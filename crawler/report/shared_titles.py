"""The titles that many pages share, counted exactly in bounded memory.

A counting filter finds the few titles that may repeat, so that only those are grouped in SQL.
"""

import sqlite3
from typing import NamedTuple

import msgspec
from msgspec.msgpack import decode

from crawler.report.records import ReportRecord

MIN_PAGES = 3
MAX_TITLES = 50
_FILTER_SIZE = 2**22  # Slot 0 is extra, for records without a title.

_Columns = tuple[list[int], list[msgspec.Raw], list[int], list[msgspec.Raw]]  # Decoded on demand.


class SharedTitle(NamedTuple):
    title: str
    page_count: int
    host_count: int
    first_host: str


class SharedTitleCounter:
    def __init__(self, database: sqlite3.Connection) -> None:
        self._database, self._filter = database, bytearray(_FILTER_SIZE + 1)
        database.execute("CREATE TABLE batches (columns)")
        database.execute("CREATE TABLE titles (title, page, host)")

    def add_records(self, records: list[ReportRecord], hosts: list[str]) -> None:
        counts, titles = self._filter, [record.title for record in records]
        slots = [hash(title) % _FILTER_SIZE + 1 if title else 0 for title in titles]
        for slot in slots:
            if slot and counts[slot] < MIN_PAGES:
                counts[slot] += 1
        pages = [hash(record.final_url or record.url) for record in records]
        columns = msgspec.msgpack.encode((slots, titles, pages, hosts))
        self._database.execute("INSERT INTO batches VALUES (?)", [columns])

    def find_shared_titles(self) -> list[SharedTitle]:
        counts, decoder = self._filter, msgspec.msgpack.Decoder(_Columns)
        for (columns,) in self._database.execute("SELECT columns FROM batches"):
            slots, titles, pages, hosts = decoder.decode(columns)
            indexes = [index for index, slot in enumerate(slots) if counts[slot] == MIN_PAGES]
            self._database.executemany(
                "INSERT INTO titles VALUES (?, ?, ?)",
                [(decode(titles[i]), pages[i], decode(hosts[i])) for i in indexes],
            )
        query = """SELECT title, count(DISTINCT page) AS pages, count(DISTINCT host), min(host)
            FROM titles GROUP BY title HAVING pages >= ? ORDER BY pages DESC, title LIMIT ?"""
        return [SharedTitle(*row) for row in self._database.execute(query, (MIN_PAGES, MAX_TITLES))]
