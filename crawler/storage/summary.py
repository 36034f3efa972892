"""NAME.summary.json: how a run went, and what is needed to resume it."""

from pathlib import Path

import msgspec

from crawler.core.errors import UsageError, format_newer_version
from crawler.core.files import get_sidecar_path, write_atomically
from crawler.core.record import FailedSitemap
from crawler.core.version import __version__
from crawler.storage.migrations import migrate_stand_ins
from crawler.storage.stand_ins import StandIn

FORMAT = 3


class HostCounts(msgspec.Struct):
    records: int
    failed: int


class Cut(msgspec.Struct):
    host: str
    limit: str
    links: int  # How many were not followed.
    example: str


class Summary(msgspec.Struct, kw_only=True):
    format: int = FORMAT
    version: str = __version__
    finished: bool = False
    exit_code: int | None = None
    started_at: str
    ended_at: str | None = None
    elapsed_seconds: float = 0.0
    lists: list[str] = []
    incomplete_lists: list[str] = []  # Not read whole, so what they lack may still be listed.
    feeds: list[str] = []  # Lists that hold only recent items, so what they lack is not unlisted.
    failed_sitemaps: list[FailedSitemap] = []
    lists_digest: str | None = None
    recipe: str = ""
    history_signature: str | None = None  # Of the history as this run left it.
    size: int = 0  # Of the results file, in bytes.
    records: int = 0
    failed: int = 0
    errors: dict[str, int] = {}
    changes: dict[str, int] = {}
    collapsed_hosts: dict[str, str] = {}  # Each with the title of its commonest stand-in.
    stand_ins: list[StandIn] = []  # Of this run, then of earlier ones.
    hosts: dict[str, HostCounts] = {}
    hosts_omitted: int = 0
    incomplete_hosts: set[str] = set()  # That --follow may not have covered, without "www.".
    cuts: list[Cut] | None = None  # Where a limit ended --follow; None without that option.
    failed_hosts: dict[str, str] = {}  # Each host in an outage, with its commonest error.
    unused_rules: dict[str, str] = {}  # Each pattern that matched nothing, with the cause.


class _FormatHeader(msgspec.Struct):
    format: int


def get_summary_path(results: Path) -> Path:
    return get_sidecar_path(results, ".summary.json")


def read_summary(results: Path) -> Summary | None:
    """The summary beside `results`, or None if there is none of ours."""
    path = get_summary_path(results)
    try:
        text = path.read_bytes()
        if msgspec.json.decode(text, type=_FormatHeader).format > FORMAT:
            raise UsageError(format_newer_version(path))
        summary = msgspec.json.decode(text, type=Summary)
    except FileNotFoundError, msgspec.DecodeError:
        return None
    if summary.format < FORMAT:
        summary.stand_ins = migrate_stand_ins(
            summary.stand_ins, summary.collapsed_hosts, summary.started_at
        )
    return summary


def write_summary(results: Path, summary: Summary) -> None:
    with write_atomically(get_summary_path(results)) as file:
        file.write(msgspec.json.format(msgspec.json.encode(summary)) + b"\n")
