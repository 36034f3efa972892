"""CSV that Excel opens with a double click, with no formula or control character in any cell.

A batch is formatted column by column, so that one scan clears a whole column of ordinary cells.
That takes less CPU than `csv.writer` with a check for each row.
"""

import re
from collections.abc import Iterable, Sequence
from types import NoneType

import msgspec

from crawler.core.formatting import CONTROL_CHARACTERS
from crawler.core.record import Record

COLUMNS = tuple(dict.fromkeys(("url", "title", "confidence", "error", *Record.__struct_fields__)))

# Excel holds 32,767 UTF-16 units in a cell and spills the rest, unescaped, into other cells.
_MAX_CELL_LENGTH = 16_000
_SIGN = "[-=+@－＝＋＠]"  # East Asian editions accept the full-width forms too.
# Where the list separator is a semicolon, Excel starts a cell at one in spite of the quotes.
_FORMULA_START = re.compile(rf'^(?=[\t\r\n]|[\s"]*+{_SIGN})|(?<=[;\t\r\n])(?="*+{_SIGN})')
_POSSIBLE_FORMULA = re.compile(rf';[ "]*+{_SIGN}')
_CONTROLS = re.compile(f"[{CONTROL_CHARACTERS}]")
_encode_json = msgspec.json.Encoder().encode


def encode_csv(columns: Iterable[Sequence[object]]) -> bytes:
    lines = map(",".join, zip(*map(_format_column, columns), strict=True))
    return b"".join([(line or '""').encode() + b"\r\n" for line in lines])


def _format_column(values: Sequence[object]) -> list[str]:
    types = set(map(type, values)) - {NoneType}
    if not types:
        return [""] * len(values)
    if types <= {int, float, bool}:
        return ["" if x is None else str(x) for x in values]
    cells = [x if type(x) is str else "" if x is None else _format_value(x) for x in values]
    text = ";" + ";".join(cells)
    is_printable = text.isprintable()
    is_too_long = len(text) > _MAX_CELL_LENGTH and max(map(len, cells)) > _MAX_CELL_LENGTH
    if is_too_long or not is_printable or _POSSIBLE_FORMULA.search(text):
        cells = list(map(_escape_cell, cells))
    if is_printable and "," not in text and '"' not in text:
        return cells
    return [
        '"' + x.replace('"', '""') + '"' if '"' in x or "," in x or "\n" in x or "\r" in x else x
        for x in cells
    ]


def _format_value(value: object) -> str:
    return _encode_json(value).decode() if type(value) in (list, dict) else str(value)


def _escape_cell(cell: str) -> str:
    return _FORMULA_START.sub("'", _CONTROLS.sub("\ufffd", cell))[:_MAX_CELL_LENGTH]
