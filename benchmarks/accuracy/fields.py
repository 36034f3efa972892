"""Count the pages on which each search field is filled, and print a sample for review.

python -m benchmarks.accuracy.fields DIRECTORY... [--sample N]
"""

import argparse
import json
from collections import Counter
from itertools import chain
from pathlib import Path
from random import Random

from benchmarks.accuracy.soft_errors import load_samples
from crawler import purify, purify_pages

FIELD_NAMES = ("description", "language", "published_at", "site_name")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directories", type=Path, nargs="+", help="labelled pages")
    parser.add_argument("--sample", type=int, default=0, help="print one page of each of N sites")
    arguments = parser.parse_args()
    samples = list(chain.from_iterable(map(load_samples, arguments.directories)))
    results = list(purify_pages({"html": x.html, "url": x.url} for x in samples))
    counts = Counter(name for result in results for name in FIELD_NAMES if getattr(result, name))
    for name in FIELD_NAMES:
        print(f"{name}: filled on {counts[name] / len(results):.1%} of {len(results)} pages")

    index_by_site = {sample.template: index for index, sample in enumerate(samples)}
    for index in Random(0).sample(list(index_by_site.values()), arguments.sample):
        values = {name: getattr(results[index], name) for name in ("title", *FIELD_NAMES)}
        text = purify(samples[index].html, samples[index].url, text=True).text
        print(json.dumps({"index": index, **values, "text": text}, ensure_ascii=False))


if __name__ == "__main__":
    main()
