"""The links of a page, and the spellings of a URL that name the same page."""

import re
from functools import lru_cache
lazy from compression import zstd

import msgspec

from crawler.core.urls import Url

MAX_LINK_LENGTH = 2048

_IGNORED_PARAMETER = re.compile(
    r"""(?: (?:utm|mtm|pk|_hs|mc)_?(?:source|medium|campaign|term|content|kwd|enc|mi|[ce]id)
      | utm_\w+ | (?:g|d|y|fb|ms|tt)cl[k]?id | [gw]braid | srsltid | igshid | _ga | _gl
      | spm | bd_vid | hm(?:sr|pl|cu|kw|ci)
      | jsessionid | phpsessid | aspsessionid\w* | cfid | cftoken | zenid | oscsid
      | sess(?:ion)?_?id(?!=\d{1,9}$)  # A short number identifies a conference session.
    ) (?:=|$)""",
    re.I | re.X,
)
_PATH_SESSION_ID = re.compile(r";(?:jsessionid|phpsessid)=[^/;]*|/\(S\(\w{24}\)\)", re.I)
_RESOURCE_PATH = re.compile(
    r"""\.(?: jpe?g|png|gif|webp|avif|svgz?|ico|bmp|tiff?|heic|psd|eps
      | css|m?js|wasm|json|xml|rss|atom|rdf|ics|txt|csv|woff2?|[ot]tf|eot
      | mp[34]|m4[av]|m3u8|wav|ogg|flac|wm[av]|avi|mov|mkv|webm|flv|swf|epub|mobi|xlsx?
      | zip|rar|7z|tar|t?gz|bz2|xz|zst|iso|dmg|exe|msi|apk|deb|rpm|jar|whl|bin
    )$ | /(?:feed|rss2?|atom)/$ | /feed$""",
    re.I | re.X,
)
_TOPIC_PATH = re.compile(r"/(?:wiki|index\.php|tags?|topics?)/[^/]+$|:[^/]*$")  # As /wiki/Node.js.
_FEED_PARAMETER = re.compile(r"feed(?:format)?=(?:comments-)?(?:rss|atom)")
_ESCAPE = re.compile(r"%[0-9a-fA-F]{2}")
_UNRESERVED = re.compile(r"[\w.~-]", re.ASCII)


class PageLinks(msgspec.Struct, array_like=True, gc=False):
    """What --follow needs of a page. The main process stores it as it is."""

    compressed_urls: bytes  # Canonical, distinct, on the page's own site, one a line.
    url_count: int
    text_digest: int  # Of all text nodes, in any order.
    passage_digests: list[int]  # Of the title and the longest texts, without digits or URL words.

    def get_urls(self) -> list[str]:
        return zstd.decompress(self.compressed_urls).decode().splitlines()

    def add_urls(self, urls: list[str]) -> None:
        urls = sorted({*self.get_urls(), *urls})
        self.compressed_urls, self.url_count = compress_urls(urls), len(urls)


def compress_urls(urls: list[str]) -> bytes:
    return zstd.compress("\n".join(urls).encode(), 1)


def get_site(host: str) -> str:
    """The scope of a crawl: `host` with and without "www.", on any scheme and port."""
    return host.removeprefix("www.")


def canonicalize_link(url: Url) -> str | None:
    """`url` without session ids and tracking parameters. None if it names no page or document."""
    address, parameters = _split_parameters(url.href)
    is_resource = _RESOURCE_PATH.search(address) and not _TOPIC_PATH.search(address)
    if is_resource or any(map(_FEED_PARAMETER.match, parameters)):
        return None
    link = f"{address}?{'&'.join(parameters)}" if parameters else address
    return link if len(link) <= MAX_LINK_LENGTH else None


@lru_cache(maxsize=1024)
def get_page_key(href: str) -> str:
    """Also equal for URLs that differ in scheme, "www.", escapes or the order of parameters."""
    href, separator, route = _ESCAPE.sub(_normalize_escape, href).partition("#")
    address, parameters = _split_parameters(get_site(href.partition("://")[2]))
    query = "?" + "&".join(sorted(parameters)) if parameters else ""
    return address + query + separator + route


def _split_parameters(href: str) -> tuple[str, list[str]]:
    address, _, query = href.partition("?")
    parameters = [pair for pair in query.split("&") if pair and not _IGNORED_PARAMETER.match(pair)]
    return _PATH_SESSION_ID.sub("", address), parameters


def _normalize_escape(escape: re.Match[str]) -> str:
    character = chr(int(escape[0][1:], 16))
    return character if _UNRESERVED.match(character) else escape[0].upper()
