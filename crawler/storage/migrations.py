"""Everything that is specific to files of formats 1 and 2."""

from collections.abc import Container, Iterable, Iterator
from typing import Any

import msgspec
from msgspec.structs import replace

from crawler.core.addresses import get_registered_domain
from crawler.core.record import Cause, Record
from crawler.core.urls import get_host
from crawler.storage.stand_ins import UNMEASURED_LENGTH, StandIn

# The script at index N upgrades a history from `PRAGMA user_version` N to N + 1.
HISTORY_MIGRATIONS = (
    """CREATE TABLE pages (key BLOB UNIQUE, tried_at TEXT, recipe TEXT, record BLOB);
       CREATE TABLE runs (started_at TEXT PRIMARY KEY, size INTEGER, kept_as TEXT);""",
    # `recipe` moved into the record. Dropping its column would rewrite the whole file.
    """ALTER TABLE pages ADD COLUMN changed_at TEXT;
       CREATE TABLE profiles (site TEXT PRIMARY KEY, profile BLOB);""",
    # `generation` counts finished runs, for pruning. `site` is the key of the page's profile.
    """ALTER TABLE pages ADD COLUMN state TEXT;
       ALTER TABLE pages ADD COLUMN pending_title TEXT;
       ALTER TABLE pages ADD COLUMN failing_since TEXT;
       ALTER TABLE pages ADD COLUMN is_deleted INTEGER DEFAULT 0;
       ALTER TABLE pages ADD COLUMN site TEXT;
       ALTER TABLE pages ADD COLUMN generation INTEGER DEFAULT 0;
       CREATE TABLE unresponsive_hosts (host TEXT PRIMARY KEY, tried_at TEXT);
       CREATE TABLE counters AS SELECT 1 AS generation;""",
)

# Format 1 had no `cause`. These are the prefixes of the `detail` that it wrote instead.
_FORMAT_1_CAUSES: dict[str, Cause] = {
    "a bot check or a firewall": "challenge",
    "a consent wall": "consent",
    "a login wall": "login",
    "the server's own error page refuses": "refusal",
    "the page says that it does not exist": "removed",
    "the domain is parked": "placeholder",
    "the page only reports a server error": "unavailable",
    "robots.txt is unavailable": "unavailable",
    "the page is an empty shell": "shell",
}


def migrate_record(record: Record, line: bytes) -> None:
    if (detail := record.detail) and b'"cause":' not in line:
        causes = (cause for prefix, cause in _FORMAT_1_CAUSES.items() if detail.startswith(prefix))
        record.cause = next(causes, None)


def migrate_stand_ins(
    stand_ins: list[StandIn], collapsed_hosts: dict[str, str], started_at: str
) -> list[StandIn]:
    """Format 1 named only a title for each host, and neither format verified its stand-ins."""
    stand_ins = stand_ins or [
        StandIn(title, "", get_registered_domain(host), UNMEASURED_LENGTH)
        for host, title in collapsed_hosts.items()
    ]
    return [replace(each, found_at=started_at, is_provisional=True) for each in stand_ins]


def is_resumable(record: Record, results_format: int) -> bool:
    """Format 1 took the words around a URL for part of it. That line now gives another entry."""
    if results_format > 1 or record.error is None:
        return True
    return record.error != "invalid_url" and " " not in record.url


def was_exported(record: Record, results_format: int, collapsed_hosts: Container[str]) -> bool:
    """False if the export of that format may have left this URL's document untouched.

    Format 1 deleted nothing, and skipped the changed titles of a collapsed host.
    """
    if results_format > 1:
        return True
    return not (
        record.error or (record.change == "changed" and get_host(record.url) in collapsed_hosts)
    )


def migrate_export_state(lines: Iterable[bytes]) -> Iterator[tuple[Any, ...]]:
    """Version 1 of --save-state knew only `url` and `title`, and also listed deleted documents."""
    decoder = msgspec.json.Decoder(tuple[str, str, str, str | None, str | None, bool])
    for document_id, _, url, title, address, is_indexed in map(decoder.decode, lines):
        if is_indexed:
            body = title and msgspec.json.encode({"url": url, "title": title})
            yield document_id, url, None, address, title, body, None
