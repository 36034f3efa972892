"""Layout analysis: from a PDF page's positioned glyphs to lines of text in logical order."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from statistics import median
from unicodedata import combining

lazy from bidi import get_display  # type: ignore[import-untyped]

from crawler.documents.model import Page, TextLine
from crawler.documents.text import CJK, normalize_line

RIGHT_TO_LEFT = re.compile("[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc]")
COMBINING_BY_SPACING_ACCENT = dict(
    zip(
        "`´ˆ^˜~¯ˉ˘˙¨˚˝ˇ¸˛",
        "\u0300\u0301\u0302\u0302\u0303\u0303\u0304\u0304"
        "\u0306\u0307\u0308\u030a\u030b\u030c\u0327\u0328",
        strict=True,
    )
)
_MAX_ACCENT_DISTANCE = 80  # In glyphs: PDFium may list a raised accent after its letter's line.
_REVERSED_BRACKET = re.compile(r"(?<!\S)[)\]»](?=\w)|(?<=\S)[(\[«](?!\w)")
_MIRRORED_BRACKETS = str.maketrans("()[]«»", ")(][»«")


@dataclass(slots=True)
class Span:
    """A glyph or a word, measured as if the page were rotated so that it is upright."""

    text: str
    font_size: float
    is_bold: bool
    left: float
    right: float
    baseline: float
    quarter_turns: int  # Anticlockwise.
    follows_space: bool = False


def rotate_point(x: float, y: float, quarter_turns: int) -> tuple[float, float]:
    """Converts PDF coordinates to rightward and downward ones for rotated text."""
    return ((x, -y), (y, x), (-x, y), (-y, -x))[quarter_turns]


def build_page(
    number: int, glyphs: list[Span], box: tuple[float, float, float, float], quarter_turns: int
) -> Page:
    """`box` and `quarter_turns` are the page's declared bounds and rotation."""
    words = _transpose_vertical_text(_merge_glyphs(_attach_accents(glyphs)))
    # Text in another direction than the page's dominant one is a margin stamp or a watermark.
    glyph_counts = Counter({quarter_turns: 0})
    for word in words:
        glyph_counts[word.quarter_turns] += len(word.text)
    glyph_counts[quarter_turns] *= 20
    [(quarter_turns, _)] = glyph_counts.most_common(1)
    corners = rotate_point(*box[:2], quarter_turns), rotate_point(*box[2:], quarter_turns)
    (left, right), (top, bottom) = map(sorted, zip(*corners, strict=True))
    visible_words = [
        word
        for word in words
        if word.quarter_turns == quarter_turns and left < word.right and word.left < right
        if top < word.baseline < bottom
    ]
    lines = [_build_line(row, left, top) for row in _group_rows(visible_words)]
    return Page(number, [line for line in lines if line.text], right - left, bottom - top)


def _attach_accents(glyphs: list[Span]) -> list[Span]:
    """TeX draws an accent as a glyph of its own, as Hebrew and Arabic fonts do vowel marks."""
    for index, accent in enumerate(glyphs):
        is_vowel_mark = RIGHT_TO_LEFT.match(accent.text) and all(map(combining, accent.text))
        mark = accent.text if is_vowel_mark else COMBINING_BY_SPACING_ACCENT.get(accent.text)
        if not mark:
            continue
        center = (accent.left + accent.right) / 2
        for base in glyphs[max(index - _MAX_ACCENT_DISTANCE, 0) : index + _MAX_ACCENT_DISTANCE]:
            if (
                base.left <= center <= base.right
                and abs(base.baseline - accent.baseline) < 0.6 * base.font_size
                and base.text[:1].isalpha()
                and base.text not in COMBINING_BY_SPACING_ACCENT
            ):
                base.text = base.text.replace("ı", "i") + mark
                base.follows_space |= accent.follows_space
                accent.text = ""
                break
        if is_vowel_mark:
            accent.text = ""
    return [glyph for glyph in glyphs if glyph.text]


def _merge_glyphs(glyphs: list[Span]) -> list[Span]:
    """Right-to-left glyphs stay separate, because only their positions give their order."""
    has_right_to_left = bool(RIGHT_TO_LEFT.search("".join(glyph.text for glyph in glyphs)))
    words: list[Span] = []
    for glyph in glyphs:
        if (
            words
            and not glyph.follows_space
            and abs(glyph.baseline - words[-1].baseline) <= 0.5
            and abs(glyph.left - words[-1].right) <= words[-1].font_size / 3
            and not (has_right_to_left and RIGHT_TO_LEFT.search(words[-1].text + glyph.text))
        ):
            words[-1].text += glyph.text
            words[-1].right = words[-1].right if glyph.text == " " else glyph.right
        elif glyph.text != " " or (has_right_to_left and glyph.right > glyph.left):
            words.append(glyph)
    return words


def _transpose_vertical_text(words: list[Span]) -> list[Span]:
    """Converts vertical writing, in columns from the right, to lines from the top."""
    stacked_count = sum(
        abs(upper.left - lower.left) < upper.font_size / 4
        and 0.5 < (lower.baseline - upper.baseline) / upper.font_size < 2
        for upper, lower in pairwise(words)
    )
    if 2 * stacked_count <= sum(len(word.text) for word in words):
        return words
    return [
        replace(
            word,
            left=word.baseline - word.font_size,
            right=word.baseline,
            baseline=-word.left,
            quarter_turns=(word.quarter_turns + 3) % 4,
        )
        for word in words
    ]


def _group_rows(words: list[Span]) -> Iterator[list[Span]]:
    """Yields horizontally adjacent words from left to right, regardless of drawing order."""
    bands: list[list[Span]] = []
    largest = None  # In the last band.
    for word in sorted(words, key=lambda word: word.baseline):
        tolerance = 0.45 * min(word.font_size, (largest or word).font_size)
        if largest and word.baseline - largest.baseline < tolerance:
            bands[-1].append(word)
            largest = word if word.font_size > largest.font_size else largest
        else:
            bands.append([word])
            largest = word
    for band in bands:
        row: list[Span] = []
        for word in sorted(band, key=lambda word: word.left):
            if row and (_is_overprint(row[-1], word) or _is_footnote_mark(row[-1], word)):
                continue
            if row and _is_column_gap(row[-1], word):
                yield row
                row = []
            row.append(word)
        yield row


def _is_overprint(previous: Span, word: Span) -> bool:
    """Text is drawn twice for a shadow or for synthetic bold."""
    is_overlapping = previous.right - word.left > (word.right - word.left) / 2
    return is_overlapping and (word.text.strip() or " ") in previous.text


def _is_footnote_mark(previous: Span, word: Span) -> bool:
    """Superscript digits after a long word. After a short one, they are an exponent."""
    is_raised = word.font_size < 0.8 * previous.font_size and word.baseline < previous.baseline - 1
    return is_raised and word.text.strip().isdigit() and len(previous.text.encode()) > 2


def _is_column_gap(previous: Span, word: Span) -> bool:
    small, large = sorted((previous.font_size, word.font_size))
    is_letter_spaced = len(previous.text.strip()) == len(word.text.strip()) == 1
    max_gap = 0.5 if large > 1.3 * small else 4 if is_letter_spaced else 1.6
    return word.left - previous.right > max_gap * large


def _build_line(row: list[Span], page_left: float, page_top: float) -> TextLine:
    bytes_by_size: Counter[float] = Counter()
    for word in row:
        bytes_by_size[round(word.font_size, 1)] += len(word.text.encode())
    [(font_size, _)] = bytes_by_size.most_common(1)
    is_bold = sum(len(word.text) * (1 if word.is_bold else -1) for word in row) > 0
    text = normalize_line(_to_logical_order(_join_words(row, font_size)))
    left, right = row[0].left - page_left, row[-1].right - page_left
    baseline = median(word.baseline for word in row) - page_top
    return TextLine(text, font_size, is_bold, left, right, baseline)


def _join_words(row: list[Span], font_size: float) -> str:
    """Returns the row in visual order. A PDF may omit spaces, so gaps imply them."""
    gaps = [word.left - previous.right for previous, word in pairwise(row)]
    is_letter_spaced = len(row) > 3 and all(len(word.text.strip()) == 1 for word in row)
    letter_spacing = median(gaps) if is_letter_spaced else 0
    text = ""
    for gap, word in zip([0, *gaps], row, strict=True):
        text = text.rstrip() if is_letter_spaced else text
        boundary = text[-1:] + word.text[:1]
        min_gap = 0.4 if CJK.search(boundary) else 0.14 if RIGHT_TO_LEFT.search(boundary) else 0.1
        text += " " * (gap - letter_spacing > min_gap * font_size)
        is_reversed = RIGHT_TO_LEFT.match(word.text)  # A ligature's letters, each with its marks.
        text += "".join(re.findall(r".\W*", word.text)[::-1]) if is_reversed else word.text
    return text


def _to_logical_order(text: str) -> str:
    """For the two or three embedding levels of a line, bidi reordering is its own inverse."""
    if not RIGHT_TO_LEFT.search(text):
        return text
    words = text.split()
    is_right_to_left = (
        RIGHT_TO_LEFT.search(words[0]) and RIGHT_TO_LEFT.search(words[-1])
    ) or 2 * sum(bool(RIGHT_TO_LEFT.search(word)) for word in words) >= sum(map(str.isalpha, words))
    text = str(get_display(text, base_dir="R" if is_right_to_left else "L"))
    # A bracket may be mapped by its shape or by its meaning, so its context decides.
    return _REVERSED_BRACKET.sub(lambda match: match[0].translate(_MIRRORED_BRACKETS), text)
