"""Cross-validate the soft-error classifier with templates held out, and retrain it.

python -m benchmarks.accuracy.soft_errors DIRECTORY... [--write]
"""

import argparse
import gzip
import json
import tomllib
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from random import Random
from typing import NamedTuple

import numpy as np
import turbohtml
from scipy.optimize import minimize
from scipy.special import expit

from crawler.titles.decoding import decode_html
from crawler.titles.html_document import parse_html_prefix
from crawler.titles.soft_errors import classifier
from crawler.titles.soft_errors.features import extract_negative_features, extract_positive_features
from crawler.titles.soft_errors.interstitials import find_interstitial
from crawler.titles.soft_errors.lexicon import load_lexicon, match_lexicon
from crawler.titles.soft_errors.messages import PageMessages
from crawler.titles.soft_errors.structure import parse_thin_page

WEIGHTS_PATH = Path(classifier.__file__).with_name("weights.json")
FOLD_COUNT = 10
L2_PENALTY = 0.07
FALSE_POSITIVE_COST = 2
DROPOUT_RATE = 0.3
_DEFAULT_URL = "https://www.example.com/2026/05/14/8841.html"
_LINK = '<li><a href="/section">Another section</a></li>'
_LAYOUTS = (
    "{}",
    f"<header><nav>{_LINK * 8}</nav></header><main>{{}}</main><footer>© 2026</footer>",
    f"<ul>{_LINK * 100}</ul>{{}}",
)


class Sample(NamedTuple):
    source: str
    template: str  # The pages of one template share a fold.
    kind: str  # `content`, or the kind of soft error.
    url: str | None
    html: str


class Row(NamedTuple):
    sample: Sample
    positive: dict[str, float]  # Both are empty if the page exits early.
    negative: dict[str, float]
    interstitial: bool

    @property
    def is_soft_error(self) -> bool:
        return self.sample.kind != "content"

    @property
    def fold(self) -> int:
        return zlib.crc32(self.sample.template.encode()) % FOLD_COUNT


def load_samples(directory: Path) -> Iterator[Sample]:
    """Reads `labels.jsonl` and `pages/<id>.html.gz`. A page without a `kind` is content."""
    for label in map(json.loads, (directory / "labels.jsonl").read_bytes().splitlines()):
        data = gzip.decompress((directory / "pages" / f"{label['id']}.html.gz").read_bytes())
        kind = label.get("kind", "content")
        yield Sample(
            directory.name, label["site"], kind, label.get("url"), decode_html(data, None)[0]
        )


def generate_samples() -> Iterator[Sample]:
    table = tomllib.loads(Path(__file__).with_name("soft_error_pages.toml").read_text("utf-8"))
    for kind, lines in table.items():
        for line in lines.splitlines():
            title, body, url, *_ = [*map(str.strip, line.split("¦")), _DEFAULT_URL]
            for layout in _LAYOUTS:
                html = f"<title>{title}</title><body>{layout.format(body)}"
                yield Sample("synthetic", line, kind, url, html)


def shorten_sample(sample: Sample) -> Sample:
    """A thin real page: the sample without any long text but the start of the first."""
    tree = turbohtml.parse(sample.html, positions=False, scripting=True)
    nodes = [
        node
        for node in tree.descendants
        if isinstance(node, turbohtml.Text)
        and len(node.data.strip().encode()) > 60
        and not node.parent.closest("script, style, title, a, h1, h2")
    ]
    for index, node in enumerate(nodes):
        node.data = "" if index else node.data.strip()[:100]
    return sample._replace(source="shortened", html=tree.html)


def extract_row(sample: Sample) -> Row:
    page = parse_thin_page(parse_html_prefix(sample.html, sample.url), sample.html)
    if not page:
        return Row(sample._replace(html=""), {}, {}, False)
    text = PageMessages(page)
    features = extract_positive_features(text), extract_negative_features(text)
    return Row(sample, *features, bool(find_interstitial(page)))


@contextmanager
def drop_statements(seed: int) -> Iterator[None]:
    """Removes random statements from the lexicon, to simulate wordings that it does not know."""
    random, nodes = Random(seed), [load_lexicon()]
    for node in nodes:
        nodes += [child for token, child in node.items() if token]
        if node.get(None, ("", ""))[1] == "statements" and random.random() < DROPOUT_RATE:
            del node[None]
    match_lexicon.cache_clear()
    try:
        yield
    finally:
        load_lexicon.cache_clear()
        match_lexicon.cache_clear()


def train_weights(rows: list[Row]) -> dict[str, float]:
    """Logistic regression in which each weight is constrained to its feature's sign."""
    rows = [row for row in rows if row.positive and not row.interstitial]
    x = np.array([[1, *row.positive.values(), *row.negative.values()] for row in rows])
    y = np.array([row.is_soft_error for row in rows], float)
    costs = np.where(y, 1, FALSE_POSITIVE_COST)

    def compute_loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        scores, penalized = x @ weights, np.r_[0, weights[1:]]
        loss = costs @ (np.logaddexp(0, scores) - y * scores) + L2_PENALTY * penalized @ penalized
        return loss, x.T @ (costs * (expit(scores) - y)) + 2 * L2_PENALTY * penalized

    names = ["bias", *rows[0].positive, *rows[0].negative]
    bounds = [(None, None)] + [(0, None)] * len(rows[0].positive)
    bounds += [(None, 0)] * len(rows[0].negative)
    solution = minimize(compute_loss, np.zeros(len(names)), jac=True, bounds=bounds).x
    return {name: round(float(weight), 2) for name, weight in zip(names, solution, strict=True)}


def predict_probability(row: Row, weights: dict[str, float]) -> float:
    values = row.positive | row.negative
    score = weights["bias"] + sum(weights[name] * value for name, value in values.items())
    return 1 if row.interstitial else expit(score) if values else 0


def extract_dropout_rows(rows: list[Row], seed: int) -> list[Row]:
    with drop_statements(seed):
        return [extract_row(row.sample) if row.positive else row for row in rows]


def train_fold_models(rows: list[Row]) -> list[dict[str, float]]:
    """For each fold, the weights that were trained without it."""
    return [train_weights([row for row in rows if row.fold != fold]) for fold in range(FOLD_COUNT)]


def print_scores(rows: list[Row], models: list[dict[str, float]]) -> None:
    counts: dict[str, Counter[tuple[bool, bool]]] = defaultdict(Counter)
    for row in rows:
        is_flagged = predict_probability(row, models[row.fold]) >= classifier.THRESHOLD
        counts[row.sample.source][row.is_soft_error, bool(is_flagged)] += 1
    print("| pages | soft errors | caught | real | flagged |\n|---|---|---|---|---|")
    for source, count in counts.items():
        caught, flagged = count[True, True], count[False, True]
        error_count, real_count = caught + count[True, False], flagged + count[False, False]
        print(f"| {source} | {error_count} | {caught} | {real_count} | {flagged} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directories", type=Path, nargs="+", help="labelled pages")
    parser.add_argument("--write", action="store_true", help="install the trained weights")
    arguments = parser.parse_args()
    rows = [*map(extract_row, generate_samples())]
    for sample in chain.from_iterable(map(load_samples, arguments.directories)):
        rows.append(row := extract_row(sample))
        if not (row.positive or row.is_soft_error):
            rows.append(extract_row(shorten_sample(sample)))
    training_rows = rows + extract_dropout_rows(rows, seed=1)
    models = train_fold_models(training_rows)
    print_scores(rows, models)
    print(f"\nWithout {DROPOUT_RATE:.0%} of the lexicon's statements:\n")
    print_scores(extract_dropout_rows(rows, seed=2), models)
    if arguments.write:
        WEIGHTS_PATH.write_text(json.dumps(train_weights(training_rows), indent=0) + "\n", "utf-8")


if __name__ == "__main__":
    main()
