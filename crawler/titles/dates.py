"""A page's publication date in ISO 8601: the declared one, or else the one beside the headline."""

import re
from contextlib import suppress
from datetime import date, datetime
from itertools import islice

from turbohtml import Element, Text

from crawler.titles.html_document import HtmlDocument
from crawler.titles.text import normalize_text

_META_NAMES = (
    *("article:published_time", "datepublished", "og:published_time", "pubdate", "publishdate"),
    *("citation_publication_date", "citation_date", "parsely-pub-date", "dc.date.issued"),
    *("dcterms.issued", "firstpublishedtime", "og:release_date", "published_time", "publish_date"),
)
_JSON_LD_DATE = re.compile(r'"datePublished"\s*:\s*"([^"]{8,50})"')
_YEAR = re.compile(r"(?<!\d)(?:199|20[0-4])\d(?!\d)")
_NUMERIC_DATE = re.compile(
    r"(?<![\d.])(199\d|20[0-4]\d) ?[-/.年년] ?(\d\d?) ?[-/.月월] ?(\d\d?)(?:(?!\d)|(?=\d\d:))"
    r"[日일]?(?:[\sT-]{0,3}(\d\d?):(\d\d)(?::(\d\d)(?:\.\d+)?)?"
    r" ?(Z\b|[+-]\d\d:?\d\d(?!:))?( ?[AP]M)?)?",
    re.I,
)
_DAY_FIRST_DATE = re.compile(
    r"(?<![\d.])(\d\d?)(?:st|nd|rd|th|er)?[-/. ]+(?:de )?(\d\d?|[^\W\d]{3,})"
    r"[-/., ]+(?:de )?(\d{4})\b"
)
_MONTH_FIRST_DATE = re.compile(
    r"\b([a-z]{3,}(?=[. ])|\d\d?(?=/))[./ ]+(\d\d?)[a-z]{0,2}[,/ ]+(\d{4})\b"
)
_AMBIGUOUS_DATE = re.compile(r"\b0?(\d|1[0-2])/(?!0?\1/)(0?\d|1[0-2])/\d{4}")
# The start of each month's name in English, German, Dutch, French, Spanish, Portuguese, Italian,
# Polish and Russian.
_MONTH_PREFIXES = [
    tuple(prefixes.split())
    for prefixes in (
        *("jan jän ene gen sty янв", "feb fév fev lut фев", "mar mär maa мар"),
        *("apr avr abr kwi апр", "may mai mei mag maj мая", "jun juin giu cze июн"),
        *("jul juil lug lip июл", "aug aoû ago sie авг", "sep set wrz сен"),
        *("oct okt out ott paź окт", "nov lis ноя", "dec dez déc dic gru дек"),
    )
]
_URL_DATE = re.compile(r"[/_-]t?(199\d|20[0-4]\d)[/-]?([01]\d)[/-]?([0-3]\d)[/_.-]")
_PUBLISHED_LABEL = re.compile(r"(?i)[发發][布佈表稿]|published|posted|veröffentlicht|publi[éc]")
_OTHER_LABEL = re.compile(
    r"(?i)更新|修改|截止|有效|今天|成文|至|updated|modified|edited|aktualisiert|joined|until|©|releas"
)
# Chinese CMS templates also label the publication time as an update.
_FIELD_LABELS = [
    tuple(label.encode() for label in labels.split())
    for labels in (
        "发布时间 发布日期 发表时间 发布于 發布日期 發佈日期 published postedon",
        "更新时间",
    )
]
_NODES_AFTER_HEADLINE = 14
_NODES_BEFORE_HEADLINE = 3


def find_published_at(document: HtmlDocument, title: str) -> str | None:
    for name in _META_NAMES:
        if name in document.meta and (value := normalize_date(document.meta[name][0])):
            return value
    for script in document.scripts:
        is_json_ld = script.attr("type") == "application/ld+json"
        match = _JSON_LD_DATE.search(script.text) if is_json_ld else None
        if match and (value := normalize_date(match[1].replace("\\/", "/"))):
            return value
    key, index = normalize_text(title), -1
    if key not in document.keys and (heading := document.body.find("h1")):
        key = normalize_text(heading.text[:170])
    for _ in range(min(document.keys.count(key), 4)):  # A breadcrumb may repeat the headline.
        index = document.keys.index(key, index + 1)
        is_menu_item = document.link_flags[index] and not document.nodes[index].closest("h1,h2,h3")
        if not is_menu_item and (value := _find_displayed_date(document, index)):
            return value
    for labels in _FIELD_LABELS:  # A listing has such a label in every row.
        indexes = [index for index, key in enumerate(document.keys) if key.startswith(labels)]
        if len(indexes) == 1:
            text = " ".join(node.data.strip()[:40] for node in document.nodes[indexes[0] :][:2])
            if value := normalize_date(text):
                return value
    match = _URL_DATE.search(document.url or "")
    return match and normalize_date("-".join(match.groups()))


def normalize_date(text: str) -> str | None:
    """The first date in `text`, with its time and offset if it is written year first."""
    if not (match := _NUMERIC_DATE.search(text)):
        return _parse_year_last_date(text[:200].lower())
    year, month, day, hour, minute, second, offset, meridiem = match.groups("")
    value = None
    with suppress(ValueError):
        value = date(int(year), int(month), int(day)).isoformat()
        if hour and not meridiem:
            time = f"{hour:0>2}:{minute}:{second or '00'}{offset.upper()}"
            value = datetime.fromisoformat(f"{value}T{time}").isoformat()
    return value


def _parse_year_last_date(text: str) -> str | None:
    for pattern, order in (_DAY_FIRST_DATE, (3, 2, 1)), (_MONTH_FIRST_DATE, (3, 1, 2)):
        if (match := pattern.search(text)) and not _AMBIGUOUS_DATE.search(text):
            year, month, day = match.group(*order)
            numbers = (str(n) for n, x in enumerate(_MONTH_PREFIXES, 1) if month.startswith(x))
            with suppress(ValueError):
                value = date(int(year), int(next(numbers, month)), int(day))
                return value.isoformat() if _YEAR.match(year) else None
    return None


def _find_displayed_date(document: HtmlDocument, headline_index: int) -> str | None:
    """Searches the short texts around the headline, up to the article or a list of links."""
    end = min(headline_index + 1 + _NODES_AFTER_HEADLINE, len(document.keys))
    start = max(headline_index - 1 - _NODES_BEFORE_HEADLINE, -1)
    for indexes in range(headline_index + 1, end), range(headline_index - 1, start, -1):
        for index in indexes:
            key, node = document.keys[index], document.nodes[index]
            if len(key) > 150 or (document.link_flags[index] and len(key) > 30):
                break
            if time := node.closest("time[datetime]"):
                text = time.attr("datetime") or ""
            elif not _YEAR.search(text := node.data):
                continue
            context = node.data
            if index and index - 1 != headline_index:  # The label may be in an element of its own.
                context = document.nodes[index - 1].data[-12:] + context
            is_labelled = _PUBLISHED_LABEL.search(context)
            if not is_labelled and (_OTHER_LABEL.search(context) or len(key) > 80):
                continue
            if value := normalize_date(text):
                return value if is_labelled or not _is_list_item(node) else None
    return None


def _is_list_item(node: Text) -> bool:
    """Whether the text is in one of several rows that each have a date."""
    for row in islice(node.ancestors, 4):
        for other in islice(row.next_siblings, 6):
            if isinstance(row, Element) and isinstance(other, Element) and other.tag == row.tag:
                is_row = other.attr("class") == row.attr("class") and (
                    row.tag == "dt" or other.find("a")
                )
                if is_row and normalize_date(other.text[:1000]):
                    return True
    return False
