"""Locates the removed parts in a raw title. A record has their text but not their offsets."""

from typing import NamedTuple

from crawler.report.records import ReportRecord
from crawler.titles.text import collapse_whitespace


class Span(NamedTuple):
    text: str
    is_removed: bool


def split_raw_title(record: ReportRecord) -> list[Span]:
    """The spans concatenate to the raw title, with its whitespace collapsed as in `title`."""
    raw_title = collapse_whitespace(record.raw_title or "")
    removed = [part for part in record.removed or () if part and part in raw_title]
    spans = _split_at_title(raw_title, record.title or "", removed)
    return [span for span in spans or _split_at_removed(raw_title, removed) if span.text]


def _split_at_title(raw_title: str, title: str, removed: list[str]) -> list[Span]:
    # `title` may also occur inside a removed part, as in "Tea House | Tea".
    start = raw_title.find(title) if title else -1
    while start >= 0:
        prefix, suffix = raw_title[:start], raw_title[start + len(title) :]
        if all(part in prefix or part in suffix for part in removed):
            return [Span(prefix, True), Span(title, False), Span(suffix, True)]
        start = raw_title.find(title, start + 1)
    return []


def _split_at_removed(raw_title: str, removed: list[str]) -> list[Span]:
    spans = []
    for part in removed:
        if part in raw_title:
            prefix, _, raw_title = raw_title.partition(part)
            spans += [Span(prefix, False), Span(part, True)]
    return [*spans, Span(raw_title, False)]
