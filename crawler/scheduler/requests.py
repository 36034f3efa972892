"""What the frontier schedules. A request is queued again for each redirect and each retry."""

from typing import Any

import msgspec

from crawler.core.record import InputRow


def add_hash_route(url: str, fragment: str) -> str:
    return url + fragment if fragment.startswith(("#/", "#!")) else url


class Validators(msgspec.Struct, array_like=True, gc=False):
    url: str  # The final URL of the previous run. The validators apply to no other.
    etag: str | None
    last_modified: str | None


class ScheduledRequest(msgspec.Struct, kw_only=True, omit_defaults=True):
    """The state that the request, retry and redirect policies share."""

    url: str  # Of the next hop.
    host: str
    credentials: str | None = None
    validators: Validators | None = None
    cookies: tuple[tuple[str, str], ...] = ()
    fragment: str = ""  # The last one that a redirect named.
    obeys_robots: bool = True
    follows_redirects: bool = True
    is_retryable: bool = True
    is_schemeless: bool = False  # Listed without a scheme, and so far tried only over https.
    is_downgraded: bool = False  # It moved from https to http.
    is_uncompressed: bool = False  # Sent with `Accept-Encoding: identity`.
    redirects: tuple[str, ...] = ()  # Each target so far, with its hash route.
    retry_count: int = 0
    rejected_at: float = 0.0  # The time of its last 429 or 503.
    elapsed_seconds: float = 0.0  # On the network, over the redirects of this attempt.
    status: int | None = None  # Of the last redirect, or of the attempt that is being retried.
    last_attempt_at: str = ""  # A timestamp; the lowest goes first.

    @property
    def applicable_validators(self) -> Validators | None:
        return self.validators if self.validators and self.validators.url == self.url else None


class CrawlRequest(ScheduledRequest, kw_only=True, omit_defaults=True, gc=False):
    """One distinct URL, which ends in a record."""

    row: InputRow
    id: str
    has_started: bool = False
    carried_links: list[str] = []  # Of pages that led on to another, as a frameset does.

    @property
    def routed_url(self) -> str:
        """`url` with its hash route (`#/a` or `#!a`), if it has one."""
        return add_hash_route(self.url, self.fragment or "".join(self.row.url.partition("#")[1:]))


class AuxiliaryRequest(ScheduledRequest, kw_only=True):
    """For robots.txt, a sitemap, or a resource of a rendered page. It precedes crawl requests."""

    max_bytes: int
    method: str = "GET"
    headers: dict[str, str] = {}
    body: bytes | None = None
    waiter: Any = None  # The future that receives its slot.
