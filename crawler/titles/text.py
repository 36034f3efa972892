"""Normalization of short texts, and the word lists that classify them."""

import re
from collections.abc import Iterable
from functools import lru_cache

MAX_TITLE_CHARS = 1000
SECTION_LABEL, HOME_LABEL, PAGE_NUMBER_LABEL = 1, 2, 3

type Key = bytes
"""Text without case, whitespace and punctuation, in UTF-8.

Its length is comparable across scripts: a Chinese character counts as three letters.
"""

DELIMITER = b"\0"  # `normalize_text` preserves it, so many texts can be normalized in one call.
ASCII_PUNCTUATION = bytes(code for code in range(1, 128) if not chr(code).isalnum())
# U+00A0-BF, U+2000-207F, U+3000-303F, the full-width punctuation, and U+FEFF.
_OTHER_PUNCTUATION = re.compile(
    "[\xa0-\xbf\u2000-\u207f\u3000-\u303f\uff01-\uff0f\uff1a-\uff20\uff5b-\uff65\ufeff]+"
)
# Control characters, the soft hyphen, zero-width spaces and bidirectional formatting characters.
_INVISIBLE = re.compile(
    "[\x00-\x08\x0e-\x1b\x7f-\x84\x86-\x9f\xad\u200b\u200e\u200f\u202a-\u202e\u2060\u2066-\u2069\ufeff]"
)
_UNSPACED = re.compile("[^\0-\u201b\u201e-\u2e7f\ua000-\uf8ff\ufb00-\ufeff\ufff0-\U0010ffff]")
_SITE_SUFFIXES = tuple(
    """网 網 报 報 站 社 区 吧 刊 台 局 厅 厂 院 室 博客 部落格 论坛 論壇 频道 頻道 新闻 新聞 中心
    门户 首页 在线 之家 专栏 资讯 平台 公司 政府 客户端 大学 学校 中学 小学 协会 学会 集团 委员会
    研究所 书馆 物馆 会社 文档 手册 百科 维基 日志 日記 ブログ ニュース デジタル 뉴스 일보 новости
    blog news forum forums magazin magazine times post journal daily online wiki docs documentation
    community shop store home site inc ltd llc gmbh handbook manual api gazette courier herald labs
    university college institute zeitung""".split()  # noqa: SIM905
)
_SITE_ENDING = re.compile(r"\.[a-z]{2,3}$|[a-z] v?\d+(\.\d+)+$")  # A domain or a version.
_SECTION_NAME = re.compile(
    r".{0,4}(动态|動態|公告|新闻|新聞|资讯|要闻|快讯|消息|风采|视点|栏目|频道|列表|详情|正文|内容页?|文件|法规"
    r"|公开|公示|中心|专题|展示|案例|首页|お知らせ|ニュース|공지사항)"
    r"|(\w+ )?(news|blog|articles?|details?|home(page)?|opinion|guides|press|events|archives?|posts"
    r"|notices|products|stories|forums?|aktuelles|actualités|noticias|новости)"
)
_HOME_NAME = re.compile(
    r".{0,2}(首[页頁]|主[页頁])|home ?(page)?|welcome|index|start(seite|pagina)?|accueil|in[ií]cio"
    r"|главная( страница)?|ホーム|トップ(ページ)?|홈|strona główna|trang chủ|ana ?sayfa|beranda"
)
_PAGE_NUMBER = re.compile(
    r"(page|seite|p[aá]gina|strona|страница|sida|trang|sayfa) \d+( \w{1,3} \d+| ?/ ?\d+)?"
    r"|第? ?\d+ ?([页頁]|ページ目?|페이지)|ページ ?\d+"
)
_SLOGAN_WORD = re.compile(
    r"\b(news|reviews|official|welcome|online|portal|handbook|manual|everyone|anything|your)\b"
    r"|门户|官网|官方网站|欢迎|资讯|厂家|平台|公式"
)


def normalize_text(text: str) -> Key:
    if not text.isascii():
        text = _OTHER_PUNCTUATION.sub("", text)
    return text.lower().encode().translate(None, ASCII_PUNCTUATION)


def normalize_texts(texts: list[str]) -> list[Key]:
    """No item of `texts` may contain NUL, which the HTML parser guarantees."""
    return normalize_text("\0".join(texts)).split(DELIMITER) if texts else []


def collapse_whitespace(text: str) -> str:
    """One line of at most MAX_TITLE_CHARS characters, without invisible characters."""
    text = " ".join(text[: MAX_TITLE_CHARS * 20].split())[:MAX_TITLE_CHARS]
    return text if text.isprintable() else " ".join(_INVISIBLE.sub("", text).split())


def join_lines(lines: Iterable[str]) -> str:
    """Chinese and Japanese take no space at a line break."""
    text = ""
    for line in filter(None, map(collapse_whitespace, lines)):
        is_unspaced = not text or (is_unspaced_script(text[-1]) and is_unspaced_script(line[0]))
        text = (text + line if is_unspaced else f"{text} {line}")[:MAX_TITLE_CHARS]
    return text


def is_unspaced_script(character: str) -> bool:
    return character > "\u201b" and bool(_UNSPACED.match(character))


def is_site_like(text: str) -> bool:
    """Whether `text` ends as the names of sites and products do."""
    if len(text) > 40:
        return False
    ending = text[-20:].lower().rstrip(".)]）」】")
    return ending.endswith(_SITE_SUFFIXES) or ("." in ending and bool(_SITE_ENDING.search(ending)))


def is_slogan_like(text: str) -> bool:
    return bool(_SLOGAN_WORD.search(text[:100].lower()))


@lru_cache(maxsize=4096)
def classify_label(text: str) -> int:
    """The type of navigation label that `text` is, or 0."""
    if len(text := text.lower()) > 20:
        return 0
    if _PAGE_NUMBER.fullmatch(text):
        return PAGE_NUMBER_LABEL
    if _HOME_NAME.fullmatch(text):
        return HOME_LABEL
    return SECTION_LABEL if _SECTION_NAME.fullmatch(text) else 0


def is_similar(key: Key, names: Iterable[Key]) -> bool:
    """Whether `key` is part of one of `names`, or contains one and little else."""
    size = len(key)
    for name in names:
        if (size > 2 and name.find(key) >= 0) or (
            size - 12 <= len(name) > 2 and key.find(name) >= 0
        ):
            return True
    return False


def measure_overlap(key: Key, other: Key) -> int:
    """How much of `key` occurs in `other`, from 0 to 4. It needs no word boundaries."""
    if not other or other.find(key) >= 0:  # On bytes, `in` is three times slower.
        return 4 * bool(other)
    middle, find = len(key) // 2, other.find
    return (find(key[:6]) >= 0) + (find(key[middle : middle + 6]) >= 0) + (find(key[-6:]) >= 0)
