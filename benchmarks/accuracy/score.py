"""Score the purifier and its peers: python -m benchmarks.accuracy.score DIRECTORY..."""

import argparse
import gzip
import random
import time
from collections import Counter
from collections.abc import Callable, Sequence
from html import escape
from itertools import batched
from pathlib import Path

from benchmarks.accuracy import peers
from benchmarks.accuracy.corpus import FOLD_COUNT, Example, group_by_host, load_examples
from crawler.core.messages import ExtractionRequest, Method, Response
from crawler.titles.model import TreeEnsemble, load_model
from crawler.titles.purifier import purify_html
from crawler.titles.result import ExtractionResult
from crawler.titles.selection import select_title
from crawler.titles.site_profile import SiteProfile
lazy from benchmarks.accuracy.train import train_models

type Extract = Callable[[list[Example]], list[ExtractionResult]]  # For the pages of one host.
type Results = list[tuple[Example, ExtractionResult]]

_CONFIDENCE_BANDS = ((0, 0.5), (0.5, 0.7), (0.7, 0.9), (0.9, 0.98), (0.98, 1.01), (0.9, 1.01))


def create_extractor(
    models: Sequence[TreeEnsemble],
    *,
    max_siblings: int = 99,
    has_url: bool = True,
    is_bare_title: bool = False,
    method: Method = "best",
) -> Extract:
    """As in a crawl, with no charset in a header. `models` has one model for each fold."""
    rng = random.Random(0)

    def purify_page(page: Example) -> ExtractionResult:
        request = ExtractionRequest(Response(), page.url if has_url else None, method=method)
        result = purify_html(request, gzip.decompress(page.gzipped), models[page.fold])
        if is_bare_title:
            source = f"<title>{escape(result.raw_title or '')}</title>"
            return purify_html(request, source.encode(), models[page.fold])
        return result

    def extract(pages: list[Example]) -> list[ExtractionResult]:
        results = list(map(purify_page, pages))
        rerankable = [result for result in results if result.features]
        rng.shuffle(rerankable)
        for batch in batched(rerankable, max_siblings + 1, strict=False):
            profile = SiteProfile()
            for result in batch:
                profile.add_page(result.features)
            for result in batch if len(batch) > 1 else ():
                site = profile.compare_page(result.features.signature)
                select_title(result, result.features, site, models[pages[0].fold])
        return results

    return extract


def wrap_peer(extractor: peers.Extractor) -> Extract:
    def extract_page(page: Example) -> ExtractionResult:
        try:
            return ExtractionResult(title=extractor(page.text, page.url))
        except ImportError:
            raise
        except Exception:  # A page that a peer cannot read counts as wrong.
            return ExtractionResult()

    return lambda pages: list(map(extract_page, pages))


def collect_results(examples: list[Example], extract: Extract) -> Results:
    return [
        pair
        for pages in group_by_host(examples)
        for pair in zip(pages, extract(pages), strict=True)
    ]


def print_row(name: str, examples: list[Example], extract: Extract) -> Results:
    start = time.process_time()
    results = collect_results(examples, extract)
    milliseconds = (time.process_time() - start) * 1000 / len(results)
    cells = []
    for group in _list_groups(examples):
        flags = [page.accepts(x.title) for page, x in results if group in ("all", page.group)]
        cells.append(f"{100 * sum(flags) / len(flags):.1f}")
    print(f"| {name} | {' | '.join(cells)} | {milliseconds:.2f} |", flush=True)
    return results


def print_calibration(results: Results) -> None:
    outcomes = [(x.confidence, page.accepts(x.title)) for page, x in results if x.title]
    print("\n| confidence | pages | mean confidence | % right |\n|---|---|---|---|")
    for low, high in _CONFIDENCE_BANDS:
        if band := [outcome for outcome in outcomes if low <= outcome[0] < high]:
            mean, accuracy = (sum(column) / len(band) for column in zip(*band, strict=True))
            print(f"| {low} to {min(high, 1)} | {len(band)} | {mean:.3f} | {100 * accuracy:.1f} |")
    print(f"\nErrors: {dict(Counter(x.error for _, x in results if x.error))}")


def print_misses(results: Results) -> None:
    for page, result in results:
        if not page.accepts(result.title):
            actual = f"{result.title or result.error} ({result.confidence})"
            print(f"{page.id}  raw: {result.raw_title}  got: {actual}  expected: {page.accept[0]}")


def print_scores(
    examples: list[Example], models: Sequence[TreeEnsemble], has_peers: bool
) -> Results:
    groups = _list_groups(examples)
    print(f"| % right | {' | '.join(groups)} | CPU ms a page |\n{'|---' * (len(groups) + 2)}|")
    results = print_row("title-crawler", examples, create_extractor(models))
    variants = {
        "with 3 other pages": {"max_siblings": 3},
        "each page alone": {"max_siblings": 0},
        "without the URL": {"has_url": False},
        "bare <title> and URL": {"is_bare_title": True},
        "classic": {"method": "classic"},
    }
    for name, options in variants.items():
        if "max_siblings" not in options or any(example.host for example in examples):
            print_row(name, examples, create_extractor(models, **options))
    for name, extractor in peers.get_installed_peers().items() if has_peers else ():
        print_row(name, examples, wrap_peer(extractor))
    print_calibration(results)
    return results


def _list_groups(examples: list[Example]) -> list[str]:
    return ["all", *sorted({example.group for example in examples}, reverse=True)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directories", type=Path, nargs="+")
    help_text = "score each site with a model trained without it, instead of the installed one"
    parser.add_argument("--cross-validate", action="store_true", help=help_text)
    parser.add_argument("--fold", type=int, choices=range(FOLD_COUNT), help="score only this fold")
    parser.add_argument("--no-peers", action="store_true")
    parser.add_argument("--misses", action="store_true", help="list the wrong titles")
    options = parser.parse_args()
    corpora = {directory: load_examples(directory) for directory in options.directories}
    if options.cross_validate:
        all_weights = train_models([each for pages in corpora.values() for each in pages])
        models = list(map(TreeEnsemble, all_weights))
    else:
        models = [load_model()] * FOLD_COUNT
    for directory, examples in corpora.items():
        examples = [each for each in examples if options.fold in (None, each.fold)]
        print(f"\n{directory}: {len(examples)} pages\n")
        results = print_scores(examples, models, has_peers=not options.no_peers)
        if options.misses:
            print_misses(results)


if __name__ == "__main__":
    main()
