"""A sample of a site's pages, and the features that they give another page's candidates.

The sample depends on the set of pages, not on their order. A page is compared with its siblings:
the sampled pages with the most similar layout, since one host can have several templates.
"""

import re
from array import array
from collections import Counter
from contextlib import suppress
from itertools import count
from typing import Self
from zlib import crc32

import msgspec

from crawler.titles.model import Features
from crawler.titles.result import PageFeatures, PageSignature, ScoredCandidate
from crawler.titles.text import DELIMITER, Key, is_unspaced_script

MAX_SIBLINGS = 11
MAX_SAMPLE_SIZE = 40
AFFIX_SIZE = 6  # Of the start or end of a key: two Chinese characters, or a word.
# The seeds of digests. A text at a DOM path is seeded with the path's digest.
PLAIN_SEED, LINK_SEED, TITLE_MATCH_SEED, START_SEED, END_SEED = range(1, 6)
_SAME_TEMPLATE, _RELATED_TEMPLATE = 0.4, 0.15  # Dice coefficients of two sets of DOM paths.
_VERSIONS = count(1)
_DIGITS = re.compile(r"\d+")


def get_profile_name(url: str | None) -> str:
    """The host and port. Files have none, and share one profile."""
    return url.split("/", 3)[2] if url and url.startswith(("http://", "https://")) else ""


class _SampledPage(msgspec.Struct, gc=False, eq=False):
    signature: PageSignature
    dom_paths: frozenset[int]
    priority: tuple[bool, int, str]  # Lowest first: this run's pages, then by digest.
    features: PageFeatures | None = None  # Unless it is from an earlier run.
    bit: int = 0  # Its bit in the inverted index, once it has one.


class SiteProfile:
    def __init__(self, name: str = "") -> None:
        self.name, self.version = name, next(_VERSIONS)  # The version changes with the sample.
        self._pages: list[_SampledPage] = []
        self._index: dict[int, int] = {}  # For each digest, the bits of the pages that have it.
        self._used_bits = 0
        self.added_count = 0  # In this run, including the pages that were not sampled.

    def __len__(self) -> int:
        return len(self._pages)

    def serialize(self) -> bytes:
        return msgspec.msgpack.encode([page.signature for page in self._pages])

    @classmethod
    def deserialize(cls, data: bytes | None, name: str = "") -> Self:
        """An earlier run's sample. It is derived data, so one in another format is discarded."""
        profile = cls(name)
        with suppress(msgspec.DecodeError, ValueError):
            for signature in msgspec.msgpack.decode(data or b"", type=list[PageSignature]):
                profile._pages.append(_create_sampled_page(signature, None))
        return profile

    def add_page(self, features: PageFeatures) -> bool:
        """Return whether the sample changed."""
        self.added_count += 1
        page = _create_sampled_page(signature := features.signature, features)
        fingerprint, url_digest = signature.fingerprint, signature.url_digest or -1
        copies = [
            each
            for each in self._pages
            if each.signature.fingerprint == fingerprint or each.signature.url_digest == url_digest
        ]
        if any(copy.priority <= page.priority for copy in copies):
            return False
        if not copies and len(self._pages) >= MAX_SAMPLE_SIZE:
            copies = [_select_evicted_page([*self._pages, page])]
            if copies[0] is page:
                return False
        for copy in copies:
            self._remove_page(copy)
        self._pages.append(page)
        self.version = next(_VERSIONS)
        return True

    def compare_page(self, signature: PageSignature) -> SiteComparison:
        dom_paths = frozenset(array("I", signature.dom_paths))
        start, end = signature.title_key[:AFFIX_SIZE], signature.title_key[-AFFIX_SIZE:]
        fingerprint, url_digest = signature.fingerprint, signature.url_digest or -1
        related, template_count, path_count = [], 0, len(dom_paths)
        for page in self._pages:
            other = page.signature
            if other.fingerprint == fingerprint or other.url_digest == url_digest:
                continue
            total = path_count + len(page.dom_paths)
            similarity = 2 * len(dom_paths & page.dom_paths) / total if total else 1
            template_count += similarity >= _SAME_TEMPLATE
            key = other.title_key
            if similarity >= _RELATED_TEMPLATE or key.startswith(start) or key.endswith(end):
                # No two pages have the same priority, so the sort never compares pages.
                related.append((page.priority[0] / 4 - similarity, page.priority, page))
        siblings = [item[2] for item in sorted(related)[:MAX_SIBLINGS]]
        for page in siblings:
            if not page.bit:
                self._index_page(page)
        return SiteComparison(self, siblings, self._index, template_count >= MAX_SIBLINGS)

    def clear_index(self) -> None:
        """Free the inverted index, which is most of the memory. It is rebuilt on demand."""
        self._index, self._used_bits = {}, 0
        for page in self._pages:
            page.bit = 0

    def _index_page(self, page: _SampledPage) -> None:
        page.bit = bit = ~self._used_bits & (self._used_bits + 1)
        self._used_bits |= bit
        index, get = self._index, self._index.get
        for digest in (*page.dom_paths, *array("I", page.signature.digests)):
            index[digest] = get(digest, 0) | bit

    def _remove_page(self, page: _SampledPage) -> None:
        self._pages.remove(page)
        self._used_bits ^= page.bit
        for digest in {*page.dom_paths, *array("I", page.signature.digests)} if page.bit else ():
            if remaining := self._index.pop(digest) & ~page.bit:
                self._index[digest] = remaining


class SiteComparison:
    """One page's siblings. A fraction of them is an integer from 0 (none) to 8 (all)."""

    def __init__(
        self, profile: SiteProfile, pages: list[_SampledPage], index: dict[int, int], is_full: bool
    ) -> None:
        self.profile, self._index, self._bits = profile, index, sum([page.bit for page in pages])
        self.siblings = siblings = [page.signature for page in pages]
        self.sibling_features = [page.features for page in pages if page.features]
        self.is_full = is_full
        """Whether MAX_SIBLINGS of the site's pages have this page's template."""
        self._fractions = _FRACTIONS[len(siblings)]
        keys = [sibling.title_key for sibling in siblings]
        self._title_keys = DELIMITER + (DELIMITER * 2).join(keys) + DELIMITER

    def count_digest(self, digest: int) -> int:
        return (self._index.get(digest, 0) & self._bits).bit_count()

    def count_titles(self, part: Key) -> int:
        """How many siblings have `part` in `<title>`. DELIMITER matches its start or end."""
        return min(self._title_keys.count(part), len(self.siblings))

    def extract_features(self, page: PageFeatures) -> tuple[Features, list[Features]]:
        """The features that all of the page's candidates share, and those of each one."""
        total, title_key = len(self.siblings), page.signature.title_key
        if page.is_home:  # It is titled by the name that the other pages repeat.
            counts = [self.count_titles(candidate.key) for candidate in page.candidates]
            return {}, [{"site_name_on_home_page": self._fractions[each]} for each in counts]
        unique = [
            (score, index)
            for digest, score, index in page.headlines
            if self.count_digest(digest) * 4 <= total
        ]
        best_score = max(unique, default=(0, 0))[0]
        shared = {
            "site_sibling_count": total.bit_length(),
            "site_same_title": self._fractions[
                self.count_titles(DELIMITER + title_key + DELIMITER)
            ],
            "site_distinct_titles": self._fractions[len({x.title_key for x in self.siblings})],
            "site_best_unique_score": best_score,
        }
        return shared, [self._compare(x, title_key, unique, best_score) for x in page.candidates]

    def _compare(
        self, candidate: ScoredCandidate, title_key: Key, unique: list[tuple[int, int]], best: int
    ) -> Features:
        key, fractions = candidate.key, self._fractions
        count_titles, count_digest = self.count_titles, self.count_digest
        in_titles = fractions[count_titles(key)]
        is_unique = in_titles < 6  # Where all of <title> repeats, its affixes are no evidence.
        features = {
            "site_in_titles": in_titles,
            "site_as_plain_text": fractions[count_digest(crc32(key, PLAIN_SEED))],
            "site_as_link": fractions[count_digest(crc32(key, LINK_SEED))],
            "site_unique_score_gap": max(best - candidate.headline_score, 0),
            "site_repeats_beside_unique": 0 if is_unique else best,
        }
        if candidate.span:
            before, _, after = title_key.partition(key)
            start = fractions[count_titles(DELIMITER + before + key[:AFFIX_SIZE])]
            end = fractions[count_titles(key[-AFFIX_SIZE:] + after + DELIMITER)]
            prefix = fractions[count_titles(DELIMITER + before)] if before else 8
            suffix = fractions[count_titles(after + DELIMITER)] if after else 8
            features |= {
                "site_same_start": start,
                "site_same_end": end,
                "site_same_prefix": 1 + prefix * is_unique if before else 0,
                "site_same_suffix": 1 + suffix * is_unique if after else 0,
                "site_drops_fixed_text": min(prefix, suffix) * (key != title_key and is_unique),
                "site_keeps_undisplayed_affix": 0 if candidate.dom_path else max(start, end),
                "site_is_variable_part": min(prefix, suffix) > 5 > max(start, end) + 2,
            }
        if path := candidate.dom_path:
            path_count, same_count = count_digest(path), count_digest(crc32(key, path))
            threshold = candidate.headline_score - 3
            features |= {
                "site_has_path": fractions[path_count],
                "site_path_other_text": fractions[max(path_count - same_count, 0)],
                "site_path_same_text": fractions[same_count],
                "site_path_matches_title": fractions[count_digest(path ^ TITLE_MATCH_SEED)]
                * is_unique,
                "site_path_same_start": fractions[
                    count_digest(crc32(key[:AFFIX_SIZE], path ^ START_SEED))
                ],
                "site_path_same_end": fractions[
                    count_digest(crc32(key[-AFFIX_SIZE:], path ^ END_SEED))
                ],
                "site_unique_count_above": len(
                    [None for x, index in unique if index < candidate.node_index and x > threshold]
                ),
            }
        return features

    def trim_fixed_words(self, title: str, start: int, end: int) -> tuple[int, int]:
        """Shrink the span `title[start:end]` by the words that the siblings have at its ends."""
        # Titles that differ only in numbers are one series, whose words are not a template.
        titles = {_DIGITS.sub("0", x.title): f"\0{x.title}\0" for x in self.siblings}
        titles.pop(_DIGITS.sub("0", title), None)
        if len(titles) < 3:
            return start, end
        padded, text = f"\0{title}\0", title[start:end]

        def is_fixed(part: str) -> bool:
            return 4 * sum([part in other for other in titles.values()]) > 3 * len(titles)

        new_start, new_end = start, end
        offsets = [start + i for i in range(1, len(text)) if _is_word_boundary(text, i)]
        for offset in reversed(offsets):
            if not is_fixed(padded[offset + 1 : end + 2]):
                break
            new_end = offset if _is_phrase(title[offset:end]) else end
        for offset in offsets if new_end < end else ():
            if offset >= new_end or not is_fixed(padded[start : offset + 1]):
                break
            new_start = offset if title[offset - 1] == " " else new_start
        kept = title[new_start:new_end].rstrip(" ,，、:：-–—(（")
        if sum(map(str.isalpha, kept)) < 2 or new_end == end:
            return start, end
        return new_start, new_start + len(kept)


_FRACTIONS = [
    [min(-(-7 * part // (total or 1)), 7) + (0 < total <= part) for part in range(total + 1)]
    for total in range(MAX_SIBLINGS + 1)
]


def _is_word_boundary(text: str, offset: int) -> bool:
    return " " in text[offset - 1 : offset + 1] or is_unspaced_script(text[offset])


def _is_phrase(text: str) -> bool:
    """Whether `text` is more than the name of a genre, such as 的通知 or "Recipe"."""
    if is_unspaced_script(text[-1]):
        return len(text) > 3 and not text.endswith(("通知", "公告", "公示", "通告", "报告"))
    return len(text.split()) > 1


def _create_sampled_page(signature: PageSignature, features: PageFeatures | None) -> _SampledPage:
    priority = features is None, signature.url_digest, signature.fingerprint
    return _SampledPage(signature, frozenset(array("I", signature.dom_paths)), priority, features)


def _select_evicted_page(pages: list[_SampledPage]) -> _SampledPage:
    """The last page of the largest stratum, so that rare templates stay in the sample."""
    sizes = Counter([page.signature.stratum for page in pages])
    return max([(x.priority[0], sizes[x.signature.stratum], x.priority, x) for x in pages])[3]
