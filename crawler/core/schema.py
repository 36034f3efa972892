"""The record's JSON Schema. Types come from `Record`; docs/output.md has the details."""

from typing import Any

import msgspec

from crawler.core.record import Record

_DESCRIPTIONS = {
    "id": "SHA-256 of the normalized URL, in lowercase hex.",
    "url": "The URL as listed, without any password.",
    "list": "The list that contains the URL.",
    "line": "The URL's line in its list, from 1.",
    "final_url": "The URL after redirects.",
    "status": "The HTTP status that the server sent.",
    "raw_title": "The text of <title>, or the title in a document's metadata.",
    "title": "The cleaned title. Null whenever error is set.",
    "removed": "The parts of raw_title that were cut.",
    "title_source": "Where the title came from.",
    "confidence": "The probability that the title is correct, from 0 to 1.",
    "encoding": "The Python codec that decoded the page.",
    "truncated": "Whether the page or its title was cut, at a size limit or by the server.",
    "error": "Why there is no title.",
    "detail": "The error in one line for a person. Its wording may change.",
    "fetched_at": "When the URL was fetched, as RFC 3339 in UTC.",
    "elapsed_ms": "The last attempt's time on the network, in milliseconds.",
    "etag": "The ETag response header.",
    "last_modified": "The Last-Modified response header.",
    "change": "How the title compares with the URL's last good title.",
    "previous_title": "The last good title, if this one differs or is missing.",
    "meta": "The other columns or JSON keys of the list entry.",
    "cause": "A more specific code for error.",
    "canonical": "The absolute URL that the page declares as canonical.",
    "noindex": "Whether a robots meta tag or X-Robots-Tag forbids indexing.",
    "content_type": "The media type that the response was read as.",
    "rendered": "Whether a browser ran the page's scripts.",
    "fingerprint": "A digest of the title and visible text, equal for copies of one page.",
    "text_length": "UTF-8 bytes of text outside links, without spaces, in the parsed part.",
    "sibling_count": "How many other pages of the site the title was compared with, up to 11.",
    "text_shrank": "For a changed title: whether the page also lost much of its text.",
    "recipe": "A digest of the version, model, options and rule that produced the record.",
    "description": "The page's own declared summary.",
    "language": "The language of the text, as a BCP 47 tag.",
    "published_at": "The publication date or time in ISO 8601, with an offset if one is declared.",
    "site_name": "The site's name, as cut from the title or else as declared.",
    "text": "The main text, with --text.",
    "failing_since": "When the URL's consecutive failures began, as RFC 3339 in UTC.",
    "url_state": "What the URL is to an index; see docs/indexing.md.",
    "redirects": "The target of each redirect, in order.",
    "depth": "With --follow: the number of links from a listed URL.",
    "referrer": "With --follow: the page that linked to the URL.",
}


def build_record_schema() -> dict[str, Any]:
    properties = msgspec.json.schema(Record)["$defs"]["Record"]["properties"]
    for name, schema in properties.items():
        del schema["default"]  # A record has every field.
        if name in _DESCRIPTIONS:
            schema["description"] = _DESCRIPTIONS[name]
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "title-crawler record",
        "description": "One line of a results file. Later versions may add fields.",
        "type": "object",
        "properties": properties,
        "required": list(properties),
    }
