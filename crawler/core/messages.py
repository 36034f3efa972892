"""What the HTTP client and the extraction workers receive, and what the client returns."""

from typing import IO, Literal

import msgspec

from crawler.core.record import Cause, ErrorCode
from crawler.core.rules import TitleRule

CHALLENGE_STATUSES = (403, 503)  # The only error statuses whose body is read.

type Method = Literal["best", "classic"]


class Request(msgspec.Struct, gc=False):
    url: str
    host: str
    timeout: float
    headers: dict[str, str]
    cookies: tuple[tuple[str, str], ...] = ()  # (URL, Set-Cookie value) for the redirect chain.
    max_bytes: int | None = None  # If set: read this many bytes of any type, and all headers.
    method: str = "GET"
    body: bytes | None = None
    keeps_headers: bool = False  # Fill `Response.headers`.


class Response(msgspec.Struct, gc=False):
    status: int = 0  # 0 for content that did not arrive over HTTP.
    body: bytes = b""  # Still compressed.
    content_type: str | None = None
    content_encoding: str | None = None
    etag: str | None = None
    last_modified: str | None = None
    location: str | None = None
    retry_after: str | None = None
    content_disposition: str | None = None
    robots_tags: tuple[str, ...] = ()  # Each X-Robots-Tag header.
    refresh: str | None = None
    cookies: tuple[str, ...] = ()
    headers: tuple[tuple[str, str], ...] = ()  # Only with `keeps_headers` or `max_bytes`.
    length: int | None = None  # The Content-Length header.
    file: IO[bytes] | None = None  # Holds a document's body instead of `body`. The owner closes it.
    is_truncated: bool = False  # The body exceeds our size limit.
    is_incomplete: bool = False  # The transfer ended before the body did.
    url: str = ""  # After redirects; set by `Downloader.fetch`.


class FetchError(msgspec.Struct, frozen=True, gc=False):
    error: ErrorCode
    detail: str
    is_transient: bool = False
    is_unanswered: bool = False  # No byte arrived from the server.
    status: int | None = None
    cause: Cause | None = None
    is_client_side: bool = False  # Our resolver, network or proxy failed, not the host.


class ExtractionRequest(msgspec.Struct, gc=False):
    """A response, and the settings that its extraction depends on."""

    response: Response
    url: str | None = None  # After redirects.
    rule: TitleRule | None = None
    method: Method = "best"
    agent: str = "title-crawler"  # The product token that robots directives address.
    documents: bool = True  # False with --no-documents.
    include_text: bool = False
    include_links: bool = False
    is_rendered: bool = False  # The body is the DOM that a browser built.
    is_text: bool = False  # Already decoded: the body is UTF-8, whatever the page declares.
