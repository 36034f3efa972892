"""The text that `explain` prints: a page's result, its candidates and the evidence for them."""

import unicodedata
from collections.abc import Iterator
from math import inf
from statistics import fmean
from typing import NamedTuple

from crawler.cli.explain.rules_file import add_rule
from crawler.cli.explain.suggestion import suggest_url_rule
from crawler.core.messages import ExtractionRequest
from crawler.core.record import Record
from crawler.extraction.read import extract_result, read_content
from crawler.titles.features import FeatureExtractor
from crawler.titles.model import load_model
from crawler.titles.purifier import parse_page
from crawler.titles.result import ExtractionResult, PageFeatures
from crawler.titles.scoring import build_page_features, score_candidates
from crawler.titles.segments import SeparatorType, split_title
from crawler.titles.selection import (
    get_title_source,
    rank_candidates,
    reuse_previous_title,
    select_title,
)
from crawler.titles.site_profile import SiteComparison, SiteProfile
from crawler.titles.soft_errors.classifier import detect_soft_error
lazy from crawler.documents.extract import read_document

_MAX_CANDIDATES = 5
_MAX_FEATURES = 8
_MAX_SEGMENT_WIDTH = 60


class SiteEvidence(NamedTuple):
    """What a run's results contain about the page and its site."""

    profile: SiteProfile
    record: Record | None


class _ExplainedCandidate(NamedTuple):
    text: str
    source: str
    probability: float
    contributions: dict[str, float]


def explain_page(
    request: ExtractionRequest, evidence: SiteEvidence | None = None, *, verbose: bool = False
) -> str:
    """The output fits one screen, unless `verbose` adds each candidate's features."""
    result, site = extract_result(request), None
    if result.features and evidence:
        site = evidence.profile.compare_page(result.features.signature)
        select_title(result, result.features, site)
        if evidence.record:
            reuse_previous_title(result, result.features, evidence.record)
    lines = list(_format_result(result))
    if result.error == "protocol":
        return "\n".join(map(_remove_controls, lines))
    media, data, is_truncated = read_content(request.response)
    candidates: list[_ExplainedCandidate] = []
    if media.is_document:
        ranking = read_document(request, media, data, is_truncated)[1]
        candidates = [
            _ExplainedCandidate(x.text, x.source, x.probability, x.features) for x in ranking
        ]
    elif media.is_page:
        html, _, document = parse_page(request, data)
        scratch = ExtractionResult()
        if result.cause and (error := detect_soft_error(scratch, document, html)):
            lines += ["", f"Soft error, with a probability of {error.probability:.1%}"]
            lines += _format_contributions(error.contributions)
        else:
            extractor = FeatureExtractor(document)
            scored = score_candidates(extractor, load_model())
            if len(scored) == 1:  # Show the runner-up, however far behind it is.
                scored = score_candidates(extractor, load_model(), max_gap=inf)
            page = build_page_features(document, extractor, scored, result.fingerprint or "")
            lines += _format_segments(page.signature.title, site, has_results=bool(evidence))
            candidates = _explain_candidates(extractor, page, site) if scored else []
    if candidates:
        lines += ["", "Candidates", *_format_remarks(request, result, candidates[0].text)]
    for rank, each in enumerate(candidates[:_MAX_CANDIDATES], 1):
        lines.append(f"{rank}. {each.probability:6.1%}  {each.source:<9}{each.text}")
        lines += _format_contributions(each.contributions) if verbose else []
    runner_up = next((each.text for each in candidates if each.text != result.title), None)
    if runner_up and not (request.url or "").startswith("http"):
        lines += ["", "For a rule that gives another title, add --url URL --title TEXT."]
    elif runner_up and (rule := suggest_url_rule(runner_up, request)):
        lines += ["", f'# To get "{runner_up}" instead, paste this into the --rules file.']
        lines.append("# --title TEXT derives a rule for similar pages too, and --save adds it.")
        lines += add_rule("", rule.pattern, rule.keys).splitlines()
    return "\n".join(map(_remove_controls, lines))


def _explain_candidates(
    extractor: FeatureExtractor, page: PageFeatures, site: SiteComparison | None
) -> list[_ExplainedCandidate]:
    """Contributions are relative to the mean candidate, so that what all share cancels out."""
    model, by_key = load_model(), {each.key: each for each in extractor.candidates}
    features = {
        each.key: extractor.page_features | extractor.extract_features(by_key[each.key])
        for each in page.candidates
    }
    if site and site.siblings:
        shared, rows = site.extract_features(page)
        for each, row in zip(page.candidates, rows, strict=True):
            features[each.key] |= shared | row
    amounts = {key: model.compute_contributions(values) for key, values in features.items()}
    names = model.weights.feature_names
    means = {name: fmean([each[name] for each in amounts.values()]) for name in names}
    explained = []
    for probability, candidate in rank_candidates(page, site, model):
        contributions = {
            f"{name} = {features[candidate.key].get(name, 0):d}": amount
            for name in names
            if abs(amount := amounts[candidate.key][name] - means[name]) > 1e-9
        }
        source = get_title_source(candidate)
        explained.append(_ExplainedCandidate(candidate.text, source, probability, contributions))
    return explained


def _format_result(result: ExtractionResult) -> Iterator[str]:
    fields = {
        "Raw title": "(none)" if result.raw_title is None else result.raw_title,
        "Title": result.title,
        "Error": result.error and f"{result.error}: {result.detail}",
        "Redirect": result.redirect,
        "Removed": ", ".join(f'"{part}"' for part in result.removed or ()),
        "Site name": result.site_name,
        "Source": result.title_source,
        "Confidence": result.title and f"{result.confidence:.3f}",
        "Encoding": result.encoding,
        "Truncated": result.truncated and "yes",
        "Canonical": result.canonical,
        "Noindex": result.noindex and "yes",
    }
    return (f"{name:<12}{value}" for name, value in fields.items() if value)


def _format_segments(
    title: str, site: SiteComparison | None, *, has_results: bool
) -> Iterator[str]:
    segments = split_title(title)
    texts = [_remove_controls(title[segment.start : segment.end]) for segment in segments]
    width = min(max(map(_measure_width, texts), default=0), _MAX_SEGMENT_WIDTH)
    yield ""
    if segments:
        yield "Segments of <title>"
    for text, segment in zip(texts, segments, strict=True):
        notes = []
        if segment.separator:
            name = SeparatorType(segment.separator).name.lower().replace("_", " ")
            notes.append(f'after "{segment.separator_text}" ({name})')
        if site and site.siblings:
            notes.append(
                f"in {site.count_titles(segment.key)} of {len(site.siblings)} other titles"
            )
        yield f"  {text}{' ' * (width - _measure_width(text))}  {', '.join(notes)}".rstrip()
    if not has_results:
        yield "This page is scored alone. --results FILE compares it with its site."
    elif site and not site.siblings:
        yield "The results contain no other page of this site."


def _format_remarks(
    request: ExtractionRequest, result: ExtractionResult, best: str
) -> Iterator[str]:
    if result.title_source == "rule" or (request.method == "classic" and result.title):
        subject = "A rule" if result.title_source == "rule" else "The classic method"
        yield f"{subject} chose the title. This is how the default method ranks the page."
    elif result.title and result.title != best:
        yield "The site's fixed words were removed, or an unchanged page kept its previous title."
    for pattern in request.rule.strip_title(best).timed_out_patterns if request.rule else ():
        yield f"This strip-regex timed out and removed nothing: {pattern}"


def _format_contributions(contributions: dict[str, float]) -> list[str]:
    items = sorted(contributions.items(), key=lambda item: -abs(item[1]))
    strongest = sorted(items[:_MAX_FEATURES], key=lambda item: -item[1])
    if rest := items[_MAX_FEATURES:]:
        strongest.append((f"{len(rest)} other features", sum(amount for _, amount in rest)))
    return [f"    {amount:+6.2f}  {name}" for name, amount in strongest]


def _remove_controls(text: str) -> str:
    """A page must not be able to send escape sequences or reorder the terminal's text."""
    return "".join(c for c in text if unicodedata.category(c) not in ("Cc", "Cf", "Cs", "Zl", "Zp"))


def _measure_width(text: str) -> int:
    visible = (char for char in text if unicodedata.category(char) not in ("Mn", "Me"))
    return sum(2 if unicodedata.east_asian_width(char) in "WF" else 1 for char in visible)
