"""Outcomes and title templates by host, on disk because a list may have as many hosts as URLs."""

import sqlite3
from collections import Counter
from typing import NamedTuple

from crawler.report.records import ReportRecord
from crawler.titles.text import collapse_whitespace

LOW_CONFIDENCE = 0.7
MAX_WORST_HOSTS = 10
MIN_TEMPLATE_TITLES = 10
MAX_TEMPLATE_HOSTS = 200
MAX_TEMPLATES_PER_HOST = 3
PLACEHOLDER = "\ufffc"
_MAX_BUFFERED_COUNTS = 20_000


class HostRow(NamedTuple):
    name: str
    record_count: int
    failure_count: int
    low_confidence_count: int
    commonest_error: str | None


class Template(NamedTuple):
    host: str
    title_count: int  # Of the host.
    page_count: int  # That match the template.
    text: str  # `<title>` with PLACEHOLDER for the title. Empty if it lacks the title.


class HostCounter:
    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database
        self._counts: dict[str, Counter[tuple[str, str]]] = {
            "templates": Counter(),  # Of each record without an error.
            "problems": Counter(),  # The error, or "" for low confidence.
        }
        for table in self._counts:
            database.execute(f"CREATE TABLE {table} (host, value, count)")

    def add_records(self, records: list[ReportRecord], hosts: list[str]) -> None:
        pairs = list(zip(hosts, records, strict=True))
        self._counts["templates"].update(
            [(host, _get_template(record)) for host, record in pairs if not record.error]
        )
        self._counts["problems"].update(
            [
                (host, record.error or "")
                for host, record in pairs
                if record.error
                or (record.confidence is not None and record.confidence < LOW_CONFIDENCE)
            ]
        )
        if sum(map(len, self._counts.values())) >= _MAX_BUFFERED_COUNTS:
            self._flush_counts()

    def find_worst_hosts(self) -> list[HostRow]:
        """The hosts with the most records that failed or have low confidence."""
        self._flush_counts()
        query = """
            WITH worst AS (
                SELECT host, sum(count) AS total, sum(count * (value != '')) AS failed
                FROM problems GROUP BY host ORDER BY total DESC, host LIMIT ?
            ), titled AS (
                SELECT host, sum(count) AS titles FROM templates
                WHERE host IN (SELECT host FROM worst) GROUP BY host
            )
            SELECT host, failed + ifnull(titles, 0), failed, total - failed, (
                SELECT value FROM problems WHERE host = worst.host AND value != ''
                GROUP BY value ORDER BY sum(count) DESC, value LIMIT 1
            ) FROM worst LEFT JOIN titled USING (host) ORDER BY total DESC, host"""
        return [HostRow(*row) for row in self._database.execute(query, [MAX_WORST_HOSTS])]

    def find_templates(self) -> list[Template]:
        """The commonest of each large host, the largest host first."""
        self._flush_counts()
        query = """
            WITH large AS (
                SELECT host, sum(count) AS total FROM templates GROUP BY host
                HAVING total >= ? ORDER BY total DESC, host LIMIT ?
            ), ranked AS (
                SELECT host, total, sum(count) AS pages, value, row_number() OVER (
                    PARTITION BY host ORDER BY sum(count) DESC, value
                ) AS rank FROM templates JOIN large USING (host) GROUP BY host, value
            )
            SELECT host, total, pages, value FROM ranked
            WHERE rank = 1 OR rank <= ? AND pages > 1 ORDER BY total DESC, host, rank"""
        limits = MIN_TEMPLATE_TITLES, MAX_TEMPLATE_HOSTS, MAX_TEMPLATES_PER_HOST
        return [Template(*row) for row in self._database.execute(query, limits)]

    def _flush_counts(self) -> None:
        for table, counts in self._counts.items():
            rows = [
                (host, collapse_whitespace(value), count) for (host, value), count in counts.items()
            ]
            self._database.executemany(f"INSERT INTO {table} VALUES (?, ?, ?)", rows)
            counts.clear()


def _get_template(record: ReportRecord) -> str:
    raw_title, title = record.raw_title or "", record.title or PLACEHOLDER
    if title not in raw_title:  # It may have a no-break space where `title` has a space.
        raw_title = collapse_whitespace(raw_title)
        if title not in raw_title:
            return ""
    return raw_title.replace(title, PLACEHOLDER, 1)
