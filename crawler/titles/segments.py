"""Splits a title at every possible separator. The model decides which ones are real."""

import re
from enum import IntEnum

import msgspec

from crawler.titles.text import Key, normalize_texts

MAX_SEGMENTS = 9


class SeparatorType(IntEnum):
    """Weakest first. From SPACED_COLON on they are strong: they seldom occur inside a sentence."""

    NONE = 0  # The start or the end of the title.
    WORD = 1  # A boundary inside a segment, where a displayed text ends.
    SPACE = 2
    COMMA = 3  # Or a full stop, or the "on" of "Headline on Example".
    BRACKET = 4
    HYPHEN = 5
    COLON = 6
    SPACED_COLON = 7
    SLASH = 8
    WIDE_BAR = 9
    DOUBLE_DASH = 10
    TIGHT_DASH = 11
    DASH = 12
    ORNAMENT = 13
    UNDERSCORE = 14
    BAR = 15


STRONG_SEPARATOR = int(SeparatorType.SPACED_COLON)

# Without the full-width hyphen, colon, brackets and bars, which may be separators.
_CJK = re.compile(
    "[^\0-\u2e7f\ua000-\uabff\ud7b0-\uf8ff\ufb00-\ufeff\ufff0-\U0010ffff－：（）｜丨]+"
)
# `split_title` replaces each CJK character by 字, because ranges of them are slow to compile.
_SEPARATORS = {
    SeparatorType.BAR: r"[|│¦‖]+|(?<!\S)[｜丨](?!\S)|(?<!\S)(?:\.?::+\.?|//)|::+(?![\w~])",
    SeparatorType.ORNAMENT: r"(?<!\S)[»«›‹>·•●◆■★☆⋆*~►▶♥❤✂]+(?!\S)|(?<=字)(?:>+|»)",
    SeparatorType.UNDERSCORE: r"(?<=[^\sa-zA-Z0-9_])_+|_+(?=[^\x00-\x7f])|(?<!\S)_+(?!\S)",
    SeparatorType.DASH: r"(?<!\S)[-–—―−－]+(?!\S)",
    SeparatorType.DOUBLE_DASH: r"(?<=[^\sa-z0-9])--+|(?<=\S)--+(?![a-z-])|[—―]{2,}",
    SeparatorType.TIGHT_DASH: r"[—―－]+|(?<=[字”)\]?!])[-–]"
    r"|(?<=\s)[-–](?=[A-Z])|[-–](?=[字“]|\s[A-Z字])",
    SeparatorType.WIDE_BAR: "[｜丨／]",
    SeparatorType.SLASH: r"(?<!\S)[/\\→⇒@](?!\S)",
    SeparatorType.SPACED_COLON: r"(?<!\S):(?!\S)",
    SeparatorType.COLON: r"：|:(?=[\s字])",
}
_ANY_SEPARATOR = "|".join(_SEPARATORS.values())
_BRACKET = r"(?=[(\[（][^()\[\]（）]{2,70}[)\]）]$)"
_START = r"(?=[^\w\s]|[_丨])"
_LAST_NAME = r"(?:[^\W\da-z]\S*(?: [^\sa-z]\S*){0,2}|\w+\.\w+)$"
_SEPARATOR = (
    rf" ?{_START}(?:(?:(?:{_ANY_SEPARATOR}) ?)+|{_BRACKET}|[.,] (?={_LAST_NAME}))"
    rf"| (?:(?<=[)\]] )(?=\w)|(?:on|at) (?={_LAST_NAME}))"
)
_NON_LETTER = r"(?=[\W_丨])"  # Lets the search skip letters quickly.
_BOUNDARY = re.compile(f"{_NON_LETTER}(?:{_SEPARATOR})")
# Chinese has no spaces between words and few hyphens, so there both may be separators.
_CJK_BOUNDARY = re.compile(
    rf"{_NON_LETTER}(?:{_SEPARATOR}|(?<=字) (?=\w)|(?<!\d)[-_]|[-_](?!\d)|(?<=字),(?=\S))"
)
_TYPES = re.compile("|".join(f"({pattern})" for pattern in _SEPARATORS.values()))
_COMMON_SEPARATORS = {" | ": SeparatorType.BAR, " - ": SeparatorType.DASH}  # Saves a search.
_TYPE_BY_GROUP = list(_SEPARATORS)


class Segment(msgspec.Struct, gc=False):
    start: int
    end: int
    key: Key
    separator: int  # The SeparatorType before it.
    separator_text: str


def split_title(title: str) -> list[Segment]:
    shape = title if title.isascii() else _CJK.sub(lambda run: "字" * len(run[0]), title)
    if "< " in shape:  # Then ">" closes a bracket, as in "Map< Key >".
        shape = shape.replace(">", ")")
    pattern = _CJK_BOUNDARY if "字" in shape else _BOUNDARY
    boundaries = [(match, int(_classify_separator(match))) for match in pattern.finditer(shape)]
    if len(boundaries) >= MAX_SEGMENTS:
        strongest = sorted(boundaries, key=lambda pair: -pair[1])[: MAX_SEGMENTS - 1]
        boundaries = sorted(strongest, key=lambda pair: pair[0].start())
    starts = [0, *[match.end() for match, _ in boundaries]]
    ends = [*[match.start() for match, _ in boundaries], len(title)]
    keys = normalize_texts([title[start:end] for start, end in zip(starts, ends, strict=True)])
    segments: list[Segment] = []
    separator, separator_text = 0, ""
    for index, key in enumerate(keys):
        # An empty match is a bracket. Directly after another separator, that one counts.
        if segments and (keys[index - 1] or boundaries[index - 1][0][0]):
            match, separator = boundaries[index - 1]
            separator_text = match[0]
        if key:
            segments.append(Segment(starts[index], ends[index], key, separator, separator_text))
    return segments


def split_at_strong_separators(text: str) -> list[str]:
    spans: list[tuple[int, int]] = []
    for segment in split_title(text):
        is_new = not spans or segment.separator >= STRONG_SEPARATOR
        spans.append((segment.start if is_new else spans.pop()[0], segment.end))
    return [text[start:end].strip() for start, end in spans]


def _classify_separator(boundary: re.Match[str]) -> SeparatorType:
    shape, (start, end) = boundary.string, boundary.span()
    if common := _COMMON_SEPARATORS.get(boundary[0]):
        return common
    match = _TYPES.search(shape, start, end + 2)
    if match and match.start() < end and match.lastindex:
        return _TYPE_BY_GROUP[match.lastindex - 1]
    if text := boundary[0].strip():
        return SeparatorType.HYPHEN if text in "-_" else SeparatorType.COMMA
    is_bracket = shape[end] in "([（" or shape[start - 1] in ")]"
    return SeparatorType.BRACKET if is_bracket else SeparatorType.SPACE
