"""Lexical features of the lines on a title page, in Chinese and English."""

import re

from crawler.documents.text import CJK

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-zé]{0,6}\.?"
_DATE = re.compile(
    rf"\b{_MONTH}[\s\d,-]{{0,6}}(?:st|nd|rd|th)?[\s,]*\d{{4}}|\d{{1,4}}[-/.]\d\d?[-/.]\d{{2,4}}"
    r"|[\d〇○零一二三四五六七八九]{2,4}\s*年\s*[\d一二三四五六七八九十]{1,2}\s*月|\d:\d\d",
    re.IGNORECASE,
)
_BYLINE = re.compile(
    r"https?:|www\.|\w@\w|©|[〔\[［【]\s*\d{4}\s*[〕\]］】].{0,8}[号號]|^附\s*[件表录錄]?\s*[\d一二三四五]*\W?$"
    r"|^\W?(?:by|version|ver|v|rev(?:ision)?|release|edition|vol(?:ume)?|no|doi|issn|isbn|arxiv"
    r"|page|copyright|(?:last )?updated?)(?![a-z])\W*(?:\d|(?<=by )|(?<=copyright))"
    r"|^\W?(?:版本|编号|編號|作者|日期|[证股][券票][代简][码称])",
    re.IGNORECASE,
)
_SECTION_HEADING = re.compile(
    r"[\dIVX.\s]*(?:abstract|(?:table of )?contents|introduction|preface|summary|overview"
    r"|features|摘\s*要|目\s*[录錄次]|前\s*言|引\s*言)\W*$|第\s*[\d一二三四五六七八九十]+\s*[章节節条條]"
    r"|[一二三四五六七八九十]、|chapter \d|•",
    re.IGNORECASE,
)
_DOCUMENT_TYPE = re.compile(
    r"(?:通[知告报報]|公[告示]|[报報]告|[办辦]法|[规規][定则則程范範划劃]|[条條]例|[细細][则則]|意[见見]|[决決]定"
    r"|批复|方案|[说說]明|手[册冊]|指[南引]|教程|[简簡]章|章程|大[纲綱]|要[点點]|[须須]知|[协協][议議]|[纪紀][要錄]|[表书書函])"
    r"(?:[（(].{1,12}[)）])?$"
    r"|\b(?:manual|guide(?:lines?)?|handbook|tutorial|report|policy|notice|minutes|agenda"
    r"|specification|data ?sheet)$",
    re.IGNORECASE,
)
_MASTHEAD = re.compile(
    r"(?!.*[关關][于於]).{0,24}(?:公司|大[学學]|[学學]院|政府|委[员員][会會]|[办辦]公[室厅]|[学學][报報]|厅"
    r"|(?<![格布开结])局|(?<![全内东西南北中])部)(?:文件)?$|.{0,16}(?:[学學]位|[毕畢][业業])[论論]文$"
    r"|(?:the )?(?:(?:university|department|ministry|school|faculty|office|city|county|journal"
    r"|proceedings) of(?: [\w,&-]+){1,4}|(?:[\w,&.-]+ ){1,4}(?:university|inc|ltd|llc|gmbh"
    r"|corporation)|(?:press|news) release|(?:\w+ ){0,3}working paper(?: series)?)\W?$",
    re.IGNORECASE,
)
_CONNECTIVE = r"(?:of|for|and|the|in|on|to|with|an?|from|using|de|des|du|la|et|und|der|für|zur)"
_CONTINUED_END = re.compile(
    rf"(?:\b{_CONNECTIVE}|[:：&、与與和及的]|\w-|[关關][于於])$", re.IGNORECASE
)
_CONTINUING_START = re.compile(rf"{_CONNECTIVE} |[的与與及]|[关關][于於]|—")
_PROSE = re.compile(r"[。；]|，.*，|[a-z]{3}\. [A-Z][a-z]* [a-z]|(?: [a-z]+,?){4}\.$")
_SCANNER_WATERMARK = re.compile(r"^scanned (?:by|with) |camscanner$|[扫掃]描全能王", re.IGNORECASE)
_CONTENTS = re.compile(
    r"^\W?(?:(?:table of )?contents|目\s*[录錄次])\W?$|(?:\. ?){8}", re.IGNORECASE
)
# What libraries and publishers print on a page that they insert before the document.
_COVER_SHEET = re.compile(
    r"^(?:\w+ )?cover (?:sheet|page)$|^copyright (?:notice|warning)|pre-?proof|document delivery"
    r"|inter-?library loan|(?:downloaded|supplied) (?:from|by)|网络首发|文献传递",
    re.IGNORECASE | re.MULTILINE,
)
_BANNER = re.compile(
    r"(?:\w+ )?(?:pre-?proofs?|(?:pre|post)-?print|cover (?:sheet|page)|(?:open|public) access)$"
    r"|(?:(?:accepted|author(?:['’]s)?|uncorrected|personal|final) )+(?:manuscript|version|proof"
    r"|article|copy)$|(?:article in press|draft|confidential)$|.{0,20}网络首发论文$",
    re.IGNORECASE,
)
_PLACEHOLDER = re.compile(
    r"\[[^]]*]$|click (?:or tap )?(?:here )?to (?:add|enter|edit) |[单點点][击擊]此[处處]"
    r"|.{0,20}intentionally (?:left )?blank",
    re.IGNORECASE,
)
_WORD = re.compile(r"[^\W\d_]{3}|[^\W\d_\x00-\u2e7f]\s*[^\W\d_\x00-\u2e7f]")


def has_words(text: str) -> bool:
    return bool(_WORD.search(text)) and not _SCANNER_WATERMARK.search(text)


def has_document_type(text: str) -> bool:
    return bool(_DOCUMENT_TYPE.search(text))


def is_masthead(text: str) -> bool:
    """An organisation, a journal, a series or a publication status, which heads many documents."""
    return bool(_MASTHEAD.match(text) or _BANNER.match(text)) and not has_document_type(text)


def is_byline(text: str) -> bool:
    """An author, date, version, reference number or address, and little else."""
    if _BYLINE.search(text):
        return True
    remainder, date_count = _DATE.subn("", text)
    return bool(date_count) and len(remainder.encode()) < 20 and not has_document_type(text)


def is_section_heading(text: str) -> bool:
    return bool(_SECTION_HEADING.match(text))


def is_contents(text: str) -> bool:
    """The heading of a table of contents, or an entry with its dot leader."""
    return bool(_CONTENTS.search(text))


def is_cover_sheet(page_text: str) -> bool:
    return bool(_COVER_SHEET.search(page_text))


def is_placeholder(text: str) -> bool:
    """A template's unfilled prompt, or the notice on a blank page."""
    return bool(_PLACEHOLDER.match(text))


def is_prose(text: str) -> bool:
    return bool(_PROSE.search(text))


def is_continuation(upper: str, lower: str) -> bool:
    """Whether a phrase that starts in `upper` continues in `lower`."""
    return bool(_CONTINUED_END.search(upper) or _CONTINUING_START.match(lower))


def is_translation(upper: str, lower: str) -> bool:
    return bool(CJK.search(upper)) and not CJK.search(lower) and lower.count(" ") > 1
