"""Scores a page's candidates, and reduces the page to what site reranking needs."""

import re
from array import array
from itertools import compress, islice, repeat
from zlib import crc32

from crawler.titles.candidates import Candidate
from crawler.titles.features import FeatureExtractor
from crawler.titles.html_document import HtmlDocument
from crawler.titles.model import TreeEnsemble
from crawler.titles.result import PageFeatures, PageSignature, ScoredCandidate
from crawler.titles.segments import STRONG_SEPARATOR
from crawler.titles.site_profile import (
    AFFIX_SIZE,
    END_SEED,
    LINK_SEED,
    PLAIN_SEED,
    START_SEED,
    TITLE_MATCH_SEED,
)

# Site evidence can overturn a large margin, but seldom one beyond these.
MAX_RERANKED_CANDIDATES = 8
MAX_SCORE_GAP = 6.5
_MAX_TEXT_DIGESTS = 40  # Of each kind.
_PAGE_NUMBER = re.compile(
    r"[?&](?:page|paged|pn|start|offset)=\d+|/page[-/]?\d+/?|(?<=\d{3})_\d\d?(?=\.s?html?$)", re.I
)


def score_candidates(
    extractor: FeatureExtractor, model: TreeEnsemble, max_gap: float = MAX_SCORE_GAP
) -> list[ScoredCandidate]:
    """The candidates that can still win, best first."""
    page_mask = model.apply_features(extractor.page_features, model.full_mask)
    scored = []
    for candidate in extractor.candidates:
        features = extractor.extract_features(candidate)
        mask = model.apply_features(features, page_mask)
        scored.append((model.compute_score(mask), mask, features["name_score"], candidate))
    scored.sort(key=lambda item: -item[0])
    return [
        detach_candidate(candidate, name_score, score, mask)
        for score, mask, name_score, candidate in scored[:MAX_RERANKED_CANDIDATES]
        if score >= scored[0][0] - max_gap
    ]


def detach_candidate(
    candidate: Candidate, name_score: int, score: float = 0, mask: int = 0
) -> ScoredCandidate:
    leaf_mask = mask.to_bytes(mask.bit_length() // 8 + 1)
    result = ScoredCandidate(
        candidate.text, candidate.key, candidate.span, leaf_mask, score, name_score
    )
    if headline := candidate.headline:
        result.dom_path, result.node_index = headline.dom_path, headline.index
        result.prominence, result.headline_score = headline.prominence, headline.score
    return result


def build_page_features(
    document: HtmlDocument,
    extractor: FeatureExtractor,
    candidates: list[ScoredCandidate],
    fingerprint: str,
) -> PageFeatures:
    declarations = extractor.declarations
    link_keys = islice(compress(document.keys, document.link_flags), _MAX_TEXT_DIGESTS)
    digests = [
        *map(crc32, document.plain_keys[:_MAX_TEXT_DIGESTS], repeat(PLAIN_SEED)),
        *map(crc32, link_keys, repeat(LINK_SEED)),
    ]
    headlines, dom_paths, stratum = [], set(), (0, 0)
    for key, headline in extractor.headlines.items():
        dom_paths.add(path := headline.dom_path)
        stratum = max(stratum, (headline.score, path))
        digests += crc32(key, path), crc32(key[:AFFIX_SIZE], path ^ START_SEED)
        digests.append(crc32(key[-AFFIX_SIZE:], path ^ END_SEED))
        if len(key) > 3 and declarations.title_key.find(key) >= 0:
            digests.append(path ^ TITLE_MATCH_SEED)
        if headline.prominence > 2:
            digests.append(digest := crc32(key, PLAIN_SEED))
            headlines.append((digest, headline.score, headline.index))
    signature = PageSignature(
        crc32(_PAGE_NUMBER.sub("", document.url or "").encode(errors="replace")),
        fingerprint,
        declarations.title,
        declarations.title_key,
        stratum[1],
        array("I", dom_paths).tobytes(),
        array("I", set(digests)).tobytes(),
    )
    parts: list[tuple[int, int, int]] = []
    for segment, score in zip(declarations.segments, extractor.name_scores, strict=True):
        is_new = not parts or segment.separator >= STRONG_SEPARATOR
        parts.append((segment.start if is_new else parts.pop()[0], segment.end, score))
    for candidate in candidates:
        candidate.forms = (candidate.dom_path,) if candidate.dom_path else ()
        if candidate.span:
            candidate.forms += (_encode_cut(parts, *candidate.span),)
    site_name = next(filter(None, declarations.site_names), None)
    return PageFeatures(signature, candidates, headlines, parts, site_name, declarations.is_home)


def _encode_cut(parts: list[tuple[int, int, int]], start: int, end: int) -> int:
    """A number that is equal for spans that drop the same parts of their titles."""
    # A boundary of a part counts twice, and a position inside it once.
    before = sum([(start > first) + (start >= last) for first, last, _ in parts])
    after = sum([(end < last) + (end <= first) for first, last, _ in parts])
    return 100 * before + after
