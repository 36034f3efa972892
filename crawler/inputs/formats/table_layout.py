"""Detects whether lines are a table, and its delimiter, header and URL column.

The sample ends at the first line that holds a URL, so a slow pipe does not block detection.
"""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from enum import IntEnum
from functools import lru_cache
from itertools import islice, zip_longest

from crawler.core.errors import UsageError
from crawler.inputs.formats.streams import Line
from crawler.inputs.formats.tables import TableLayout, has_url_after_open_quote, split_row
from crawler.inputs.formats.url_text import BLANKS, UrlMatch, classify_url, strip_url

MAX_SAMPLE_LINES = 50
MAX_TITLES_WITH_URLS = 2  # Such as "Exported from https://...". Any more are entries.
DELIMITERS = "\t,;|，；"

_DECLARED_DELIMITER = re.compile(r'\ufeff?"?sep=([^"])"?[ ,;\t]*', re.IGNORECASE)  # From Excel.
_OPENING_QUOTE = re.compile(f'(?:^|[\ufeff{DELIMITERS}]) *"')
_NUMBER_COLUMN = re.compile(f"\ufeff?#([{DELIMITERS}])")
_URL_WITH_PATH = re.compile(r"(?:[^\s\"/]*//)?[^\s\"/?#]+[/?#][^\s\"]*")


class NameMatch(IntEnum):
    """How strongly a column name indicates a URL."""

    NONE = 0
    PARTIAL = 1  # image_url
    AMBIGUOUS = 2  # "address" may be a postal address, and "site" a site name.
    CLEAR = 3
    EXACT = 4


_ROLE = "source|target|canonical|original|目标|目標|来源|來源"  # May describe a related page.
_QUALIFIER = f"(?:{_ROLE}|(?:web|landing)?(?:page|site)|web|landing|article|post"
_QUALIFIER += "|full|seed|start|网页|網頁|页面|頁面|文章|原文|新闻|新聞|网站|網站)"
_LINK = "(?:ur[li]s?|(?:hyper|perma)?links?|href|loc|网址|網址|超?链接|超?連結|鏈接|鏈結|连接)"
_PAGE = "(?:top|web|landing)?pages?|address(?:es)?|destination|target|地址|网页|網頁|页面|頁面"
_NAME_PATTERNS = {
    NameMatch.EXACT: "urls?",
    NameMatch.CLEAR: f"{_QUALIFIER}?{_LINK}{{1,2}}(?:address|地址|list|列表)?"
    f"|{_QUALIFIER}(?:address|地址)",
    NameMatch.AMBIGUOUS: f"{_PAGE}|(?:web)?sites?|homepages?|domain(?:name)?s?|host(?:name)?s?"
    "|location|网站|網站|域名|網域|主页|首页|官网|官網|站点",
    NameMatch.PARTIAL: f"{_LINK}.*|.*{_LINK}",
}
_SECONDARY = re.compile(  # A column that describes the row's page, rather than identifying it.
    "canonical|hreflang|^amp|redirect|refer|parent|foundon|linkedfrom|image|img|thumb|icon|logo|avatar"
    "|规范|規範|跳转|重定向|图片|圖片|缩略图|封面"
)


@lru_cache(maxsize=1024)
def _normalize_name(name: str) -> str:
    """Drop case, punctuation and remarks, as in "page_url" and "URL (required)"."""
    return re.sub(r"(?<=\w)\s*\(.*\)|[\W_]", "", unicodedata.normalize("NFKC", name)).lower()


def classify_name(name: str) -> NameMatch:
    key = _normalize_name(name) if len(name) <= 60 else ""
    levels = (level for level, pattern in _NAME_PATTERNS.items() if re.fullmatch(pattern, key))
    return next(levels, NameMatch.NONE)


def select_url_column(location: str, names: Sequence[str], values: Sequence[str]) -> int | None:
    """Return the URL column's index, given one row's `values`. Raise UsageError on a tie."""
    ranks = [_rank_column(*column) for column in zip_longest(names, values, fillvalue="")]
    if not (best := max(ranks, default=())):
        return None
    indexes = [index for index, rank in enumerate(ranks) if rank == best]
    if len(indexes) > 1:
        labels = [repr(names[i]) if i < len(names) else f"column {i + 1}" for i in indexes]
        cause = f"both {labels[0]} and {labels[1]} could hold the URL"
        raise UsageError(f"{location}: {cause}; name the one to fetch, and no other, 'url'")
    return indexes[0]


def _rank_column(name: str, value: str) -> tuple[int, ...]:
    """The highest rank wins. An empty tuple excludes the column."""
    level, match, key = classify_name(name), classify_url(value), _normalize_name(name[:60])
    is_plausible = match or (level and not value.strip())
    if level < NameMatch.CLEAR and not is_plausible:
        return ()
    if _SECONDARY.search(key) or value.strip().isdigit():  # "Links" may be a count.
        tier = 0
    elif level == NameMatch.EXACT:
        tier = 6
    elif level == NameMatch.CLEAR:
        tier = 5 if is_plausible and not re.match(_ROLE, key) else 3
    elif level == NameMatch.AMBIGUOUS:
        tier = 4 if match == UrlMatch.FULL_URL and re.fullmatch(_PAGE, key) else 2
    else:
        tier = 1
    return bool(match) or tier > 1, tier, match, level


class _Row:
    """A line as split by one candidate delimiter."""

    def __init__(self, line: int, text: str, delimiter: str) -> None:
        self.line, self.text, self.delimiter = line, text, delimiter
        self.next_line = line + 1 + text.count("\n")
        self.cells = split_row(text, delimiter)
        self.is_split = len(self.cells) > 1
        self.value_count = sum(bool(strip_url(cell)) for cell in self.cells)
        self.name_match = max(map(classify_name, self.cells))
        self.url_match = max(map(classify_url, self.cells))
        self.has_clear_name = self.name_match >= NameMatch.CLEAR
        self.header_rank = self.value_count > 1, self.has_clear_name, self.value_count, line


def detect_layout(name: str, lines: Iterator[Line], delimiters: str) -> TableLayout:
    """Consume the first few `lines`, which must exclude comments."""
    lines = islice(lines, MAX_SAMPLE_LINES)
    start, title_count = 1, 0
    preamble: list[_Row] = []
    data: dict[str, _Row] = {}  # The first line with a URL, by delimiter.
    for number, text in _join_quoted_lines(lines):
        if not preamble and (declared := _DECLARED_DELIMITER.fullmatch(text)):
            delimiters, start = declared[1], number + 1
            continue
        rows = [_Row(number, text, delimiter) for delimiter in delimiters]
        is_header = any(row.is_split and row.has_clear_name for row in rows)
        # A column name such as "meta.title" resembles a host.
        if max(row.url_match for row in rows) > (UrlMatch.SCHEMELESS if is_header else 0):
            data = {row.delimiter: row for row in rows}
            break
        if "://" not in text or is_header:
            preamble += rows
        elif (title_count := title_count + 1) > MAX_TITLES_WITH_URLS:
            break

    if headers := [row for row in preamble if _names_url_column(row, data.get(row.delimiter))]:
        best = max(headers, key=lambda row: row.header_rank)
        return _build_layout(name, best, data.get(best.delimiter), best.next_line)

    labels = [row for row in preamble if not row.is_split and row.name_match >= NameMatch.AMBIGUOUS]
    start = labels[-1].next_line if labels else start
    if not (splits := [row for row in data.values() if row.is_split and row.url_match]):
        return TableLayout(start)
    first = max(splits, key=lambda row: (row.delimiter == "\t", len(row.cells)))
    header = next((row for row in reversed(preamble) if _has_header_shape(row, first)), None)
    # "Hello, world" is prose rather than a header.
    is_table = len(delimiters) == 1 or (header and f"{first.delimiter} " not in header.text)
    if _could_be_one_url(first) and (labels or not (is_table or _is_csv_file(name, first, lines))):
        return TableLayout(start)
    return _build_layout(name, header, first, header.next_line if header else start)


def is_numbered_header(line: str) -> bool:
    """A first column named "#" does not make the header a comment."""
    match = _NUMBER_COLUMN.match(line)
    return bool(match and not (row := _Row(0, line, match[1])).url_match and row.name_match)


def _build_layout(name: str, header: _Row | None, data: _Row | None, start: int) -> TableLayout:
    first = header or data
    assert first
    names = tuple(cell.strip(BLANKS) for cell in header.cells) if header else ()
    column = select_url_column(f"{name}, line {first.line}", names, data.cells if data else ())
    return TableLayout(start, first.delimiter, names, column or 0)


def _join_quoted_lines(lines: Iterator[Line]) -> Iterator[Line]:
    for number, text in lines:
        while text.count('"') % 2 and _OPENING_QUOTE.search(text) and not classify_url(text):
            following = None if has_url_after_open_quote(text, DELIMITERS) else next(lines, None)
            joined = f"{text}\n{following[1]}" if following else text
            if not following or has_url_after_open_quote(joined, DELIMITERS):
                break  # The quote is unbalanced.
            text = joined
        yield number, text


def _names_url_column(row: _Row, data: _Row | None) -> bool:
    if not row.is_split or row.has_clear_name:
        return row.is_split
    return row.name_match == NameMatch.AMBIGUOUS and (not data or _has_header_shape(row, data))


def _has_header_shape(row: _Row, data: _Row) -> bool:
    """A title fills one cell; a header fills several, including one above a URL."""
    columns = zip(row.cells, data.cells, strict=False)
    return (
        row.delimiter == data.delimiter
        and data.is_split
        and row.value_count > 1
        and (len(row.cells) == len(data.cells) or row.name_match > NameMatch.NONE)
        and any(strip_url(name) and classify_url(value) for name, value in columns)
    )


def _could_be_one_url(row: _Row) -> bool:
    """True for `http://a/b,c`. False for `http://a,b`, `http://a/b,c d` and `c,http://a/b`."""
    if row.delimiter == "\t":
        return row.value_count == 1  # The tab is indentation.
    head, _, tail = row.text.strip(BLANKS).partition(row.delimiter)
    is_url = _URL_WITH_PATH.fullmatch(head) and classify_url(head)
    return bool(is_url) and not re.search(r'\s|^"', tail)


def _is_csv_file(name: str, row: _Row, lines: Iterator[Line]) -> bool:
    has_extension = re.search(r"(?i)\.[ct]sv(?:\.gz)?$", name)
    return bool(has_extension) and all(row.delimiter in text for _, text in lines)
