"""A document's `description`, `language`, `published_at` and `site_name`."""

import re
from contextlib import suppress
from datetime import date, datetime

from crawler.documents.file_names import clean_metadata_title
from crawler.documents.model import Document, Page, TextLine
from crawler.documents.ranking import find_line_below, join_lines
from crawler.documents.text import CJK, get_match_key, normalize_line
from crawler.titles.languages import select_language
from crawler.titles.result import ExtractionResult

MAX_DESCRIPTION_LENGTH = 300

_ABSTRACT = re.compile(
    r"\W?(?:Abstract\b(?! \w+ [A-Z])|ABSTRACT\b|(?:内容)?摘\s*要)[\s.:：—–\]】-]*"
)
_KEYWORDS = re.compile(
    r"\W?(?:key ?words|index terms|[关關][键鍵][词詞字]|\d\.? introduction)", re.I
)
_TITLE_SEPARATOR = re.compile(r" [-–—·] | ?[|｜] ?")
_DATE_LABEL = re.compile(r"^(?:(?:issue |publication )?date|published|issued|.{0,2}日期)\W*", re.I)
_DATE_FORMATS = ("%Y年%m月%d日", "%Y-%m-%d", "%B%d,%Y", "%b%d,%Y", "%d%B%Y", "%d%b%Y")


def fill_fields(result: ExtractionResult, document: Document) -> None:
    """`result` already has its title."""
    metadata, title = document.metadata, result.title or ""
    page_text = "\n".join(page.text for page in document.pages)
    abstract = next(filter(None, map(_find_abstract, document.pages)), "")
    description = _clean_description(metadata.description, title) or abstract
    result.description = description[:MAX_DESCRIPTION_LENGTH].strip() or None
    result.language = select_language(metadata.language, title, page_text)
    result.published_at = _select_date(document)
    result.site_name = _find_site_name(document, title) or None
    result.text = document.text or None
    result.text_length = len(get_match_key(page_text).encode())


def _clean_description(description: str, title: str) -> str:
    """A subject of a few words is a category or a template's default."""
    description = normalize_line(description[: 10 * MAX_DESCRIPTION_LENGTH])
    is_short = description.count(" ") < 2 and len(CJK.findall(description)) < 6
    return "" if is_short or get_match_key(description) in get_match_key(title) else description


def _find_abstract(page: Page) -> str:
    line = next((line for line in page.lines if _ABSTRACT.match(line.text)), None)
    block: list[TextLine] = []
    while line and len(block) < 12 and not _KEYWORDS.match(line.text):
        block.append(line)
        line = find_line_below(line, page.lines)
    abstract = _ABSTRACT.sub("", join_lines(block), count=1) if block else ""
    return abstract if len(abstract.encode()) >= 150 else ""


def _select_date(document: Document) -> str | None:
    """A file may be generated long after the date that it shows, or from an old template.

    The creation time wins if it is within a year before that date, which may be an event's.
    """
    lines = document.pages[0].lines if document.pages else []
    dates = {day for line in lines if (day := _parse_date_line(line.text))}
    shown = dates.pop() if len(dates) == 1 else None
    with suppress(ValueError):
        created = datetime.fromisoformat(document.metadata.created_at)
        if created.year > 1980 and (not shown or 0 <= (shown - created.date()).days <= 365):
            return created.isoformat(timespec="seconds")
    return shown.isoformat() if shown else None


def _parse_date_line(text: str) -> date | None:
    if len(text) < 50 and re.search(r"(?:19|20)\d\d", text):
        for date_format in _DATE_FORMATS:
            with suppress(ValueError):
                return date.strptime(_DATE_LABEL.sub("", text).replace(" ", ""), date_format)
    return None


def _find_site_name(document: Document, title: str) -> str:
    """A page that was printed from a browser keeps its <title>, such as "Title - Site"."""
    *segments, last = _TITLE_SEPARATOR.split(clean_metadata_title(document.metadata.title))
    is_site_name = segments and get_match_key("".join(segments)) == get_match_key(title)
    return normalize_line((last if is_site_name else document.metadata.publisher)[:100])
