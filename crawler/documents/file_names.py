"""Titles from file names, which arrive in headers, URLs and metadata."""

import re
from contextlib import suppress
from email.message import Message
from urllib.parse import unquote_to_bytes, urlsplit

from crawler.documents.text import CJK, normalize_line

_MAX_NAME_LENGTH = 255
_EXTENSION = re.compile(
    r"(\s*\(\d{1,2}\))?(\.(pdf|docx?|pptx?|xlsx?|od[tp]|rtf|wps|txt|tex|dvi|e?ps|indd|qxd|cdr|ai"
    r"|tiff?|jpe?g|png|php|as[hp]x?|jsp|do|action))+$",
    re.IGNORECASE,
)
_APPLICATION_PREFIX = re.compile(r"^Microsoft (Word|PowerPoint) - ")
# Words in the default file names and titles of applications, scanners and servers.
_DEFAULT_NAME_WORD = re.compile(
    r"\b(scan(ned|ner|s)?|camscanner|adobe|img|image|photo|dsc|doc(ument)?s?|dokument|file|pdf"
    r"|download|attachment|untitled|unnamed|unknown|new|copy|of|from|final|draft|output|print|temp"
    r"|tmp|test|default|blank|page|slide|title|no|microsoft|word|powerpoint|presentation|xerox|epson"
    r"|canon|ricoh|skm|skmbt|multifunction|printer|device"
    r"|graphics|office|job|full|portfolio|form|konica|minolta|bizhub|kyocera|workcentre|scansnap|with|by"
    r"|jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)\b"
    r"|扫描全能王|[扫掃][描瞄]件?|文[档檔件稿]|附件|未命名|[无無][标標][题題]|新建|副本|下[载載]|[图圖]片|微信"
    r"|演示|幻灯片|投影片|[簡简][報报]|正文|スキャン|[年月日]",
    re.IGNORECASE,
)
_GBK_READ_AS_UTF8 = re.compile("[\u0250-\u02ff\u0340-\u036f]")  # Phonetic signs.
_IDENTIFIER = re.compile(r"[a-z]*\d[a-z\d]*|\b[a-f]+\b", re.IGNORECASE | re.ASCII)


def get_disposition_file_name(header: str | None) -> str:
    """Parses a Content-Disposition `header` (RFC 6266) whose raw bytes are percent-encoded."""
    message = Message()
    message["Content-Disposition"] = " ".join((header or "").split())
    parameters = message.get_params([], "Content-Disposition")
    names = [value for key, value in parameters if key.lower() == "filename"]
    # `filename*` outranks `filename`. It comes as a charset, a language and its bytes in Latin-1.
    if extended := [name[2] for name in names if isinstance(name, tuple)]:
        return _decode_name(extended[0].encode("latin-1", "replace"))
    return _unquote_name(names[0]) if names else ""


def get_url_file_name(url: str | None) -> str:
    try:
        return _unquote_name(urlsplit(url or "").path.rpartition("/")[2])
    except ValueError:
        return ""


def _unquote_name(name: str) -> str:
    return _decode_name(unquote_to_bytes(name.encode(errors="replace")))


def _decode_name(name: bytes) -> str:
    """Servers in China send GBK, and Western ones Latin-1, whose accents seldom come in pairs."""
    with suppress(UnicodeDecodeError):
        if not _GBK_READ_AS_UTF8.search(text := name.decode()):
            return text
    return name.decode("gb18030" if re.search(rb"[\xa1-\xfe]{4}", name) else "cp1252", "replace")


def clean_file_name(name: str) -> str:
    """Returns `name` as a title, or "" if it is a default name or an identifier."""
    stem = _EXTENSION.sub("", re.split(r"[/\\]", name)[-1].strip()[:_MAX_NAME_LENGTH])
    separators = "_" if " " in stem else r"_|(?<!\+)\+(?!\+)|(?<!\d)-|-(?!\d)"
    return _keep_if_descriptive(re.sub(separators, " ", stem))


def clean_metadata_title(title: str) -> str:
    """Applications often store the source file's name, or a default, as the title."""
    title = _APPLICATION_PREFIX.sub("", title.strip())
    return clean_file_name(title) if _EXTENSION.search(title) else _keep_if_descriptive(title)


def _keep_if_descriptive(name: str) -> str:
    words = _DEFAULT_NAME_WORD.sub(" ", _IDENTIFIER.sub(" ", name.replace("_", " ")))
    has_words = len(CJK.findall(words)) > 1 or re.search(r"[^\W\d]{4}|[가-힣]{2}", words)
    return normalize_line(name) if has_words else ""
