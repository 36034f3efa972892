"""Unicode normalisation of extracted text, and detection of text from a wrong font map."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from functools import cache

CJK = re.compile("[\u2e80-\u9fff\uf900-\ufaff\uff00-\uffef\U00020000-\U0003ffff]")
"""Scripts that are written without spaces."""

# Ligatures, Hebrew and Arabic presentation forms, Kangxi radicals and compatibility ideographs.
_COMPATIBILITY_CHARACTER = re.compile("[\ufb00-\ufdff\ufe70-\ufefc\u2f00-\u2fdf\uf900-\ufaff]")
# Controls, Arabic justification strokes (tatweel), private use and noncharacters.
_UNSEARCHABLE = re.compile("[\x00-\x08\x0e-\x1f\x7f-\x9f\u0640\ud800-\uf8ff\ufffd-\uffff]")
# Unicode's Equivalent_Unified_Ideograph property from U+2E80 on, which NFKC does not apply.
_IDEOGRAPH_BY_RADICAL = dict(
    enumerate(
        "⺀厂乛乚乙亻冂𠘨刀刂卜㔾小小兀尣尢𡯂巳幺彑彐忄心扌攵⺚旡日月歺母民氵氺灬爫爫丬"
        "牛犭王𤴔目示礻𥫗糹纟罓罒㓁冗𦉫羊𦍌𦍋耂肀聿肉𦥑艹艹艹虎衤覀西见角𧢲讠贝𧾷车辶辶"
        "辶邑钅長镸长门𨸏阝雨青韦页风飞食𩙿飠饣𩠐马骨鬼鱼鸟卤麦黄黾斉齐歯齿竜龙龜亀龟",
        0x2E80,
    )
)
_HAN = re.compile("[\u3400-\u9fff]")
_LATIN = re.compile("[a-zß-öø-ɏḀ-ỿ]")
# The byte ranges of the frequent ("level 1") ideographs in three national character sets.
_FREQUENT_HAN_RANGES = (
    ("gb2312", b"\xb0\xa1", b"\xd7\xf9"),
    ("big5", b"\xa4\x40", b"\xc6\x7e"),
    ("euc_jp", b"\xb0\xa1", b"\xcf\xd3"),
)


def normalize_line(text: str) -> str:
    """Returns one line, in the code points that a search query would use."""
    text = _COMPATIBILITY_CHARACTER.sub(lambda match: unicodedata.normalize("NFKC", match[0]), text)
    text = _UNSEARCHABLE.sub("", text).translate(_IDEOGRAPH_BY_RADICAL)
    return " ".join(unicodedata.normalize("NFC", text).split())


def get_match_key(text: str) -> str:
    """Returns the case-folded letters and digits of `text`."""
    return "".join(filter(str.isalnum, text.casefold()))


def join_text(parts: Iterable[str], max_length: int) -> str:
    """Joins `parts` with newlines, and stops consuming them at `max_length` characters."""
    lines, length = [], 0
    for part in filter(None, parts if max_length else ()):
        lines.append(part)
        length += len(part) + 1
        if length > max_length:
            break
    return "\n".join(lines)[:max_length]


def is_garbled(text: str) -> bool:
    """Whether the letter frequencies of `text` fit no language."""
    key = get_match_key(text)
    scripts = Counter(unicodedata.name(each, "")[:4] for each in key[:300] if each.isalpha())
    if (
        len(scripts) > 5
        and sum(count for _, count in scripts.most_common(3)) < 0.8 * scripts.total()
    ):
        return True  # Glyph indexes that were read as code points.
    han, latin = _HAN.findall(key), _LATIN.findall(key)
    if 3 * len(han) > len(latin):
        return _is_significantly_below(sum(map(_is_frequent_han, han)), len(han), 0.8)
    if 2 * len(latin) < sum(map(str.isalpha, key)):
        return False
    letters = "".join(latin)
    vowel_count = sum(map(unicodedata.normalize("NFD", letters).count, "aeiouyıøæ"))
    ascii_count = len(letters.encode("ascii", "ignore"))
    return _is_significantly_below(min(vowel_count, ascii_count), len(letters), 0.3)


def is_substitution_cipher(text: str, plain_text: str) -> bool:
    """Whether `text` is `plain_text` with most characters replaced one for one."""
    if len(text) != len(plain_text):  # The space may be unmapped.
        text, plain_text = text.replace(" ", ""), plain_text.replace(" ", "")
    pairs = set(zip(text, plain_text, strict=False))
    return (
        len(text) == len(plain_text) >= len(pairs) + 3  # Without repetition, any strings match.
        and len(pairs) <= 1.2 * min(len(set(text)), len(set(plain_text)))
        and 2 * sum(a.lower() != b.lower() for a, b in pairs) > len(pairs)
    )


def _is_significantly_below(count: int, total: int, min_fraction: float) -> bool:
    """One-sided binomial test at two standard deviations."""
    deficit = total * min_fraction - count
    return total >= 8 and deficit > 0 and deficit**2 > 4 * total * min_fraction * (1 - min_fraction)


@cache
def _is_frequent_han(character: str) -> bool:
    for encoding, first, last in _FREQUENT_HAN_RANGES:
        with suppress(UnicodeEncodeError):
            if first <= character.encode(encoding) <= last:
                return True
    return False
