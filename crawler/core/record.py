"""An entry of a list, and its one output record. docs/output.md describes the fields."""

from datetime import UTC, datetime
from typing import Any, Literal

import msgspec

ErrorCode = Literal[
    "invalid_url",
    "robots",
    "private_address",
    "dns",
    "connect",
    "tls",
    "timeout",
    "protocol",
    "too_many_redirects",
    "http_error",
    "rate_limited",
    "not_html",
    "no_title",
    "blocked",
    "soft_404",
    "parser_crash",
]
Cause = Literal[
    # Of `blocked`.
    "challenge",  # A bot check or a firewall.
    "login",  # A login wall or a paywall.
    "consent",  # A gate that asks for consent, an age or a region.
    "refusal",  # The server's own "403 Forbidden" page.
    # Of `soft_404`.
    "removed",  # The page says that it does not exist, or it leads to its site's home page.
    "placeholder",  # A parked domain, or a web server's default page.
    # Of `soft_404` or `robots`.
    "unavailable",  # Maintenance or a server error, which may pass.
    # Of `no_title`.
    "shell",  # An empty page, or an unfilled template, that scripts would fill.
    # Of `not_html`.
    "encrypted",
    "damaged",
    "too_large",
]
Change = Literal["new", "same", "changed", "gone", "failed"]
UrlState = Literal["live", "confirmed", "unconfirmed", "missing", "gone", "failing"]
TitleSource = Literal["title", "heading", "metadata", "rule"]
_Parts = list[str]  # Inside the classes below, `list` is a field.


class InputRow(msgspec.Struct, array_like=True, gc=False):
    url: str
    list: str | None
    line: int
    meta: dict[str, Any] | None = None
    source_host: str | None = None  # Of the sitemap or feed that named it, for the address rules.
    depth: int | None = None  # With --follow. Above 0, the row is a link and not in the list.
    referrer: str | None = None


class FailedSitemap(msgspec.Struct, frozen=True):
    list: str
    url: str
    cause: str


class Record(msgspec.Struct, kw_only=True, gc=False):
    id: str = ""
    url: str = ""
    list: str | None = None
    line: int = 0
    final_url: str | None = None
    status: int | None = None
    raw_title: str | None = None
    title: str | None = None
    removed: _Parts | None = None
    title_source: TitleSource | None = None
    confidence: float | None = None
    encoding: str | None = None
    truncated: bool | None = None
    error: ErrorCode | None = None
    detail: str | None = None
    fetched_at: str | None = None
    elapsed_ms: int | None = None
    etag: str | None = None
    last_modified: str | None = None
    change: Change | None = None
    previous_title: str | None = None
    meta: dict[str, Any] | None = None
    cause: Cause | None = None
    canonical: str | None = None
    noindex: bool | None = None
    content_type: str | None = None
    rendered: bool | None = None
    fingerprint: str | None = None
    text_length: int | None = None
    text_shrank: bool | None = None
    recipe: str | None = None
    description: str | None = None
    language: str | None = None
    published_at: str | None = None
    site_name: str | None = None
    text: str | None = None
    failing_since: str | None = None
    depth: int | None = None
    referrer: str | None = None
    url_state: UrlState | None = None
    redirects: _Parts | None = None
    sibling_count: int | None = None

    def to_dict(self) -> dict[str, Any]:
        return msgspec.structs.asdict(self)


def format_timestamp(seconds: float) -> str:
    """RFC 3339 in UTC, of one width, so that these compare as text."""
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds")[:-6] + "Z"
