"""Crawler trap detection.

A URL's form cannot tell a trap from a large site, so it only assigns the URL to a family. A family
is cut once too many of its pages in a row have led to no new page outside it.
"""

import re
from collections.abc import Hashable, Iterator
from typing import NamedTuple
from urllib.parse import unquote

from cachetools import LRUCache

from crawler.core.links import PageLinks
from crawler.engine.follow.link_queue import Link, SeenSet

DEEP_PATH_SEGMENTS = 8
MAX_PATH_SEGMENTS = 24
DEFAULT_MAX_DEPTH = 10_000
SEQUENCE_DEPTH = 50  # From this depth on, URLs that differ only in numbers are a family.
# A family is cut when its cost reaches BUDGET. A page with new text costs 1, and any other this.
BUDGET = 10_000
REPEATED_TEXT_COSTS = frozendict(calendar=100, facets=100, path=100, sequence=10)

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}"
_DATE = re.compile(
    rf"""(?<!\d)(?: [12]\d\d\d (?:[-/_.](?:w?\d\d?|{_MONTH})){{1,2}}
      | (?:\d\d?[-/.]){{1,2}} [12]\d\d\d | \b{_MONTH}[-/_][12]\d\d\d
      | (?:19|20)\d\d (?:0[1-9]|1[0-2]) (?:[0-3]\d)?
    )(?!\d) | (?:(?<=[?&])[ymd]|year|month|week|day|date|time)=[^&a-z]*\d""",
    re.I | re.X,
)
_NUMBERED_WORD = re.compile(r"-?\b[^\W\d]*\d\w*")
_QUESTION_MARK = re.compile(r"\?|%(?:25)*3F", re.I)  # In a query, each marks a nested URL.
_VALUE_SEPARATOR = re.compile(r"[,|+~]|%2C|%7C")


class Family(NamedTuple):
    kind: str
    name: str  # What its URLs share.


class TrapDetector:
    def __init__(self, seen: SeenSet) -> None:
        self._seen = seen
        self._costs: LRUCache[Family, int] = LRUCache(20_000)

    def assign_family(self, link: Link) -> Family | None:
        """The first family in which `link` only recombines what earlier URLs had."""
        families = [
            family
            for family, tokens in self._list_families(link)
            if not sum(self._seen.add(family, token) for token in tokens)
        ]
        return next(filter(self._is_exhausted, families), families[0] if families else None)

    def get_exceeded_limit(
        self, link: Link, family: Family | None, *, has_max_depth: bool
    ) -> str | None:
        if family and self._is_exhausted(family):
            return family.kind
        if link.url.partition("?")[0].count("/") - 2 > MAX_PATH_SEGMENTS:
            return "path"
        return "sequence" if link.depth > DEFAULT_MAX_DEPTH and not has_max_depth else None

    def _is_exhausted(self, family: Family) -> bool:
        return self._costs.get(family, 0) >= BUDGET

    def record_page(self, family: Family, page: PageLinks | None, new_links: list[Link]) -> None:
        if any(map(self._is_outside_families, new_links)):
            self._costs.pop(family, None)
            return
        digests = page.passage_digests if page else []
        has_new_text = sum(self._seen.add(family, digest) for digest in digests)
        cost = 1 if has_new_text else REPEATED_TEXT_COSTS[family.kind]
        self._costs[family] = self._costs.get(family, 0) + cost

    def _is_outside_families(self, link: Link) -> bool:
        # A link such as /login?return=... repeats its page's query, and so is new on every page.
        referrer_query = unquote((link.referrer or "").partition("?")[2])
        return not (referrer_query and referrer_query in unquote(link.url)) and not any(
            family.kind == "facets" or all(self._seen.contains(family, it) for it in tokens)
            for family, tokens in self._list_families(link)
        )

    def _list_families(self, link: Link) -> Iterator[tuple[Family, list[Hashable]]]:
        """Each family that `link` may be in, with the tokens that keep it out if any is new."""
        url, referrer = link.url, link.referrer or ""
        address, _, query = url.partition("?")
        scheme, _, authority, *segments = address.rstrip("/").split("/")
        origin = f"{scheme}//{authority}"
        if _DATE.search(referrer) and (undated := _DATE.sub("*", url)) != url:
            yield Family("calendar", undated), [None]
        if query and referrer.startswith(address + "?"):
            values = _parse_query(query)
            names = {name for name, _ in values}
            referrer_names = {name for name, _ in _parse_query(referrer.partition("?")[2])}
            if len(values) > 1 and (names >= referrer_names or names <= referrer_names):
                yield Family("facets", address), [*values]
        elif (
            len(set(segments)) == len(segments) > 3
            and self._count_seen_subsets(address, origin, segments) > 1
        ):
            yield Family("facets", f"{origin}/{segments[0]}/"), []
        is_deep_child = len(segments) > DEEP_PATH_SEGMENTS and url.startswith(referrer)
        if is_deep_child or len(_QUESTION_MARK.findall(query)) > 1:
            yield Family("path", origin), []
        elif len(segments) > 2 and not query:
            # Relative links on a server that answers any path repeat or reorder the same segments.
            words = frozenset(segment for segment in segments if not segment.isdigit())
            yield Family("path", origin), [(words, *filter(str.isdigit, segments))]
        if link.depth > SEQUENCE_DEPTH and (
            _NUMBERED_WORD.sub("*", url) == _NUMBERED_WORD.sub("*", referrer)
        ):
            yield Family("sequence", origin), []

    def _count_seen_subsets(self, address: str, origin: str, segments: list[str]) -> int:
        """How many links lack just one of this path's inner filters, as /shop/m does /red."""
        suffix = "/" if address.endswith("/") else ""
        subsets = {
            "/".join([origin, *segments[:start], *segments[start + length :]]) + suffix
            for length in (1, 2)  # /red or /colour/red
            for start in range(1, len(segments) - length)
            if not segments[start].isdigit()
        }
        return sum(self._seen.contains("url", subset) for subset in subsets)


def _parse_query(query: str) -> list[tuple[str, str]]:
    pairs = (pair.partition("=") for pair in _DATE.sub("*", query).split("&"))
    return [(name, value) for name, _, values in pairs for value in _VALUE_SEPARATOR.split(values)]
