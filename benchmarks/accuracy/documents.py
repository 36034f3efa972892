"""Score the titles of documents: python -m benchmarks.accuracy.documents DIRECTORY [--misses]

DIRECTORY holds `files/<id>.<format>` and `labels.jsonl`, whose lines have `id`, `format`, `lang`
and `accept`, the list of correct titles. Only a file's bytes are used, not its name.
"""

import argparse
import json
import re
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from crawler.core.messages import ExtractionRequest, Response
from crawler.documents.text import get_match_key
from crawler.extraction.read import extract_result
from crawler.titles.result import ExtractionResult

CONFIDENCE_BINS = ((0.0, 0.5), (0.5, 0.7), (0.7, 1.0))
YEAR = re.compile(r"(?<!\d)(?:199|20[012])\d(?!\d)")
FIELDS = ("description", "language", "published_at", "site_name", "text")


class Outcome(NamedTuple):
    file_name: str
    format: str
    language: str
    accepted_titles: list[str]
    result: ExtractionResult

    @property
    def is_correct(self) -> bool:
        return get_match_key(self.result.title or "") in map(get_match_key, self.accepted_titles)


def evaluate_directory(directory: Path) -> list[Outcome]:
    outcomes = []
    for label in map(json.loads, (directory / "labels.jsonl").read_bytes().splitlines()):
        path = directory / "files" / f"{label['id']}.{label['format']}"
        result = extract_result(
            ExtractionRequest(Response(body=path.read_bytes()), include_text=True)
        )
        outcomes.append(Outcome(path.name, label["format"], label["lang"], label["accept"], result))
    return outcomes


def print_row(name: str, outcomes: list[Outcome]) -> None:
    if outcomes:
        accuracy = fmean(outcome.is_correct for outcome in outcomes)
        confidence = fmean(outcome.result.confidence or 0 for outcome in outcomes)
        print(f"| {name} | {len(outcomes)} | {accuracy:.1%} | {confidence:.2f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--misses", action="store_true", help="list the wrong titles")
    arguments = parser.parse_args()
    outcomes = evaluate_directory(arguments.directory)
    print("| | files | right | mean confidence |\n|---|---|---|---|")
    print_row("all", outcomes)
    for group in sorted({group for each in outcomes for group in (each.format, each.language)}):
        print_row(group, [each for each in outcomes if group in (each.format, each.language)])
    for low, high in CONFIDENCE_BINS:
        in_bin = [each for each in outcomes if low < (each.result.confidence or 0) <= high]
        print_row(f"confidence {low} to {high}", in_bin)
    for field in FIELDS:
        print(f"{field}: filled in {sum(bool(getattr(each.result, field)) for each in outcomes)}")
    match_count = sum((each.result.language or "")[:2] == each.language for each in outcomes)
    print(f"language: right in {match_count}")
    agreements = [
        abs(int(each.result.published_at[:4]) - int(max(years))) <= 1
        for each in outcomes
        if each.result.published_at and (years := YEAR.findall((each.result.text or "")[:1500]))
    ]
    print(f"published_at: within a year of the text's in {sum(agreements)} of {len(agreements)}")
    for each in outcomes:
        if arguments.misses and not each.is_correct:
            actual = f"{each.result.title or each.result.detail} ({each.result.confidence})"
            print(f"{each.file_name}: {actual}, expected {each.accepted_titles[0]}")


if __name__ == "__main__":
    main()
