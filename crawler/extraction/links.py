"""Link extraction for --follow. It parses the whole page, where titles need only a prefix."""

import re
from functools import lru_cache
from hashlib import blake2b
from typing import cast
from urllib.parse import quote, unquote

import turbohtml

from crawler.content.robots_tags import has_directive
from crawler.core.links import PageLinks, canonicalize_link, compress_urls, get_site
from crawler.core.messages import ExtractionRequest
from crawler.core.urls import InvalidUrl, get_host, get_origin, resolve_url
from crawler.titles.excerpt import limit_tags

MAX_TAGS = 300_000
PASSAGE_COUNT = 3

_LINK_TARGETS = """
    //a[not(@rel) or not(contains(translate(@rel, 'NOFLW', 'noflw'), 'nofollow'))]/@href
    | //area[not(contains(@rel, 'nofollow'))]/@href | //frame/@src | //iframe/@src
    | //link[@rel = 'next' or @rel = 'prev']/@href
"""
_AMBIGUOUS_SESSION_ID = re.compile(r"(?<=[?&])(?:sid|s|session)=[0-9a-z]{16,}(?![^&#\n])", re.I)
_ANCHOR = re.compile(r"#.*")
_ANCHOR_EXCEPT_ROUTE = re.compile(r"#(?:[/!]/?$|(?![/!]).*)", re.M)
_NON_ASCII = re.compile(r"[^\0-\x7f]+")
_WORD = re.compile(r"[^\W\d_]+")


def extract_links(body: bytes, encoding: str, request: ExtractionRequest) -> PageLinks:
    """The links from the page at `request.url` to its own site."""
    page_url = request.url or ""
    html = limit_tags(body.decode(encoding, "replace"), MAX_TAGS)
    tree = turbohtml.parse(html, positions=False)
    urls = [] if _is_nofollow(tree, request) else _resolve_links(tree, page_url, encoding, request)
    title = tree.select_one("title")
    tree.remove("script, style")
    texts = sorted(set(tree.stripped_strings))
    passages = [title.text if title else "", *sorted(texts, key=len)[-PASSAGE_COUNT:]]
    url_words = set(_WORD.findall(unquote(page_url).lower()))
    return PageLinks(
        compress_urls(urls),
        len(urls),
        _hash_texts(texts),
        [_hash_texts(sorted({*_WORD.findall(it[:300].lower())} - url_words)) for it in passages],
    )


def _is_nofollow(tree: turbohtml.Document, request: ExtractionRequest) -> bool:
    names = ("robots", request.agent.lower())
    metas = [it for it in tree.select("meta[name]") if str(it.attrs["name"]).lower() in names]
    values = [*request.response.robots_tags, *(str(it.attrs.get("content")) for it in metas)]
    return has_directive(values, request.agent, "nofollow")


def _resolve_links(
    tree: turbohtml.Document, page_url: str, encoding: str, request: ExtractionRequest
) -> list[str]:
    # Browsers ignore line breaks in a URL. Joined, the references take one regex pass in all.
    references = "\0".join(cast("list[str]", tree.xpath(_LINK_TARGETS)))
    references = references.replace("\n", "").replace("\0", "\n")
    # Only a rendered page has hash routes: without scripts, each would be the same page.
    references = (_ANCHOR_EXCEPT_ROUTE if request.is_rendered else _ANCHOR).sub("", references)
    if "=" in references and len(set(_AMBIGUOUS_SESSION_ID.findall(references))) == 1:
        references = _AMBIGUOUS_SESSION_ID.sub("", references)  # Article ids would differ.
    base = tree.base_url(page_url)
    if not base.startswith(("http://", "https://")):
        base = page_url
    directory = base.partition("#")[0].partition("?")[0].rpartition("/")[0] + "/"
    # By a reference's first character: the part of `base` that it needs, so that pages share
    # cache entries.
    bases = {"/": get_origin(base) + "/", "?": base, "#": base}
    site = get_site(get_host(page_url))
    links = {
        _resolve_link(bases.get(reference[0], directory), reference, site, encoding)
        for reference in set(map(str.strip, references.split("\n")))
        if reference
    }
    return sorted(filter(None, links))


@lru_cache(maxsize=20_000)
def _resolve_link(base: str, reference: str, site: str, encoding: str) -> str | None:
    if not reference.isascii() and not encoding.startswith("utf"):
        # Browsers encode a query, unlike a path, in the page's own encoding.
        path, separator, query = reference.partition("?")
        query = _NON_ASCII.sub(lambda it: quote(it[0], encoding=encoding, errors="replace"), query)
        reference = path + separator + query
    try:
        url = resolve_url(base, reference)
    except InvalidUrl:
        return None
    link = canonicalize_link(url) if get_site(url.host) == site else None
    return link and link + url.fragment


def _hash_texts(texts: list[str]) -> int:
    digest = blake2b(" ".join(texts).encode(errors="replace"), digest_size=7).digest()
    return int.from_bytes(digest)
