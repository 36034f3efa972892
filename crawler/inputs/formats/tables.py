"""Entries from the rows of a delimited table, or from plain lines."""

import csv
import logging
import re
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain
from typing import NamedTuple

from crawler.core.record import InputRow
from crawler.inputs.formats.streams import MAX_LINE_CHARS, Line
from crawler.inputs.formats.url_text import BLANKS, classify_url, find_urls, is_comment

logger = logging.getLogger(__name__)
csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_CHARS))  # Global, so never lowered.


class TableLayout(NamedTuple):
    first_line: int  # Earlier lines are titles or the header.
    delimiter: str = ""  # Empty for plain lines.
    header: tuple[str, ...] = ()
    url_column: int = 0


def read_plain_lines(name: str, lines: Iterator[Line]) -> Iterator[InputRow]:
    ambiguous_line = 0
    for number, text in lines:
        for url in [] if is_comment(text) else filter(None, find_urls(text)):
            if not ambiguous_line and " " in text and text.rstrip().startswith(url + " "):
                ambiguous_line = number
            yield InputRow(url, name, number)
    if ambiguous_line:
        message = "%s, line %d: ignored the text after a URL; write a URL's own spaces as %%20"
        logger.warning(message, name, ambiguous_line)


def read_table(name: str, lines: Iterator[Line], layout: TableLayout) -> Iterator[InputRow]:
    _, delimiter, header, column = layout
    meta_columns: dict[str, int] = {}
    for index, key in enumerate(header):
        if key and index != column:
            while key in meta_columns:
                key = f"{key}_{index + 1}"
            meta_columns[key] = index
    named = {column, *meta_columns.values()}
    for number, cells in _parse_rows(lines, layout):
        urls = find_urls(cells[column] if column < len(cells) else "")
        if not (url := urls[0]) and not "".join(cells).strip(BLANKS):
            continue
        if url in header and header == tuple(cell.strip(BLANKS) for cell in cells):
            continue  # Concatenated files repeat their header.
        meta = {key: cells[index] for key, index in meta_columns.items() if index < len(cells)}
        if len(cells) > len(named) or not url:
            meta |= {f"column_{i + 1}": c for i, c in enumerate(cells) if c and i not in named}
        if not header and column >= len(cells):  # The first row's commas may have been prose.
            urls = [*filter(classify_url, find_urls(delimiter.join(cells)))] or urls
        for url in urls:
            yield InputRow(url, name, number, meta or None)


def split_row(text: str, delimiter: str) -> list[str]:
    """Split one row into cells, tolerating unbalanced quotes."""
    if '"' in text and not has_url_after_open_quote(text, delimiter):
        with suppress(csv.Error):
            return _parse_csv(text, (), delimiter, strict=False)
    return text.split(delimiter)


def has_url_after_open_quote(text: str, delimiters: str) -> bool:
    unclosed = text.rpartition('"')[2] if text.count('"') % 2 else ""
    return bool(re.search(f"[{re.escape(delimiters)}]https?://", unclosed))


def _parse_rows(lines: Iterator[Line], layout: TableLayout) -> Iterator[tuple[int, list[str]]]:
    """Yield each row's first line number and its cells."""
    delimiter, pushback = layout.delimiter, deque[Line]()

    def read_line() -> Line | None:
        return pushback.popleft() if pushback else next(lines, None)

    def read_continuation(size: int, consumed: list[Line]) -> Iterator[str]:
        while size <= MAX_LINE_CHARS and (line := read_line()):
            consumed.append(line)
            size += len(line[1]) + 1
            yield line[1] + "\n"

    for number, text in iter(read_line, None):
        if is_comment(text):
            continue
        if '"' not in text:
            yield number, text.split(delimiter)
            continue
        consumed: list[Line] = []
        try:
            continuation = read_continuation(len(text), consumed)
            cells = _parse_csv(text + "\n", continuation, delimiter, strict=True)
            if consumed and _are_separate_rows([text, *dict(consumed).values()], cells, layout):
                pushback.extendleft(reversed(consumed))
                cells = text.split(delimiter)
        except csv.Error:  # An unclosed quote must not consume the following rows.
            pushback.extendleft(reversed(consumed))
            cells = split_row(text, delimiter)
        yield number, cells


def _are_separate_rows(lines: list[str], cells: list[str], layout: TableLayout) -> bool:
    """Whether two unrelated quotes joined `lines`: most are complete rows, each with a URL."""
    _, delimiter, header, column = layout
    width = max(column + 1, 2 if delimiter == "\t" else len(header) or len(cells))
    prose = "\n" if f"{delimiter} " in lines[0] or delimiter == "\t" else f"{delimiter} "
    lines = [line for line in lines if line.strip(BLANKS)]
    rows = (line.split(delimiter) for line in lines if prose not in line)
    row_count = sum(len(row) >= width and bool(classify_url(row[column])) for row in rows)
    return row_count > len(lines) / 2 and any("\n" in cell and delimiter in cell for cell in cells)


def _parse_csv(text: str, more: Iterable[str], delimiter: str, *, strict: bool) -> list[str]:
    lines = chain([text.lstrip("\ufeff")], more)
    is_spaced = f'{delimiter} "' in text  # As in: a, "b, c"
    return next(csv.reader(lines, delimiter=delimiter, skipinitialspace=is_spaced, strict=strict))
