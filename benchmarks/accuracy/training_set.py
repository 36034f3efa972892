"""Builds the feature matrix: each page with all, three and none of its site's other pages."""

import random
from collections import defaultdict
from dataclasses import dataclass, field
from html import escape
from itertools import count

import numpy as np

from benchmarks.accuracy.augmentation import augment_site
from benchmarks.accuracy.corpus import Example, fold_title, group_by_host
from benchmarks.accuracy.synthetic_pages import generate_examples
from crawler.titles.features import FeatureExtractor
from crawler.titles.html_document import HtmlDocument, parse_html_prefix
from crawler.titles.model import Features
from crawler.titles.result import PageFeatures
from crawler.titles.scoring import build_page_features, detach_candidate
from crawler.titles.site_profile import SiteProfile

_MAX_FEATURE_COUNT = 200
_AUGMENTED_COPIES = 3
# An accepted title other than the first counts less, so that one template gets one form.
_ALTERNATIVE_CREDIT = 0.3


@dataclass
class TrainingSet:
    """A group is one page's candidates, which compete in a softmax."""

    columns: dict[str, int] = field(default_factory=lambda: defaultdict(count().__next__))
    rows: bytearray = field(default_factory=bytearray)
    credits: list[float] = field(default_factory=list)
    groups: list[tuple[int, int, float]] = field(default_factory=list)  # Size, fold and weight.

    def get_matrix(self) -> np.ndarray:
        matrix = np.frombuffer(self.rows, np.uint8).reshape(-1, _MAX_FEATURE_COUNT)
        return matrix[:, : len(self.columns)]

    def add_site(
        self,
        examples: list[Example],
        documents: list[HtmlDocument],
        weight_by_page_count: dict[int, float],
        rng: random.Random,
    ) -> None:
        """For each key of `weight_by_page_count`, compare the pages in batches of that size."""
        pages = list(zip(examples, map(self._extract_page, documents), strict=False))
        for page_count, weight in weight_by_page_count.items():
            rng.shuffle(pages)
            for start in range(0, len(pages), page_count):
                profile, batch = SiteProfile(), pages[start : start + page_count]
                for _, (page, _) in batch:
                    profile.add_page(page)
                for example, (page, rows) in batch:
                    site = profile.compare_page(page.signature)
                    if site.siblings:
                        shared, site_rows = site.extract_features(page)
                        rows = [
                            self._encode_row(shared | features, row)
                            for features, row in zip(site_rows, rows, strict=True)
                        ]
                    self._add_group(example, page, rows, weight)

    def _add_group(
        self, example: Example, page: PageFeatures, rows: list[bytearray], weight: float
    ) -> None:
        credit_by_title = dict.fromkeys(map(fold_title, example.accept), _ALTERNATIVE_CREDIT)
        credit_by_title[fold_title(example.accept[0])] = 1
        credits = [credit_by_title.get(fold_title(each.text), 0) for each in page.candidates]
        if any(credits) and len(credits) > 1:
            self.rows += b"".join(rows)
            self.credits += credits
            self.groups.append((len(rows), example.fold, weight))

    def _extract_page(self, document: HtmlDocument) -> tuple[PageFeatures, list[bytearray]]:
        extractor = FeatureExtractor(document)
        shared = self._encode_row(extractor.page_features, bytearray(_MAX_FEATURE_COUNT))
        rows = [
            self._encode_row(extractor.extract_features(x), shared) for x in extractor.candidates
        ]
        candidates = [detach_candidate(each, 0) for each in extractor.candidates]
        fingerprint = document.compute_fingerprint()
        return build_page_features(document, extractor, candidates, fingerprint), rows

    def _encode_row(self, features: Features, base_row: bytearray) -> bytearray:
        row, columns = base_row.copy(), self.columns
        for name, value in features.items():
            row[columns[name]] = min(value, 255)
        return row


def build_training_set(examples: list[Example]) -> TrainingSet:
    training_set, rng = TrainingSet(), random.Random(0)
    for pages in group_by_host(examples):
        sources = [(page.text, page.url) for page in pages]
        is_site = len(pages) > 1
        documents = [parse_html_prefix(*source) for source in sources]
        bare_titles = [
            HtmlDocument(f"<title>{escape(each.raw_title or '')}</title>", each.url)
            for each in documents
        ]
        weights = {99: 1, 4: 0.4, 1: 0.4} if is_site else {1: 1.5}
        training_set.add_site(pages, documents, weights, rng)
        training_set.add_site(pages, bare_titles, {99: 0.2, 1: 0.1} if is_site else {1: 0.3}, rng)
        for copy in range(_AUGMENTED_COPIES if is_site else rng.random() < 0.6):
            documents = [parse_html_prefix(*source) for source in sources]
            augment_site(pages, documents, rng)
            weights = {(99, 99, 4)[copy]: 0.4} if is_site else {1: 0.15}
            training_set.add_site(pages, documents, weights, rng)
    for pages in group_by_host(generate_examples()):
        documents = [parse_html_prefix(page.text, page.url) for page in pages]
        training_set.add_site(pages, documents, {99: 0.25 if len(pages) > 1 else 0.45}, rng)
    return training_set
