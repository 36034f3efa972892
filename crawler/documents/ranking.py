"""Scores a document's title candidates. docs/documents.md explains the method.

A candidate is a block of consecutive lines, and its score is the sum of its features in log odds.
The weights are set manually, because there are too few labelled documents to train them.
"""

import math
import re
from collections.abc import Iterator
from difflib import SequenceMatcher
from functools import lru_cache
from itertools import pairwise
from statistics import median_low
from typing import NamedTuple

from crawler.core.record import TitleSource
from crawler.documents import lexicon
from crawler.documents.model import Page, TextLine
from crawler.documents.text import CJK, get_match_key, is_garbled, is_substitution_cipher

MAX_LINES = 300
MAX_START_LINES = 12  # Blocks start at this many of the first lines, and of the largest.
MAX_TITLE_LINES = 5
MAX_TITLE_LENGTH = 300

_MIN_FONT_SIZE = 0.1
_MIN_NEXT_HEADING_BYTES = 20  # Shorter ones are usually section headings.
_MAX_PROBABILITY = 0.95


class Candidate(NamedTuple):
    text: str
    source: TitleSource
    features: dict[str, float]  # Each one's contribution to the score.
    probability: float = 0.0

    @property
    def score(self) -> float:
        return sum(self.features.values())


def rank_candidates(pages: list[Page], metadata_title: str, file_title: str) -> list[Candidate]:
    """Returns the distinct candidates, best first."""
    metadata_title = metadata_title[:MAX_TITLE_LENGTH]
    name_keys = {"metadata": get_match_key(metadata_title), "file name": get_match_key(file_title)}
    candidates = list(_PageScorer(pages[0], name_keys).generate_candidates())
    if pages[1:] and (heading := _find_next_heading(pages[0], pages[1], name_keys)):
        _add_next_heading(candidates, heading, pages[0].text)
    if metadata_title:
        features = {"only in the metadata": 0.0}
        if any(is_substitution_cipher(each.text, metadata_title) for each in candidates):
            features = {"on the page with a wrong font map": 7.0}
        candidates.append(Candidate(metadata_title, "metadata", features))
    best: dict[str, Candidate] = {}
    for candidate in sorted(candidates, key=lambda candidate: -candidate.score):
        best.setdefault(get_match_key(candidate.text), candidate)
    total = 1 + sum(math.exp(each.score) for each in best.values())  # 1: no candidate is right.
    return [
        each._replace(probability=_MAX_PROBABILITY * math.exp(each.score) / total)
        for each in best.values()
    ]


def _find_next_heading(page: Page, next_page: Page, name_keys: dict[str, str]) -> Candidate | None:
    """Returns the best candidate of `next_page`, if it is prominent and not a running header."""
    if any(line.has_title_style or lexicon.is_contents(line.text) for line in page.lines):
        return None
    headers = {(line.text, round(line.baseline), line.font_size) for line in page.lines[:3]}
    lines = [
        line
        for line in next_page.lines
        if (line.text, round(line.baseline), line.font_size) not in headers
    ]
    candidates = _PageScorer(next_page._replace(lines=lines), name_keys).generate_candidates()
    best = max(candidates, key=lambda candidate: candidate.score, default=None)
    if not best or best.score <= 0 or len(best.text.encode()) < _MIN_NEXT_HEADING_BYTES:
        return None
    if re.match(r"\d{1,2}\b", best.text):  # A numbered section, in a table of contents.
        return None
    sizes = [line.font_size for line in lines]
    return best if max(sizes) > 1.1 * median_low(sizes) else None


def _add_next_heading(candidates: list[Candidate], heading: Candidate, cover_text: str) -> None:
    """A cover sheet usually quotes the title, which then heads the document's own first page."""
    best = max(candidates, key=lambda candidate: candidate.score, default=heading)
    key, best_key = get_match_key(heading.text), get_match_key(best.text)
    if key != best_key and (key.startswith(best_key) or best_key.startswith(key)):
        return  # The pages agree, except for a subtitle.
    if key in get_match_key(cover_text) or lexicon.is_cover_sheet(cover_text):
        candidates.append(heading)
        for candidate in candidates:
            if get_match_key(candidate.text) == key:
                candidate.features["heads the page after the cover"] = 4.5


class _PageScorer:
    def __init__(self, page: Page, name_keys: dict[str, str]) -> None:
        self._page, self._name_keys = page, name_keys
        self._lines = [
            line._replace(text=line.text[: MAX_TITLE_LENGTH + 1])
            for line in page.lines[:MAX_LINES]
            if len(get_match_key(line.text).encode()) > 1  # Not a bullet or a footnote mark.
            if line.font_size >= _MIN_FONT_SIZE and not lexicon.is_placeholder(line.text)
        ]
        self._word_lines = [line for line in self._lines if lexicon.has_words(line.text)]
        sizes = [line.font_size for line in self._word_lines if not lexicon.is_masthead(line.text)]
        self._max_font_size = max(sizes or [line.font_size for line in self._lines], default=1)
        self._next_line = {
            line: below for line in self._lines if (below := find_line_below(line, self._lines))
        }
        self._previous_line = {below: line for line, below in self._next_line.items()}

    def generate_candidates(self) -> Iterator[Candidate]:
        by_size = sorted(self._lines, key=lambda line: -line.font_size)
        for start in dict.fromkeys(self._lines[:MAX_START_LINES] + by_size[:MAX_START_LINES]):
            block = [start]
            while len(block) <= MAX_TITLE_LINES:
                text = join_lines(block)
                if lexicon.has_words(text) and len(text) <= MAX_TITLE_LENGTH:
                    features = self._extract_features(block, text)
                    yield Candidate(text, "heading", {k: v for k, v in features if v})
                if block[-1] not in self._next_line:
                    break
                block.append(self._next_line[block[-1]])

    def _extract_features(self, block: list[TextLine], text: str) -> Iterator[tuple[str, float]]:
        page, first, last = self._page, block[0], block[-1]
        largest = max(block, key=lambda line: line.font_size)
        preceding_count = sum(line.baseline < first.baseline - 1 for line in self._word_lines)
        yield "size", 3 + max(5 * math.log(min(largest.font_size / self._max_font_size, 1)), -5)
        yield "bold", 0.8 * largest.is_bold
        yield "centred", 0.7 * (abs(largest.left + largest.right - page.width) < 0.08 * page.width)
        yield "title style", 3.0 * all(line.has_title_style for line in block)
        yield "preceding lines", -0.7 * math.log1p(preceding_count)
        yield "low on the page", -6 * min(max(first.baseline / page.height - 0.5, 0), 0.5)
        yield "not on the first page", -2.5 * (page.number > 0)

        yield "joins unrelated lines", sum(min(_score_cohesion(*p), 0) for p in pairwise(block))
        edges = (self._previous_line.get(first), first), (last, self._next_line.get(last))
        cohesions = [_score_cohesion(upper, lower) for upper, lower in edges if upper and lower]
        yield "splits related lines", -sum(max(cohesion, 0) for cohesion in cohesions)

        yield "names a document type", 1.0 * lexicon.has_document_type(text)
        # By convention, the title of a Chinese notice or report starts with its issuer.
        may_name_issuer = bool(CJK.search(text)) and lexicon.has_document_type(text)
        yield "masthead", -3.5 * (lexicon.is_masthead(first.text) and not may_name_issuer)
        yield "byline, date or number", -3.0 * lexicon.is_byline(first.text)
        yield "section heading", -3.0 * lexicon.is_section_heading(text)
        yield "prose", -2.5 * lexicon.is_prose(text)
        yield "garbled", -6.0 * is_garbled(text)
        yield "one word", -0.7 * (text.isalpha() and not CJK.search(text))
        yield "long", -max(len(text.encode()) - 130, 0) / 30
        for name, key in self._name_keys.items():
            yield f"similar to the {name}", 2.0 * _score_similarity(get_match_key(text), key)


def find_line_below(line: TextLine, lines: list[TextLine]) -> TextLine | None:
    """Returns the next line in the same column."""
    for other in lines:
        if other.baseline - line.baseline > 5 * line.font_size:
            break
        is_below = other.baseline - line.baseline > 0.6 * other.font_size
        if is_below and other.left < line.right and line.left < other.right:
            return other
    return None


@lru_cache(MAX_LINES)
def _score_cohesion(upper: TextLine, lower: TextLine) -> float:
    """Returns the log odds that a title which contains one of the lines contains both."""
    small, large = sorted((upper.font_size, lower.font_size))
    leading = (lower.baseline - upper.baseline) / large
    score = 2.5 - 1.8 * max(leading - 1.5, 0)
    if large > 1.06 * small:
        score -= 2.3 + 3 * math.log(large / small)
    elif upper.is_bold != lower.is_bold:
        score -= 2.3
    # "The Widget 3000" and "User's Guide" are one title, and so are a brand and its product.
    if upper.font_size > 0.9 * lower.font_size:
        score += 1.5 * (
            lexicon.has_document_type(lower.text) - lexicon.has_document_type(upper.text)
        )
    score -= 3 * (upper.has_title_style != lower.has_title_style)
    score += 2.5 * lexicon.is_continuation(upper.text, lower.text)
    score -= 5 * (lexicon.is_byline(upper.text) or lexicon.is_byline(lower.text))
    score -= 2 * (lexicon.is_section_heading(lower.text) or lexicon.is_masthead(lower.text))
    return score - 3 * (
        lexicon.is_prose(lower.text) or lexicon.is_translation(upper.text, lower.text)
    )


def join_lines(block: list[TextLine]) -> str:
    """Undoes line wrapping: removes end-of-line hyphens, and adds no space within CJK text."""
    text = block[0].text
    for upper, lower in pairwise(block):
        if re.match(r"\w-", text[-2:]):
            text = (text[:-1] if lower.text[0].islower() else text) + lower.text
        else:
            is_cjk = CJK.match(text[-1]) and CJK.match(lower.text)
            text += ("" if is_cjk and upper.font_size == lower.font_size else " ") + lower.text
    return text.strip(" *∗＊†‡•–—")


def _score_similarity(key: str, name_key: str) -> float:
    """Returns 1 for equal keys, falling to 0 where a third of their characters differ."""
    if len(name_key.encode()) < 8:  # Usually a part of the title, or an identifier.
        return 0
    matcher = SequenceMatcher(None, key, name_key, autojunk=False)
    return 0 if matcher.quick_ratio() < 2 / 3 else max(3 * matcher.ratio() - 2, 0)
