"""From scored candidates and a site's evidence to a title. The main process runs this too."""

from collections.abc import Iterator
from math import exp, log
from typing import NamedTuple

from msgspec.structs import replace

from crawler.core.record import Record, TitleSource
from crawler.core.rules import TitleRule
from crawler.titles.model import TreeEnsemble, load_model
from crawler.titles.result import ExtractionResult, PageFeatures, ScoredCandidate
from crawler.titles.site_profile import MAX_SIBLINGS, SiteComparison
from crawler.titles.text import classify_label, measure_overlap, normalize_text

type Result = ExtractionResult | Record

CLEAR_PROBABILITY = 0.97  # The siblings' vote cannot overturn a winner from here on.
_VOTE_WEIGHT = 3.5
_PLAUSIBLE_PROBABILITY = 0.2
_SEPARATOR_CHARACTERS = " -–—―－_|｜丨:：,，、/·•»>"


class RankedCandidate(NamedTuple):
    probability: float  # The softmax over the page's candidates.
    candidate: ScoredCandidate


class _RemovedPart(NamedTuple):
    text: str
    name_score: int
    is_delimited: bool  # By a separator, unlike a template's fixed words.


def rank_candidates(
    page: PageFeatures, site: SiteComparison | None, model: TreeEnsemble
) -> list[RankedCandidate]:
    """Best first. In a close decision the siblings vote, so one template gets one form of title."""
    probabilities = compute_probabilities(page, site, model)
    if site and site.siblings and max(probabilities) < CLEAR_PROBABILITY and not page.is_home:
        for sibling in site.sibling_features:
            if sibling.sample_version != site.profile.version:
                compute_probabilities(sibling, site.profile.compare_page(sibling.signature), model)
        scores = [
            log(probability + 1e-12) + _VOTE_WEIGHT * _count_votes(candidate, site)
            for probability, candidate in zip(probabilities, page.candidates, strict=True)
        ]
        probabilities = _compute_softmax(scores)
    ranking = map(RankedCandidate, probabilities, page.candidates, strict=True)
    return sorted(ranking, key=lambda item: -item.probability)


def compute_probabilities(
    page: PageFeatures, site: SiteComparison | None, model: TreeEnsemble
) -> list[float]:
    """The model's probability of each candidate. With `site`, this also sets the page's votes."""
    if site and page.sample_version == site.profile.version:
        return page.probabilities
    scores = [candidate.score for candidate in page.candidates]
    if site and site.siblings and len(scores) > 1:
        shared, rows = site.extract_features(page)
        site_mask = model.apply_features(shared, model.full_mask)
        scores = [
            model.compute_score(model.apply_features(row, site_mask & int.from_bytes(x.leaf_mask)))
            for x, row in zip(page.candidates, rows, strict=True)
        ]
    probabilities = _compute_softmax(scores)
    if site:
        page.probabilities, page.sample_version = probabilities, site.profile.version
        votes: dict[int, float] = {}
        page.signature.votes = votes
        for probability, candidate in zip(probabilities, page.candidates, strict=True):
            for form in candidate.forms:
                votes[form] = votes.get(form, 0) + probability
    return probabilities


def compute_calibration_features(
    ranking: list[RankedCandidate], page: PageFeatures, site: SiteComparison | None
) -> list[float]:
    probability, winner = ranking[0]
    is_span = winner.span is not None
    # A heading and a span of <title> are often both right, but two spans seldom are.
    agreeing = (
        other_probability
        for other_probability, other in ranking
        if (other.span is not None) != is_span
        and (measure_overlap(winner.key, other.key) > 1 or other.key in winner.key)
    )
    has_siblings = bool(site and site.siblings)
    is_repeated = bool(site and 2 * site.count_titles(winner.key) > len(site.siblings))
    is_heading = winner.prominence > 5
    return [
        1,
        _compute_log_odds(probability),
        _compute_log_odds(probability + next(agreeing, 0)),
        is_span,
        is_span and is_heading,
        has_siblings,
        not page.is_home and (winner.name_score > 2 or (is_repeated and not is_heading)),
        not page.is_home and is_repeated,
    ]


def select_title(
    result: Result,
    page: PageFeatures,
    site: SiteComparison | None = None,
    model: TreeEnsemble | None = None,
) -> list[RankedCandidate]:
    """Set the title of `result`, and the fields that depend on it or on the site."""
    model = model or load_model()
    ranking = rank_candidates(page, site, model)
    confidence = model.compute_confidence(compute_calibration_features(ranking, page, site))
    winner = ranking[0].candidate
    if site and winner.span and winner.prominence < 3 and not page.is_home:
        title = page.signature.title
        if (span := site.trim_fixed_words(title, *winner.span)) != winner.span:
            winner = replace(winner, text=title[span[0] : span[1]], span=span)
    runners_up = [x.text for p, x in ranking[1:] if p >= _PLAUSIBLE_PROBABILITY]
    page.plausible_titles = [winner.text, *runners_up]
    apply_title(result, page, winner, confidence, site)
    result.sibling_count = min(len(site.profile) - 1, MAX_SIBLINGS) if site else 0
    if site and (digest := page.signature.description_digest):
        repeat_count = [sibling.description_digest for sibling in site.siblings].count(digest)
        if repeat_count > 1 and not page.is_home:
            result.description = None
    return ranking


def apply_title(
    result: Result,
    page: PageFeatures,
    winner: ScoredCandidate,
    confidence: float,
    site: SiteComparison | None = None,
) -> None:
    removed = list(_find_removed_parts(page, winner))
    result.title, result.confidence = winner.text, round(confidence, 3)
    result.title_source = get_title_source(winner)
    result.removed = [part.text for part in removed]
    if not page.signature.title and result.raw_title:  # A placeholder such as "Untitled".
        result.removed = [result.raw_title]
    result.site_name = _select_site_name(removed, page, winner, site) or page.declared_site_name
    if page.rule:
        apply_strip_rule(result, page.rule)


def has_more_evidence(previous: Record, sibling_count: int) -> bool:
    """Whether `sibling_count` is so much larger than that of `previous` that it may correct it."""
    return min(sibling_count, MAX_SIBLINGS) > max(2, 2 * (previous.sibling_count or 0))


def reuse_previous_title(result: Result, page: PageFeatures, previous: Record) -> None:
    """An unchanged page keeps its title, unless much more evidence now speaks against it."""
    if not (result.title and previous.title) or result.raw_title != previous.raw_title:
        return
    is_correction = has_more_evidence(previous, result.sibling_count or 0)
    is_unchanged = result.fingerprint == previous.fingerprint and not is_correction
    if is_unchanged:
        result.sibling_count = previous.sibling_count
    texts = [each.text for each in page.candidates] if is_unchanged else page.plausible_titles
    texts = [page.rule.strip_title(text).title for text in texts] if page.rule else texts
    is_trimmed = is_unchanged and previous.title in page.signature.title
    if result.title != previous.title and (previous.title in texts or is_trimmed):
        result.title, result.removed = previous.title, previous.removed
        result.title_source, result.confidence = previous.title_source, previous.confidence
        result.site_name = previous.site_name


def get_title_source(candidate: ScoredCandidate) -> TitleSource:
    return "title" if candidate.span else "heading" if candidate.dom_path else "metadata"


def apply_strip_rule(result: Result, rule: TitleRule) -> None:
    stripped = rule.strip_title(result.title or "")
    if stripped.removed:
        result.title, result.title_source = stripped.title, "rule"
        in_raw_title = [piece for piece in stripped.removed if piece in (result.raw_title or "")]
        result.removed = [*(result.removed or ()), *in_raw_title]


def _find_removed_parts(page: PageFeatures, winner: ScoredCandidate) -> Iterator[_RemovedPart]:
    title = page.signature.title
    for start, end, name_score in page.title_parts:
        if not winner.span:
            if normalize_text(title[start:end]) not in winner.key:
                yield _RemovedPart(title[start:end], name_score, is_delimited=True)
        elif end <= winner.span[0] or start >= winner.span[1]:
            yield _RemovedPart(title[start:end], name_score, is_delimited=True)
        else:
            for side in title[start : winner.span[0]].strip(), title[winner.span[1] : end].strip():
                if normalize_text(text := side.strip(_SEPARATOR_CHARACTERS)):
                    yield _RemovedPart(text, name_score, text != side or text[0] in "([（")


def _select_site_name(
    removed: list[_RemovedPart],
    page: PageFeatures,
    winner: ScoredCandidate,
    site: SiteComparison | None,
) -> str | None:
    """The removed part that is most like a site's name. Ties go to the outermost one."""
    best_score, best_name = 0.0, None
    is_name_first = winner.span is not None and winner.span[1] == len(page.signature.title)
    for text, name_score, is_delimited in removed[::-1] if is_name_first else removed:
        score = name_score + (0.5 if winner.span and is_delimited else -0.5)
        if is_delimited and site and len(site.siblings) > 1:
            score += 2 * site.count_titles(normalize_text(text)) / len(site.siblings)
        is_keyword_list = text.count(",") + text.count("，") + text.count("、") > 1
        if score >= best_score and not is_keyword_list and (name_score or not classify_label(text)):
            best_score, best_name = score, text.strip("()[]（）【】")
    return best_name


def _count_votes(candidate: ScoredCandidate, site: SiteComparison) -> float:
    """The siblings' mean probability for the candidate's best form."""
    totals = [sum([x.votes.get(form, 0) for x in site.siblings]) for form in candidate.forms]
    return max(totals, default=0) / (len(site.siblings) + 1)


def _compute_softmax(scores: list[float]) -> list[float]:
    best = max(scores)
    odds = [exp(score - best) for score in scores]
    total = sum(odds)
    return [each / total for each in odds]


def _compute_log_odds(probability: float) -> float:
    probability = min(max(probability, 0.0005), 0.9995)
    return log(probability / (1 - probability))
