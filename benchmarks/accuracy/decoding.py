"""Re-save pages in legacy encodings and read them: python -m benchmarks.accuracy.decoding DIR"""

import argparse
import re
from collections import Counter
from pathlib import Path

import turbohtml

from benchmarks.accuracy.soft_errors import load_samples
from crawler.titles.decoding import decode_html

# By label: Python's codec, the script that it is used for, and the label it is confused with.
_ENCODINGS = {
    "GBK": ("gbk", "Chinese", "Big5"),
    "Big5": ("cp950", "Chinese", "GBK"),
    "Shift_JIS": ("cp932", "Japanese", "EUC-JP"),
    "EUC-JP": ("euc_jp", "Japanese", "Shift_JIS"),
    "EUC-KR": ("cp949", "Korean", "GBK"),
    "Windows-1251": ("cp1251", "Cyrillic", "KOI8-R"),
    "KOI8-R": ("koi8-r", "Cyrillic", "Windows-1251"),
    "Windows-1252": ("cp1252", "Latin", "Windows-1251"),
}
_SCRIPTS = {"Korean": "[가-힣]", "Japanese": "[ぁ-ヶ]", "Chinese": "[一-鿿]", "Cyrillic": "[А-я]"}
_DECLARATION = re.compile(r"<meta[^>]*charset[^>]*>|<\?xml[^>]*>|\ufeff", re.I)


def list_declarations(right: str, confused: str) -> dict[str, list[tuple[str | None, str | None]]]:
    """Pairs of the header's label and the page's."""
    return {
        "right": [(right, None), (None, right)],
        "missing": [(None, None)],
        "wrong header": [("UTF-8", right), ("ISO-8859-1", right), (confused, right)],
        "only a wrong one": [("UTF-8", None), (None, "ISO-8859-1"), (None, confused)],
    }


def detect_script(title: str) -> str:
    return next((name for name, letter in _SCRIPTS.items() if re.search(letter, title)), "Latin")


def extract_title(text: str) -> str:
    title = turbohtml.parse(text).select_one("title")
    return title.text if title else ""


def decode_title(page: bytes, header: str | None, meta: str | None) -> str:
    tag = f'<meta charset="{meta}">'.encode() if meta else b""
    return extract_title(
        decode_html(tag + page, f"text/html; charset={header}" if header else None)[0]
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    case_counts: Counter[tuple[str, str]] = Counter()
    correct_counts: Counter[tuple[str, str]] = Counter()
    for sample in load_samples(parser.parse_args().directory):
        text = _DECLARATION.sub("", sample.html)
        title = extract_title(text)
        for label, (codec, script, confused) in _ENCODINGS.items():
            # A title that is ASCII, or that the encoding cannot spell, would prove nothing.
            if title.isascii() or script != detect_script(title):
                continue
            if title.encode(codec, "replace").decode(codec) != title:
                continue
            page = text.encode(codec, "xmlcharrefreplace")
            if title.encode(codec) not in page:  # It is written with character references.
                continue
            for case, pairs in list_declarations(label, confused).items():
                for header, meta in pairs:
                    cells = [(row, column) for row in (label, "all") for column in (case, "all")]
                    case_counts.update(cells)
                    if decode_title(page, header, meta) == title:
                        correct_counts.update(cells)

    columns = [*list_declarations("", ""), "all"]
    print("| % read correctly | pages |", " | ".join(columns), "|")
    print("|---" * (len(columns) + 2) + "|")
    for row in [*_ENCODINGS, "all"]:
        if pages := case_counts[row, "missing"]:
            percentages = [
                f"{100 * correct_counts[row, case] / case_counts[row, case]:.1f}"
                for case in columns
            ]
            print(f"| {row} | {pages} |", " | ".join(percentages), "|")


if __name__ == "__main__":
    main()
