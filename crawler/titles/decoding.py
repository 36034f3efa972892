"""Decodes a page's bytes. w3lib parses the declarations; charset-normalizer detects the rest."""

import re
from contextlib import suppress
from functools import cache
from unicodedata import category

from w3lib.encoding import (
    html_body_declared_encoding,
    http_content_type_encoding,
    read_bom,
    to_unicode,
)
lazy from charset_normalizer import from_bytes
lazy from charset_normalizer.constant import COMMON_CJK_CHARACTERS, FREQUENCIES

# The legacy encodings of the web, the commonest first.
_MULTI_BYTE_ENCODINGS = ("gb18030", "big5hkscs", "cp932", "euc_jp", "cp949")
_WEB_ENCODINGS = (
    *("cp1252", *_MULTI_BYTE_ENCODINGS, "cp1251", "koi8-r", "cp1250", "iso8859-2"),
    *("cp1254", "cp1256", "cp1253", "cp1255", "cp1257", "cp874"),
)
_FREQUENT_HANGUL = (
    "자수정어아보부전해제구상장국주원나있동문화공소성라경교신개관회위만적용메뉴검색로그인홈"
)
_LATIN_ENCODING = re.compile(r"cp125[02478]|iso8859.([234]|1\d)|mac.roman")
# No web encoding has a space, <, > or " inside a character, so a word has whole characters.
_NON_ASCII_WORD = re.compile(rb'[\x80-\xff][^\s<>"]*')
_NON_ASCII_BYTES = bytes(range(128, 256))
_SAMPLE_SIZE = 400
_MAX_WORD_SIZE = 16 * 1024
_MIN_EVIDENCE_SIZE = 16  # Fewer non-ASCII bytes than this can be valid in any encoding by chance.


def decode_html(data: bytes, content_type: str | None) -> tuple[str, str]:
    """The text and the name of its Python codec. Never raises."""
    encoding, bom = read_bom(data)
    if encoding:
        return to_unicode(data.removeprefix(bom or b""), encoding), encoding
    text = None
    with suppress(UnicodeDecodeError):
        if len(data) - len(text := data.decode()) >= _MIN_EVIDENCE_SIZE:
            return text, "utf-8"
    declared = _get_declared_encodings(data, content_type)
    if text is not None and set(declared) <= {"utf-8"}:
        return text, "utf-8"
    if data.isascii() or b"\0" in data[:2]:  # ISO-2022-JP and UTF-16 can be valid UTF-8.
        encoding = declared[0] if declared else "utf-8"
    else:
        sample = _extract_sample(data)
        encoding = "utf-8" if _is_utf8(sample, declared) else _detect_encoding(sample, declared)
    return to_unicode(data, encoding), encoding


def _get_declared_encodings(data: bytes, content_type: str | None) -> list[str]:
    """The header's and the page's declaration, the more credible first."""
    # w3lib panics on input that ends in "<meta".
    names = http_content_type_encoding(content_type), html_body_declared_encoding(data + b">")
    unusable = ("replacement", "x-user-defined", *(() if b"\0" in data[:2] else ("utf-16",)))
    usable = [name for name in names if name and not name.startswith(unusable)]
    # Browsers decode GBK as its superset. Latin-1 is the default of many servers, so it is last.
    usable = ["gb18030" if name == "gbk" else name for name in usable]
    return sorted(usable, key=lambda name: name == "cp1252")


def _extract_sample(data: bytes) -> bytes:
    """The first distinct words with non-ASCII bytes. Markup and repetitions are no evidence."""
    words: dict[bytes, bytes] = {}
    size = end = 0
    for count, match in enumerate(_NON_ASCII_WORD.finditer(data)):
        if words and match.end() == len(data):
            break  # The last word may end in half a character.
        start, end = max(end, match.start() - 8), min(match.end(), match.start() + _MAX_WORD_SIZE)
        if match[0] not in words:
            words[match[0]] = data[start:end]
            size += end - start
        if size > _SAMPLE_SIZE or count > _SAMPLE_SIZE:
            break
    return b" ".join(words.values())


def _get_error_rate(sample: bytes, encoding: str) -> float:
    """The fraction of the non-ASCII characters that are invalid."""
    text = to_unicode(sample, encoding)
    error_count = text.count("\ufffd") - sample.count("\ufffd".encode())
    return error_count / max(len(text) - len(text.encode("ascii", "ignore")), 1)


def _is_utf8(sample: bytes, declared: list[str]) -> bool:
    """Tolerates stray bytes, the more so if no other encoding is declared."""
    if set(declared) <= {"utf-8", "cp1252"}:
        return _get_error_rate(sample, "utf-8") <= (0.5 if set(declared) == {"utf-8"} else 0.2)
    # A word of GBK can be valid UTF-8 by chance, but only as two-byte characters.
    is_false_positive = max(to_unicode(sample, "utf-8")) < "\u0800" and "gb18030" in declared
    return not is_false_positive and _get_error_rate(sample, "utf-8") <= 0.1


def _detect_encoding(sample: bytes, declared: list[str]) -> str:
    """A wrong declaration can decode without errors too, as Big5 does as GBK, so it is a prior."""
    valid = [name for name in declared if name != "utf-8" and _get_error_rate(sample, name) <= 0.1]
    size = len(sample) - len(sample.translate(None, _NON_ASCII_BYTES))
    if valid and size < (8 if valid[0] == "cp1252" else _MIN_EVIDENCE_SIZE):
        return valid[0]
    is_multi_byte = valid and valid[0] in _MULTI_BYTE_ENCODINGS
    if is_multi_byte and _get_frequent_fraction(to_unicode(sample, valid[0])) > 0.4:
        return valid[0]
    scores = {}
    for index, name in enumerate(dict.fromkeys([*_WEB_ENCODINGS, *valid])):
        # charset-normalizer rejects an encoding at its first invalid byte.
        payload = to_unicode(sample, name).encode(name, "ignore") if name in valid else sample
        prior = max(0.35 * (name in valid), 0.2 * (name in _MULTI_BYTE_ENCODINGS)) - index / 100
        for match in from_bytes(payload, cp_isolation=[name], threshold=10):
            fraction = _get_frequent_fraction(str(match))
            scores[name] = prior + 0.4 * (match.coherence + fraction) - min(match.chaos, 1)
    best = max(scores, key=scores.__getitem__, default="cp1252")
    # Latin alphabets differ in too few letters to overrule a declaration.
    is_latin = valid and all(map(_LATIN_ENCODING.fullmatch, (best, valid[0])))
    return valid[0] if is_latin else best


def _get_frequent_fraction(text: str) -> float:
    """The fraction of the non-ASCII letters and symbols that are frequent in some language."""
    characters = [c for c in text if c > "\x7f" and category(c)[0] not in "PZ"]
    return sum(map(_load_frequent_letters().__contains__, characters)) / max(len(characters), 1)


@cache
def _load_frequent_letters() -> frozenset[str]:
    return COMMON_CJK_CHARACTERS.union(_FREQUENT_HANGUL, *FREQUENCIES.values())
