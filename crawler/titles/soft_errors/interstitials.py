"""Interstitials that their structure identifies, in any language and without the classifier."""

import re
from urllib.parse import unquote

from crawler.core.record import Cause
from crawler.titles.soft_errors.structure import SENTENCE_SIZE, PageStructure

_HIDDEN_FORM = (
    "form:has([type=hidden i])"
    ":not(:has(textarea, select, input:not([type=hidden i], [type=submit i])))"
)
_RELOAD = re.compile(r"location\.reload|location(\.href|\.replace)?\s*[=(]\s*(\w+\.)?location\b")
_PROOF_OF_WORK = re.compile(r"(?i)proof.of.work|difficulty\W{1,4}\d")
_STACK_TRACE = re.compile(
    r"\.php(:\d+|\(\d+\)| on line)|Stack [Tt]race:|Traceback \(most|\.(java|cs):(line )?\d+"
)
_FATAL_ERROR = re.compile(r"(?i)(fatal|parse) error|\w*exception|traceback")
_IP_ADDRESS_URL = re.compile(r"https?://(?!127\.)\d+(\.\d+){3}")
_URL_PARAMETER = re.compile(r"[=?]https?://(?:www\.)?([^/&]+)")


def find_interstitial(page: PageStructure) -> tuple[str, Cause] | None:
    """The name of the structure that the page has, and the cause that it implies."""
    select, text = page.tree.select_one, page.text
    if select(".noarticletext, body.error404"):  # MediaWiki and WordPress.
        return "not_found_template", "removed"
    is_fatal = any(_FATAL_ERROR.match(line.text) for line in page.lines[:3])
    if is_fatal and _STACK_TRACE.search(text) and not page.content.select_one("article, main h1"):
        return "stack_trace", "unavailable"
    if page.size > 8 * SENTENCE_SIZE or select("article"):
        return None
    target = _URL_PARAMETER.search(unquote(page.query))
    if target and not page.host.endswith(target[1]) and not select("[type=password i]"):
        links = [link.attr("href") or "" for link in page.content.select("a[href^=http]")]
        if target[1] in " ".join([text, *links]):
            return "outbound_link_warning", "consent"
    if page.link_count > 3:
        return None
    if ".submit()" in page.code and page.size < 3 * SENTENCE_SIZE and select(_HIDDEN_FORM):
        return "self_submitting_form", "login"
    if (
        "document.cookie" in page.code
        and _RELOAD.search(page.code)
        and not select("[onclick], button")
    ):
        return "cookie_and_reload", "challenge"
    if page.scripts and _PROOF_OF_WORK.search(page.code):
        return "proof_of_work", "challenge"
    frame = select("iframe[src], frame[src]")
    address = _IP_ADDRESS_URL.match((frame and frame.attr("src")) or "")
    if address and not page.lines and not page.url.startswith(address[0]):
        return "injected_frame", "challenge"  # A network's filter or captive portal.
    return None
