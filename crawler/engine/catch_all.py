"""Recognises a catch-all: the page or redirect that a server returns for any unknown URL.

The probe is the soft-404 test of Bar-Yossef, Broder, Kumar and Tomkins (2004).
"""

import random
import re
import string
from itertools import pairwise
lazy from difflib import SequenceMatcher

from crawler.core.record import Record
from crawler.core.urls import get_origin
from crawler.storage.stand_ins import (
    ID_PARAMETER,
    LENGTH_TOLERANCE,
    get_path,
    get_title_template,
    is_same_address,
)

_SCRIPT_PATH = re.compile(r"(?:/[a-z]+)?|.*\.(?:php|aspx?|jsp|do|action|cgi)", re.IGNORECASE)
_SECTION = re.compile(r"/[a-z]+(?=/)", re.IGNORECASE)
_WORD = re.compile(r"\.[a-z]{2,5}$|(?P<key>(?<=[?&])[^=&]+=)|(?P<value>[^/?&._=]+)")
_SECTION_PATH = re.compile(
    r"(?P<parent>/[a-z-]+)?/(?P<name>[a-z]+(?:-[a-z]+)?)(?:\.[a-z]{3,5})?", re.IGNORECASE
)
_ARTICLE_PATH = re.compile(r"./|\d|-[^-]+-")  # Nested, numbered, or a slug of three words.
_ERROR_TARGET = re.compile(r"[/?&=](?:404|not[-_]?found|error)(?![\w-])", re.IGNORECASE)
_LANGUAGE_PATH = re.compile(r"/([a-z]{2})(?:[-_][a-z]{2,4})?", re.IGNORECASE)
_NAMES_NO_PAGE = re.compile(
    r"""[^?\#]*
    (?:\?(?:(?:utm_\w+|[gf]b?clid|from|ref|source|spm|lang|locale|hl|404|error|aspxerrorpath)
        (?:=[^&\#]*)?(?:&|(?=\#|$)))*)?
    (?:\#(?:[^/!].*|!?/?))?""",
    re.IGNORECASE | re.VERBOSE,
)
_MIRROR_PREFIX = re.compile(r"^(?:www\d*|m|wap)\.")


def get_probe_prefix(url: str, *, keeps_section: bool) -> str | None:
    """The part of `url` that a probe shares; None for a home page, which is never a catch-all.

    Servers ignore slugs and queries, so a probe varies all that may identify the page.
    """
    path = get_path(url)
    if ID_PARAMETER.search(url) and _SCRIPT_PATH.fullmatch(path) and (keeps_section or not path):
        return url.partition("?")[0]
    section = _SECTION.match(path) if keeps_section else None
    return get_origin(url) + (section[0] if section else "") if path else None


def make_probe_url(url: str, prefix: str) -> str:
    """`url` with random words and numbers after `prefix`. Its shape keeps it on the same route."""

    def randomize_word(word: re.Match[str]) -> str:
        if word.lastgroup != "value":
            return word[0]
        if word[0].isdigit():
            return str(random.randrange(10**9, 2**31))
        return "".join(random.choices(string.ascii_lowercase, k=12))

    return prefix + _WORD.sub(randomize_word, url.removeprefix(prefix))


def matches_probe(record: Record, probe: Record) -> bool:
    """Whether a URL that does not exist returned the same page as `record`."""
    final_url, probe_url = record.final_url or record.url, probe.final_url or probe.url
    if probe.error or is_same_address(record.url, probe.canonical or probe_url):
        return False
    if record.fingerprint and record.fingerprint == probe.fingerprint:
        return True
    has_same_title = record.title == probe.title or (
        record.raw_title == probe.raw_title and record.title_source == "title"
    )
    if has_same_title and get_path(final_url) == get_path(probe_url) and probe.redirects:
        return True
    if record.text_shrank:
        if record.title == probe.title:
            return True
        has_same_title |= get_title_template(record) == get_title_template(probe)
    if not has_same_title or record.text_length is None or probe.text_length is None:
        return False
    return abs(record.text_length - probe.text_length) <= LENGTH_TOLERANCE


def is_removal_redirect(url: str, record: Record, last_good: Record | None) -> bool:
    """Whether the redirects of `url` lead to a generic page instead of the page's new address."""
    if last_good and (record.title == last_good.title or record.final_url == last_good.final_url):
        return False
    chain = [url, *(record.redirects or ())]
    for source, target in pairwise(chain):
        if _is_home_page(source, ""):
            return False
        # Unless it came back, as from a home page that only sets a cookie.
        if _is_home_page(target, source, record.language) and _is_own_site(source, target):
            return source != chain[-1]
    if not (last_good and is_landing_page(url, chain[-1], record.text_shrank is not False)):
        return False
    return SequenceMatcher(a=last_good.title or "", b=record.title or "").ratio() < 0.7


def is_landing_page(source: str, target: str, has_shrunk: bool = True) -> bool:
    """Whether `target` has the URL of an error page, or of a section above `source`."""
    source_path, path = get_path(source), get_path(target)
    if not _is_own_site(source, target) or ID_PARAMETER.search(target) or "#" in target:
        return False
    if source_path.startswith(path + "/"):
        return True
    if _ERROR_TARGET.search(target, len(get_origin(target))):
        return not _ERROR_TARGET.search(source, len(get_origin(source)))
    section = _SECTION_PATH.fullmatch(path)
    if not section or section["name"] in source_path.rpartition("/")[2]:
        return False
    is_directory = not target.partition("?")[0].endswith(path)
    # Pages may also be merged into /guide, which has no less text than each of them had.
    if section["parent"] or "-" in section["name"]:
        return is_directory and has_shrunk
    if is_directory:
        return has_shrunk or not source.endswith("/")
    is_article = _ARTICLE_PATH.search(source_path) or ID_PARAMETER.search(source)
    return bool(is_article) and (has_shrunk or "?" in target)


def _is_home_page(url: str, source: str, language: str | None = None) -> bool:
    """That of a site, or of one language. /hr/ may be a department that `source` moved to."""
    path = get_path(url)
    if code := _LANGUAGE_PATH.fullmatch(path):
        is_language = not language or code[1].lower() in language.lower()
        path = "" if is_language or get_path(source).count("/") > 1 else path
    return not path and _NAMES_NO_PAGE.fullmatch(url) is not None


def _is_own_site(source: str, target: str) -> bool:
    """Whether `target` is on the same host or its parent. A move to a subdomain is a real one."""
    (scheme, _, name), (target_scheme, _, target_name) = (
        get_origin(url).partition("://") for url in (source, target)
    )
    if scheme != target_scheme:  # The port changes with the scheme.
        name, target_name = (re.sub(r":\d+$", "", each) for each in (name, target_name))
    name, target_name = (_MIRROR_PREFIX.sub("", each) for each in (name, target_name))
    return name == target_name or name.endswith("." + target_name)
