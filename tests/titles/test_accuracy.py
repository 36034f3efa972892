"""Whole pages: the demo's, and the labelled sets where they lie beside the checkout."""

from pathlib import Path

import pytest

from benchmarks.accuracy.corpus import FOLD_COUNT, load_examples
from benchmarks.accuracy.score import collect_results, create_extractor
from crawler import purify
from crawler.titles.model import load_model

CHECKOUT = Path(__file__).parents[2]
SHARED = CHECKOUT.parent / "shared"

DEMO = {
    "bento": "冷めてもおいしいお弁当のコツ",
    "bot-check": "blocked",
    "green-tea": "绿茶用多少度的水泡最好喝",
    "library-hours": "Library to open on Sundays from March",
    "migratory-birds": "候鸟为什么不会迷路",
    "night-market": "逛夜市必吃的五種小吃",
    "night-trains": "Night trains return to the northern coast",
    "not-found": "soft_404",
    "sourdough": "Sourdough: Why Yours Is Flat",
    "tides": "Why there are two tides a day",
    "water-notice": "2025-03-05 城东片区停水通知",
    "wifi": "Wi-Fi 7 tested - and found wanting",
}


@pytest.mark.parametrize(("name", "answer"), DEMO.items())
def test_demo_pages(name, answer):
    result = purify((CHECKOUT / "crawler" / "demo" / "site" / f"{name}.html").read_bytes())
    assert (result.title or result.error) == answer


@pytest.mark.parametrize(
    ("name", "floor", "chinese_floor"), [("sites", 0.978, 0.98), ("titles", 0.98, 0.985)]
)
def test_accuracy_does_not_drop(name, floor, chinese_floor):
    """The weights were trained on these pages, so the floors are above the held-out figures."""
    if not (SHARED / name).is_dir():
        pytest.skip(f"no labelled pages in ../shared/{name}")
    results = collect_results(
        load_examples(SHARED / name), create_extractor([load_model()] * FOLD_COUNT)
    )

    def compute_accuracy(pairs):
        return sum(page.accepts(result.title) for page, result in pairs) / len(pairs)

    assert compute_accuracy(results) >= floor
    assert compute_accuracy([pair for pair in results if pair[0].group == "zh"]) >= chinese_floor
    assert compute_accuracy([pair for pair in results if (pair[1].confidence or 0) >= 0.9]) >= 0.993
    assert sum(bool(result.error) for _, result in results) <= 0.001 * len(results)
