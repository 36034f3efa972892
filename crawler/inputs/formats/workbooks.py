"""Converts each sheet of an Excel or OpenDocument workbook to TSV lines."""

import io
import logging
import re
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from itertools import product
from string import ascii_uppercase

from python_calamine import CalamineError, CalamineWorkbook, HyperlinksNotSupported

from crawler.core.errors import UsageError
from crawler.inputs.formats.streams import Line
from crawler.inputs.formats.url_text import UrlMatch, classify_url, find_urls

logger = logging.getLogger(__name__)

MAX_WORKBOOK_BYTES = 256 * 2**20
MAX_XML_BYTES = 2**30

_CELL_REFERENCE = re.compile(  # Of a cell that has a value, or of a hyperlink.
    rb"""(<(?:\w+:)?(?:c(?![^<>]*/>)|hyperlink)\b[^<>]*?\sr(?:ef)?=["'])([A-Z]+)(\d{1,9})"""
)


def read_sheets(name: str, chunks: Iterable[bytes]) -> Iterator[list[Line]]:
    """Row numbers continue across sheets, since a resumed run identifies entries by them."""
    file, row_offset, skipped = io.BytesIO(), 0, []
    for _ in map(file.write, chunks):
        if file.tell() > MAX_WORKBOOK_BYTES:
            raise UsageError(f"{name} is over {MAX_WORKBOOK_BYTES >> 20} MiB: save it as CSV")
    try:
        file, row_numbers = _compact_sheets(file)
        file.seek(0)
        with CalamineWorkbook.from_filelike(file) as workbook:
            for title in workbook.sheet_names:
                rows = enumerate(_read_sheet(workbook, title), 1)
                lines = [(row_offset + row_numbers.get(row, row), text) for row, text in rows]
                row_offset = lines[-1][0] if lines else row_offset
                lines = [line for line in lines if line[1].strip('"\t ')]
                cells = (cell for _, text in lines for cell in text.split("\t"))
                if any(classify_url(find_urls(cell)[0]) for cell in cells):
                    yield lines
                elif lines:
                    skipped.append(title)
    except (CalamineError, zipfile.BadZipFile, zlib.error, RuntimeError) as error:
        advice = "save it as CSV, or unzip it"
        raise UsageError(f"{name} cannot be read as an Excel file ({error}): {advice}") from None
    if skipped:
        logger.warning("%s: skipped the sheets that have no URL: %s", name, skipped)


def _read_sheet(workbook: CalamineWorkbook, title: str) -> Iterator[str]:
    """Yield each row as a line of quoted TSV."""
    links = {}
    try:
        sheet = workbook.get_sheet_by_name(title, load_merged_cells=False, load_hyperlinks=True)
        for link in sheet.hyperlinks:  # Excel stores a URL's fragment separately, as `location`.
            fragment = f"#{link.location}" if link.location else ""
            links[link.range[0]] = link.target and link.target + fragment
    except HyperlinksNotSupported:
        sheet = workbook.get_sheet_by_name(title, load_merged_cells=False)
    first_column = sheet.start[1] if sheet.start else 0
    for row, values in enumerate(sheet.iter_rows()):
        cells = [str(int(v)) if isinstance(v, float) and v.is_integer() else str(v) for v in values]
        if links and UrlMatch.FULL_URL not in map(classify_url, cells):
            cells = [links.get((row, i)) or cell for i, cell in enumerate(cells, first_column)]
        yield "\t".join('"' + cell.replace('"', '""') + '"' for cell in cells)


def _compact_sheets(file: io.BytesIO) -> tuple[io.BytesIO, dict[int, int]]:
    """Close the gaps of a sparse .xlsx, and map its new row numbers to the original ones.

    Calamine allocates a sheet's bounding rectangle: 870 MB for one space in cell Z1048576.
    """
    if not file.getvalue().startswith(b"PK"):
        return file, {}
    source, rows, columns = zipfile.ZipFile(file), set(), set()
    if sum(member.file_size for member in source.infolist()) > MAX_XML_BYTES:
        raise zipfile.BadZipFile(f"over {MAX_XML_BYTES >> 20} MiB when decompressed")
    for path in (path for path in source.namelist() if "worksheets/" in path):
        for cell in _CELL_REFERENCE.finditer(source.read(path)):
            columns.add(cell[2])
            rows.add(int(cell[3]))
    if max(rows, default=0) < 2 * len(rows) + 1000 and all(len(name) < 3 for name in columns):
        return file, {}
    names = (bytes(name) for n in (1, 2, 3) for name in product(ascii_uppercase.encode(), repeat=n))
    new_columns = dict(zip(sorted(columns, key=lambda c: (len(c), c)), names, strict=False))
    new_rows = {row: index for index, row in enumerate(sorted(rows), 1)}

    def move_cell(cell: re.Match[bytes]) -> bytes:
        return b"%b%b%d" % (cell[1], new_columns.get(cell[2], b"A"), new_rows.get(int(cell[3]), 1))

    with zipfile.ZipFile(compacted := io.BytesIO(), "w") as target:
        for path in source.namelist():
            target.writestr(path, _CELL_REFERENCE.sub(move_cell, source.read(path)))
    return compacted, {index: row for row, index in new_rows.items()}
