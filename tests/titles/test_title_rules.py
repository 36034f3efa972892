import pytest

from crawler.core.messages import ExtractionRequest, Response
from crawler.core.rules import TitleRule, check_selector
from crawler.extraction.read import extract_result

PAGE = """<title>[Ad] Tide tables for June | Example Daily</title>
<meta name="short" content="June tides">
<h1>[Ad] Tide tables for June</h1><span class="name">High <b>and</b> low water</span>"""


def purify(html, rule):
    return extract_result(ExtractionRequest(Response(body=html.encode()), rule=rule))


@pytest.mark.parametrize(
    ("rule", "title", "source"),
    [
        (TitleRule(selector="span.name"), "High and low water", "rule"),
        (TitleRule(selector="meta[name=short]"), "June tides", "rule"),
        (TitleRule(selector="#absent"), "[Ad] Tide tables for June", "title"),
        (TitleRule(strip=("[Ad]",)), "Tide tables for June", "rule"),
        (TitleRule(strip=("[Ad] Tide tables for June",)), "[Ad] Tide tables for June", "title"),
        (TitleRule(clean=False), "[Ad] Tide tables for June | Example Daily", "rule"),
        (TitleRule(clean=False, strip=("Example Daily",)), "[Ad] Tide tables for June", "rule"),
    ],
)
def test_rule_overrides_title(rule, title, source):
    result = purify(PAGE, rule=rule)
    assert (result.title, result.title_source) == (title, source)


def test_stripped_text_is_listed_as_removed():
    assert set(purify(PAGE, rule=TitleRule(strip=("[Ad]",))).removed) == {"[Ad]", "Example Daily"}


def test_selector_matches_beyond_excerpt():
    html = PAGE + "<p>Filler text.</p>" * 5000 + "<i id=end>At the end</i>"
    assert purify(html, rule=TitleRule(selector="#end")).title == "At the end"


@pytest.mark.parametrize("rule", [TitleRule(clean=False), TitleRule(title="Just a moment...")])
def test_rule_overrides_soft_error(rule):
    html = "<title>Just a moment...</title>"
    assert (purify(html, None).error, purify(html, rule).title) == ("blocked", "Just a moment...")


def test_selector_extracts_visible_text_only():
    html = '<h1>__future__ <span hidden>x</span>imports<a class="headerlink" href="#a">¶</a></h1>'
    assert purify(html, TitleRule(selector="h1", strip=(" imports",))).title == "__future__"


def test_invalid_selector_error_names_selector():
    check_selector("article > h1.title")
    with pytest.raises(ValueError, match=r"'h1\[\[' is not a valid CSS selector"):
        check_selector("h1[[")
