"""Generates the candidates: spans of `<title>`, displayed headlines and declared titles."""

import re

import msgspec

from crawler.titles.declarations import Declarations
from crawler.titles.headlines import Headline, HeadlineFinder
from crawler.titles.segments import STRONG_SEPARATOR, SeparatorType, split_title
from crawler.titles.text import (
    HOME_LABEL,
    PAGE_NUMBER_LABEL,
    Key,
    classify_label,
    is_site_like,
    is_unspaced_script,
    normalize_text,
)

_MAX_HEADLINES = 5  # Among those that are not a span of <title>.
_MAX_SCORE_GAP = 8
_FIRST_SECTION = re.compile(r"1(\.|\.1\.?) |一、")


class Candidate(msgspec.Struct, gc=False):
    text: str
    key: Key
    span: tuple[int, int] | None = None  # Its character range in <title>.
    headline: Headline | None = None  # Where the page displays it.


def generate_span_candidates(declarations: Declarations) -> dict[Key, Candidate]:
    """Runs of adjacent segments, with at most one end at a weak separator."""
    title, segments = declarations.title, declarations.segments
    count, candidates = len(segments), {}
    is_weak = [0 < each.separator < SeparatorType.HYPHEN for each in segments] + [False]
    skips_bracket_check = not _is_balanced(title) or not any(map(title.__contains__, "(《<"))
    for first, segment in enumerate(segments):
        if segment.separator == SeparatorType.BRACKET and title[segment.start] in "(（":
            continue
        key = b""
        for end in range(first + 1, count + 1):
            key += segments[end - 1].key
            is_usual = not first or end == first + 1 or (first < 3 and end >= count - (first == 1))
            if is_usual and key not in candidates and not (is_weak[first] and is_weak[end]):
                span = segment.start, segments[end - 1].end
                text = title[span[0] : span[1]]
                if skips_bracket_check or _is_balanced(text):
                    candidates[key] = Candidate(text, key, span)
    return candidates


def add_page_candidates(
    candidates: dict[Key, Candidate], declarations: Declarations, headlines: dict[Key, Headline]
) -> None:
    title, segments, title_key = declarations.title, declarations.segments, declarations.title_key

    def add_candidate(text: str, key: Key, is_heading: bool = True) -> Candidate:
        start = title.find(text)
        candidate = candidates.get(key)
        # A heading shows which punctuation at its ends belongs to it, as in "__init__".
        if candidate is None or (start >= 0 and len(text) > len(candidate.text)):
            span = (start, start + len(text)) if start >= 0 and segments else None
            candidate = candidates[key] = Candidate(text, key, span)
        elif (
            is_heading and candidate.text.islower() and not text.islower()
        ):  # As in a wiki's page names.
            candidate.text = text
        return candidate

    has_name_last = (
        len(segments) > 1
        and segments[-1].separator >= SeparatorType.DASH
        and not declarations.is_home
        and is_site_like(title[segments[-1].start :])
    )
    if has_name_last and (copy := headlines.pop(title_key, None)):  # A heading repeats all of it.
        copy.text, copy.key = title[: segments[-2].end], title_key.removesuffix(segments[-1].key)
        headlines.setdefault(copy.key, copy)
    ranked = sorted(headlines.values(), key=lambda headline: -headline.score)
    quota, title_start = _MAX_HEADLINES, title_key[:15]
    for headline in ranked:
        key = headline.key
        if key not in candidates:
            is_related = key[:15] == title_start or (len(key) > 11 and key in title_key)
            is_competitive = quota > 0 and headline.score >= ranked[0].score - _MAX_SCORE_GAP
            if not (is_related or is_competitive) or _splits_word(headline.text, title):
                continue
            quota -= 1
        add_candidate(headline.text, key, headline.prominence > 5).headline = headline
    for text in declarations.social_titles + declarations.other_titles:
        if (key := normalize_text(text)) and key not in candidates:
            add_candidate(text, key).headline = headlines.get(key)
            own = [] if key in title_key else split_title(text)
            may_name_site = len(own) > 1 and own[-1].separator >= STRONG_SEPARATOR
            if may_name_site and (key := key.removesuffix(own[-1].key)) not in candidates:
                add_candidate(text[: own[-2].end], key).headline = headlines.get(key)


def prune_candidates(
    candidates: dict[Key, Candidate],
    declarations: Declarations,
    finder: HeadlineFinder,
    name_scores: list[int],
) -> list[Candidate]:
    """Drop the candidates that cannot be right. `name_scores` has an item for each segment."""
    segments, title = declarations.segments, declarations.title
    labels = [classify_label(title[each.start : each.end]) for each in segments]
    names = [x.key for x, score in zip(segments, name_scores, strict=True) if score > 2]
    if declarations.is_home and names and (names[0] == segments[0].key or HOME_LABEL in labels):
        return [each for each in candidates.values() if each.span and names[0] in each.key]
    last_name = names[-1] if len(segments) > 1 and name_scores[-1] > 2 else None
    declared_name_ends = [
        each.end
        for each in segments[1:]
        if each.key in declarations.site_keys and each.separator >= SeparatorType.DASH
    ]
    styled_headlines = [
        each
        for key, each in finder.headlines.items()
        if each.prominence > 3 and key in candidates and not candidates[key].span
    ]
    is_listing = PAGE_NUMBER_LABEL in labels and finder.linked_heading_count > 1
    has_own_segment = 0 in name_scores
    displays_own_segment = any(
        not (score or label)
        and x.key in finder.headlines
        and finder.headlines[x.key].prominence > 2
        for x, score, label in zip(segments, name_scores, labels, strict=True)
    )

    def is_plausible(each: Candidate) -> bool:
        prominence = each.headline.prominence if each.headline else 0
        if len(each.key) > 8 and each.key.isdigit():  # An identifier, such as an ISBN.
            return False
        if not each.span:
            is_listed_item = is_listing and prominence in (2, 5)
            return not (is_listed_item or (has_own_segment and _FIRST_SECTION.match(each.text)))
        if declarations.is_home:
            return True
        if is_listing and prominence < 6 and classify_label(each.text) == PAGE_NUMBER_LABEL:
            return False
        if each.key in names and displays_own_segment and is_site_like(each.text):
            return False
        if prominence < 3 and any(_continues_word(x.text, each.text) for x in styled_headlines):
            return False
        if each.span[1] in declared_name_ends and each.key not in names:
            return False
        if prominence:
            return True
        if finder.confirmed and each.span[0] >= len(finder.confirmed.text):
            return False
        is_inner_suffix = each.span[0] > 0 and each.key != last_name
        return not (
            last_name and each.key.endswith(last_name) and (finder.confirmed or is_inner_suffix)
        )

    return list(filter(is_plausible, candidates.values())) or list(candidates.values())


def _continues_word(headline: str, span: str) -> bool:
    """Whether `span` is a long start of `headline`, truncated in the middle of a word."""
    if len(span) < 15:
        return False
    if is_unspaced_script(span[-1]):  # A space there is only a line break.
        headline, span = headline.replace(" ", ""), span.replace(" ", "")
    return headline.startswith(span) and headline[len(span) : len(span) + 1].isalpha()


def _splits_word(text: str, title: str) -> bool:
    """Whether `text` occurs in `title` as a part of a word or of a hyphenated identifier."""
    before, found, after = title.partition(text)
    if found and before.endswith(("-", "_")) and before[-2:-1].islower() and text[0].islower():
        return True
    edges = (before[-1:] + text[0], text[-1] + after[:1]) if found else ()
    return any(len(edge) == 2 and edge.isascii() and edge.isalpha() for edge in edges)


def _is_balanced(text: str) -> bool:
    return (
        text.count("(") == text.count(")")
        and text.count("《") == text.count("》")
        and text.count("< ") <= text.count(">")
    )
