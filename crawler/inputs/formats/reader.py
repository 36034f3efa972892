"""Dispatches a list to the parser of its detected format."""

import io
import logging
import re
from collections.abc import Iterator
from itertools import chain

from crawler.core.record import InputRow
from crawler.inputs.formats.detection import ListFormat, detect_text_format, is_workbook
from crawler.inputs.formats.json_lists import read_json_document, read_json_values, split_array
from crawler.inputs.formats.markup import FeedParser, LinkParser, SitemapParser
from crawler.inputs.formats.streams import Line, decode_text, read_bytes, split_lines
from crawler.inputs.formats.table_layout import DELIMITERS, detect_layout, is_numbered_header
from crawler.inputs.formats.tables import read_plain_lines, read_table
from crawler.inputs.formats.url_text import is_comment
lazy from crawler.inputs.formats.workbooks import read_sheets

logger = logging.getLogger(__name__)
_JSON_OBJECT = re.compile(r'[\s\ufeff]*\{\s*"')


def open_list(
    name: str, stream: io.BufferedIOBase, url: str = "", header: str = ""
) -> tuple[ListFormat, Iterator[InputRow]]:
    """Detect the format of `stream`. A downloaded list has a `url` and a Content-Type `header`."""
    content, is_pipe = read_bytes(name, stream), not stream.seekable()
    if is_workbook(name, content.peek(4)):
        sheets = (_read_lines(name, iter(lines), "\t") for lines in read_sheets(name, content))
        return "workbook", chain.from_iterable(sheets)
    text = decode_text(content, is_pipe, header)
    match list_format := detect_text_format(name, text, is_pipe):
        case "sitemap" | "sitemap_index":
            rows = SitemapParser(name, url).read_rows(text)
        case "xml_feed":
            rows = FeedParser(name, url).read_rows(text)
        case "outline" | "html_links":
            rows = LinkParser(name).read_rows(text)
        case "json_feed" | "json_bookmarks":
            rows = read_json_document(name, text, url)
        case "json_array":
            rows = read_json_values(name, split_array(name, text))
        case _:
            rows = _read_lines(name, split_lines(name, text), DELIMITERS)
    return list_format, rows


def _read_lines(name: str, lines: Iterator[Line], delimiters: str) -> Iterator[InputRow]:
    sample: list[Line] = []  # Consumed by layout detection, and replayed to the parser.

    def read_sample() -> Iterator[Line]:
        is_quoted = False
        for number, text in lines:
            if is_quoted or not is_comment(text) or is_numbered_header(text):
                is_quoted ^= text.count('"') % 2 == 1
                sample.append((number, text))
                if _JSON_OBJECT.match(text):
                    return
                yield number, text

    layout = detect_layout(name, read_sample(), delimiters)
    if sample and _JSON_OBJECT.match(sample[-1][1]):
        yield from read_json_values(name, chain(sample, lines))
        return
    body = chain((line for line in sample if line[0] >= layout.first_line), lines)
    yield from read_table(name, body, layout) if layout.delimiter else read_plain_lines(name, body)
    for number, text in sample:
        if number < layout.first_line and "://" in text:
            logger.warning("%s, line %d: skipped a title or header that has a URL", name, number)
