import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from crawler.report.records import ReportRecord
from crawler.report.title_spans import split_raw_title
from crawler.titles.text import collapse_whitespace


@pytest.mark.parametrize(
    ("raw", "title", "removed", "expected"),
    [
        ("Tides", "Tides", [], "Tides"),
        ("潮汐_科技_新浪网", "潮汐", ["科技", "新浪网"], "潮汐[_科技_新浪网]"),
        ("Sea | Tides | Sea", "Tides", ["Sea", "Sea"], "[Sea | ]Tides[ | Sea]"),
        ("Tea House | Tea", "Tea", ["Tea House"], "[Tea House | ]Tea"),
        ("Sam&amp;s - Shop", "Sam&s", ["Shop"], "Sam&amp;s - [Shop]"),
        ("High\xa0tide | Sea", "High tide", ["Sea"], "High tide[ | Sea]"),
        ("Site", "From a heading", ["Site"], "[Site]"),
        (None, "From a heading", None, ""),
    ],
)
def test_removed_parts_are_located(raw, title, removed, expected):
    spans = split_raw_title(ReportRecord("", raw_title=raw, title=title, removed=removed))
    assert "".join(f"[{text}]" if is_removed else text for text, is_removed in spans) == expected


texts = st.text("ab -", max_size=8)


@settings(derandomize=True)
@given(texts, texts, st.lists(texts, max_size=3))
def test_spans_concatenate_to_raw_title(raw, title, removed):
    spans = split_raw_title(ReportRecord("", raw_title=raw, title=title, removed=removed))
    assert "".join(span.text for span in spans) == collapse_whitespace(raw)
