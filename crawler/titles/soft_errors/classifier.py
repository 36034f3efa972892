"""Classifies a page by logistic regression. docs/soft-errors.md describes the method."""

import json
from functools import cache
from importlib.resources import files
from math import exp
from typing import NamedTuple

from crawler.core.record import Cause
from crawler.titles.html_document import HtmlDocument
from crawler.titles.redirects import find_redirect_target
from crawler.titles.result import ExtractionResult, PageError
from crawler.titles.soft_errors.features import extract_negative_features, extract_positive_features
from crawler.titles.soft_errors.interstitials import find_interstitial
from crawler.titles.soft_errors.messages import PageMessages
from crawler.titles.soft_errors.structure import PageStructure, parse_thin_page

THRESHOLD = 0.5
_REDIRECT_DETAIL = "the page only redirects"
_ERRORS: dict[Cause, tuple[PageError, str]] = {
    "challenge": ("blocked", "a bot check or a firewall replaces the page"),
    "login": ("blocked", "a login form or a paywall replaces the page"),
    "consent": ("blocked", "a consent, age or region prompt replaces the page"),
    "refusal": ("blocked", "the server's own error page refuses the request"),
    "removed": ("soft_404", "the page says that it does not exist"),
    "placeholder": ("soft_404", "the domain is parked, or shows a server's default page"),
    "unavailable": ("soft_404", "the page only reports an error or maintenance"),
    "shell": ("no_title", "the page is an empty shell that a script fills"),
}


class SoftError(NamedTuple):
    cause: Cause
    probability: float
    contributions: dict[str, float]  # Each nonzero feature's term of the log-odds.


def detect_soft_error(
    result: ExtractionResult, document: HtmlDocument, html: str, refresh_header: str | None = None
) -> SoftError | None:
    """Sets `result.is_app_shell`, and `result.error` for a soft error or a redirect stub."""
    if not (page := parse_thin_page(document, html)):
        return None
    soft_error = _classify_page(page)
    # An error page that refreshes to the home page is still an error page.
    if not soft_error or soft_error.cause == "shell":
        if target := find_redirect_target(page, refresh_header):
            result.error, result.detail, result.redirect = "no_title", _REDIRECT_DETAIL, target
            return None
        result.is_app_shell = bool(soft_error) or page.has_script_content()
    if soft_error:
        result.cause = soft_error.cause
        result.error, result.detail = _ERRORS[soft_error.cause]
    return soft_error


def _classify_page(page: PageStructure) -> SoftError | None:
    if interstitial := find_interstitial(page):
        name, cause = interstitial
        return SoftError(cause, 1, {name: 1})
    text, weights = PageMessages(page), load_weights()
    values = extract_positive_features(text) | extract_negative_features(text)
    contributions = {name: value * weights[name] for name, value in values.items() if value}
    probability = 1 / (1 + exp(-weights["bias"] - sum(contributions.values())))
    if probability < THRESHOLD:
        return None
    return SoftError(text.get_cause(), probability, contributions)


@cache
def load_weights() -> dict[str, float]:
    weights: dict[str, float] = json.loads(files(__package__).joinpath("weights.json").read_bytes())
    return weights
