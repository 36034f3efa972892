"""A text's language as a BCP 47 tag, from its declaration and from the text itself."""

import re

lazy from turbohtml.detect import detect_language

_MIN_CONFIDENCE = 0.5
_MIN_CONFIDENCE_TO_OVERRULE = 0.9
_EAST_ASIAN_TEXT = re.compile("[\u3040-\u30ff\u4e00-\u9fff\uac00-\ud7a3]+")
_KANA_OR_HANGUL = re.compile("([\u3041-\u30fa])|[\uac00-\ud7a3]")
_ENGLISH_WORDS = frozenset({"the", "and", "of", "that", "with", "for", "you", "this", "are", "to"})
_TAG = re.compile(r"\s*([a-z]{2,3})(?:[-_]([a-z]{4}))?(?:[-_]([a-z]{2}|\d{3}))?\b", re.I)
# The detector returns ISO 639-3 codes, and BCP 47 requires the two-letter ones.
_LANGUAGE_BY_CODE = dict(
    re.findall(
        r"(\w+):(\w+)",
        "afr:af aka:ak amh:am ara:ar aze:az bel:be ben:bn bul:bg cat:ca ces:cs cmn:zh cym:cy dan:da"
        " deu:de ell:el eng:en epo:eo est:et fin:fi fra:fr guj:gu heb:he hin:hi hrv:hr hun:hu"
        " hye:hy ind:id ita:it jav:jv jpn:ja kan:kn kat:ka khm:km kor:ko lat:la lav:lv lit:lt"
        " mal:ml mar:mr mkd:mk mya:my nep:ne nld:nl nob:nb ori:or pan:pa pes:fa pol:pl por:pt"
        " ron:ro rus:ru sin:si slk:sk slv:sl sna:sn spa:es srp:sr swe:sv tam:ta tel:te tgl:tl"
        " tha:th tuk:tk tur:tr ukr:uk urd:ur uzb:uz vie:vi yid:yi zul:zu",
    )
)


def select_language(declared_tag: str, title: str, text: str) -> str | None:
    """Templates and applications declare their own language, so the text can overrule the tag."""
    language, script, region = tag.groups("") if (tag := _TAG.match(declared_tag)) else ("", "", "")
    language = _LANGUAGE_BY_CODE.get(language.lower(), language.lower())
    detected, confidence = _detect_language(title, text)
    # English is the usual wrong declaration. Otherwise the detector may confuse related languages.
    can_overrule = language == "en" or detected in ("en", "zh", "ja", "ko")
    can_overrule &= (language, detected) not in (("ja", "zh"), ("yue", "zh"))
    is_contradicted = detected != language and confidence >= _MIN_CONFIDENCE_TO_OVERRULE
    if language not in ("", "und", "zxx") and not (can_overrule and is_contradicted):
        return "-".join(filter(None, (language, script.title(), region.upper())))
    return detected if confidence >= _MIN_CONFIDENCE else None


def _detect_language(title: str, text: str) -> tuple[str | None, float]:
    sample = f"{title} {text[:2000]}"
    east_asian = "" if sample.isascii() else "".join(_EAST_ASIAN_TEXT.findall(sample))
    # Technical Chinese is mostly Latin letters by count.
    if len(east_asian) > max(len(sample) / (20 if _EAST_ASIAN_TEXT.search(title) else 4), 1):
        kana = _KANA_OR_HANGUL.findall(east_asian)  # An empty string for each Hangul syllable.
        if len(kana) < len(east_asian) / 10:
            return "zh", min(len(east_asian) / 20 + 0.3, 1)  # A few characters may be kanji.
        return "ja" if 2 * sum(map(bool, kana)) > len(kana) else "ko", 1
    # Capitalized words are mostly names and menu items, which mislead the detector.
    words = [word for word in sample.split() if not word[0].isupper() and not word[0].isdigit()]
    if len(_ENGLISH_WORDS.intersection(words)) >= 3:
        return "en", 1
    match = detect_language(" ".join(words))
    # The detector is overconfident on a few words.
    return _LANGUAGE_BY_CODE.get(match.language), match.confidence * min(len(words) / 16, 1)
