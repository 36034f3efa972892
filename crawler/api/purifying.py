"""`purify()` and `purify_pages()`: titles without a network."""

import os
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from html import escape
from pathlib import Path
from typing import Any

from crawler.content.media_types import detect_media_type
from crawler.core.errors import UsageError
from crawler.core.messages import ExtractionRequest, Method, Response
from crawler.core.rules import Rules, load_rules
from crawler.extraction.read import read_batch
from crawler.titles.model import load_model
from crawler.titles.profile_cache import ProfileCache
from crawler.titles.result import ExtractionResult
from crawler.titles.site_profile import SiteProfile
lazy from crawler.extraction.process import extract_document

LOOKAHEAD_PAGES = 2_000

type RulesPath = str | os.PathLike[str] | None


def purify(
    html: bytes | str,
    url: str | None = None,
    content_type: str | bytes | None = None,
    *,
    method: Method = "best",
    rules: RulesPath = None,
    text: bool = False,
) -> ExtractionResult:
    """Find a page's own title, without the site's name and keywords. No page makes it raise.

    `url` is the URL after redirects, and `content_type` the HTTP header. `rules` is a rules file,
    whose patterns are matched against `url`. `text` fills the result's main text.
    """
    result = _extract_page(html, url, content_type, method, _load_settings(method, rules), text)
    result.features = None
    return result


def purify_pages(
    pages: Iterable[Mapping[str, Any]],
    *,
    method: Method = "best",
    rules: RulesPath = None,
    text: bool = False,
) -> Iterator[ExtractionResult]:
    """Like `purify`, but compare each page with its site's other pages. Yields in input order.

    Each mapping has `html` or `raw_title`, and optionally `url` and `content_type`. At most
    LOOKAHEAD_PAGES results are buffered, and no HTML.
    """
    return _generate_results(iter(pages), method, _load_settings(method, rules), text)


def _generate_results(
    pages: Iterator[Mapping[str, Any]], method: Method, rules: Rules, include_text: bool
) -> Iterator[ExtractionResult]:
    profiles = ProfileCache()
    pending: deque[tuple[ExtractionResult, SiteProfile | None]] = deque()

    def finish_oldest() -> ExtractionResult:
        result, profile = pending.popleft()
        if profile and result.features:
            profiles.rerank_page(result, result.features, profile)
        result.features = None
        return result

    for index, page in enumerate(pages):
        if not isinstance(page, Mapping) or not ("html" in page or "raw_title" in page):
            while pending:
                yield finish_oldest()
            raise UsageError(f"pages[{index}] must be a mapping with 'html' or 'raw_title'")
        html, url, content_type = page.get("html"), page.get("url"), page.get("content_type")
        url = url if isinstance(url, str) else None  # A data frame has NaN for a missing value.
        if is_bare_title := not isinstance(html, str | bytes | bytearray | memoryview):
            text = page.get("raw_title")
            html = f"<title>{escape(text if isinstance(text, str) else '')}</title>"
            content_type = "text/html"
        result = _extract_page(html, url, content_type, method, rules, include_text)
        if is_bare_title:
            result.encoding = result.content_type = result.fingerprint = result.text_length = None
        site_url, features = url or result.canonical, result.features
        pending.append((result, profiles.add_page(site_url, features) if features else None))
        if len(pending) > LOOKAHEAD_PAGES:
            yield finish_oldest()
    while pending:
        yield finish_oldest()


def _extract_page(
    html: Any,
    url: str | None,
    content_type: object,
    method: Method,
    rules: Rules,
    include_text: bool,
) -> ExtractionResult:
    if isinstance(content_type, bytes):  # As Scrapy has its headers.
        content_type = content_type.decode("latin-1")
    is_text = isinstance(html, str)
    response = Response(
        body=html.encode(errors="replace") if is_text else bytes(html),
        content_type=content_type if isinstance(content_type, str) else None,
    )
    request = ExtractionRequest(response, url, rules.get_title_rule(url), method, is_text=is_text)
    request.include_text = include_text
    if not is_text and detect_media_type(response.content_type, response.body).is_document:
        return extract_document(request)
    return read_batch([request])[0]


def _load_settings(method: Method, path: RulesPath) -> Rules:
    """Validate `method`, and return the rules. Their file is parsed again only if it changed."""
    if method not in ("best", "classic"):
        raise UsageError(f"method must be 'best' or 'classic', not {method!r}")
    load_model()  # Unusable weights are a usage error, not an error of each page.
    if not path:
        return _load_cached_rules(None)
    try:
        status = Path(path).stat()
    except OSError:
        return load_rules(os.fspath(path))  # Its error names the cause.
    return _load_cached_rules(os.fspath(path), status.st_ino, status.st_mtime_ns, status.st_size)


@lru_cache(maxsize=8)
def _load_cached_rules(file: str | None, *_version: int) -> Rules:
    return load_rules(file)
