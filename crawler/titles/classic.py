"""The 2011 method: the part of `<title>` that the page's own text repeats."""

import re

_PIECE = re.compile(r"[^-_|—\s]+")


def find_classic_span(title: str, page_text: str) -> tuple[int, int]:
    """Start at the longest piece of `title`, and extend it while `page_text` contains it."""
    page_text = page_text.casefold()
    pieces = [match.span() for match in _PIECE.finditer(title)]
    start, end = max(pieces, key=lambda span: span[1] - span[0], default=(0, 0))
    if not pieces or title[start:end].casefold() not in page_text:
        return 0, len(title)
    for left in [left for left, _ in reversed(pieces) if left < start]:
        if title[left:end].casefold() not in page_text:
            break
        start = left
    for right in [right for _, right in pieces if right > end]:
        if title[start:right].casefold() not in page_text:
            break
        end = right
    return start, end
