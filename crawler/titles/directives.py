"""What a page tells an index: its canonical URL, and whether it may be indexed."""

import re
from contextlib import suppress

from crawler.content.robots_tags import forbids_indexing
from crawler.core.messages import ExtractionRequest
from crawler.core.urls import InvalidUrl, resolve_url
from crawler.titles.html_document import HtmlDocument
from crawler.titles.result import ExtractionResult

_META_OR_LINK_TAG = re.compile(r"<(?i:meta|link)\s[^>]*")


def fill_directives(
    result: ExtractionResult, document: HtmlDocument, html: str, request: ExtractionRequest
) -> None:
    """Sets `noindex` and `canonical`. `document` may be a prefix of `html`."""
    agent = request.agent.lower()
    if document.is_prefix:
        # Only the parser can tell whether such a tag is inside a comment or a script.
        tags = "".join(_META_OR_LINK_TAG.findall(html, document.source_length)).lower()
        if any(name in tags for name in ("robots", "canonical", agent)):
            document = HtmlDocument(html, document.url)
    values = [*document.meta.get("robots", ()), *document.meta.get(agent, ())]
    result.noindex = forbids_indexing([*values, *request.response.robots_tags], agent)
    if href := document.canonical.strip():
        with suppress(InvalidUrl, ValueError):
            base = "" if href.startswith("http") else document.tree.base_url(document.url or "")
            result.canonical = resolve_url(base or document.url or "", href).href
