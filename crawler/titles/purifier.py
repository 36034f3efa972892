"""From a page's bytes to its title, using that page alone."""

from zlib import crc32

from crawler.core.messages import ExtractionRequest
from crawler.core.rules import TitleRule
from crawler.titles.classic import find_classic_span
from crawler.titles.decoding import decode_html
from crawler.titles.directives import fill_directives
from crawler.titles.features import FeatureExtractor
from crawler.titles.fields import extract_main_text, fill_fields
from crawler.titles.html_document import HtmlDocument, convert_xhtml, parse_html_prefix
from crawler.titles.model import TreeEnsemble, load_model
from crawler.titles.result import ExtractionResult, PageFeatures, ScoredCandidate
from crawler.titles.scoring import build_page_features, score_candidates
from crawler.titles.selection import apply_strip_rule, apply_title, select_title
from crawler.titles.soft_errors.classifier import detect_soft_error
from crawler.titles.text import collapse_whitespace, normalize_text


def purify_html(
    request: ExtractionRequest, data: bytes, model: TreeEnsemble | None = None
) -> ExtractionResult:
    """`data` is the decompressed body of `request`."""
    response, rule, model = request.response, request.rule, model or load_model()
    html, encoding, document = parse_page(request, data)
    result = ExtractionResult(
        raw_title=document.raw_title,
        encoding=encoding,
        truncated=document.is_truncated,
        fingerprint=document.compute_fingerprint(),
        text_length=document.text_length,
    )
    fill_directives(result, document, html, request)
    rule_title = rule and _get_rule_title(document, rule)
    if not rule_title:  # A rule's title overrides a soft error.
        detect_soft_error(result, document, html, response.refresh)
        if result.error:
            return result
    extractor = FeatureExtractor(document)
    candidates = score_candidates(extractor, model)
    page = build_page_features(document, extractor, candidates, result.fingerprint or "")
    if rule and rule_title:
        _apply_rule_title(result, page, rule, rule_title)
    elif not page.candidates or (request.method == "classic" and not page.signature.title):
        result.error, result.detail = "no_title", "the page has no title"
    else:
        page.rule = rule
        ranking = select_title(result, page, model=model)
        if request.method == "classic":
            start, end = span = find_classic_span(page.signature.title, document.body.to_text())
            key = normalize_text(text := page.signature.title[start:end])
            probability = sum([x.probability for x in ranking if x.candidate.key == key])
            apply_title(result, page, ScoredCandidate(text, key, span), probability)
        else:
            result.features = page
    if result.title:
        fill_fields(result, document)
        page.signature.description_digest = crc32((result.description or "").encode())
        result.text = extract_main_text(html) if request.include_text else None
    return result


def parse_page(request: ExtractionRequest, data: bytes) -> tuple[str, str, HtmlDocument]:
    """The page's source, its encoding, and as much of its tree as the title needs."""
    content_type = request.response.content_type
    if request.is_text:
        html, encoding = data.decode(errors="ignore"), "utf-8"
    else:
        html, encoding = decode_html(data, content_type)
    if request.response.is_incomplete:  # The last text may be half of the title.
        html = html[: html.rfind(">") + 1]
    if html.startswith("<?xml") or "xhtml" in (content_type or ""):
        html = convert_xhtml(html)
    url = None if (request.url or "").startswith("file:") else request.url
    if (selector := request.rule and request.rule.selector) or request.method == "classic":
        return html, encoding, HtmlDocument(html, url, selector or None)
    return html, encoding, parse_html_prefix(html, url)


def _get_rule_title(document: HtmlDocument, rule: TitleRule) -> str | None:
    raw_title = None if rule.clean else collapse_whitespace(document.raw_title or "")
    return rule.title or document.selected_text or raw_title


def _apply_rule_title(
    result: ExtractionResult, page: PageFeatures, rule: TitleRule, title: str
) -> None:
    apply_title(result, page, ScoredCandidate(title, normalize_text(title), None), confidence=1.0)
    result.title_source = "rule"
    if not rule.title:
        apply_strip_rule(result, rule)
