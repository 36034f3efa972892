import re
import tomllib

import pytest

from crawler import purify
from crawler.cli.explanation import explain_page
from crawler.core.messages import ExtractionRequest, Response
from crawler.core.rules import TitleRule

HEADLINE = "候鸟为什么不会迷路"
PAGE = f"<title>{HEADLINE}_科普频道_示例网</title><h1>{HEADLINE}</h1>"
URL = "https://example.com/news/1.html"


def explain(html, method="best", rule=None, url=URL, verbose=False):
    request = ExtractionRequest(Response(body=html.encode("gbk")), url, rule, method)
    return explain_page(request, verbose=verbose)


def test_default_output_fits_one_screen():
    text = explain(PAGE)
    assert f"Title       {HEADLINE}\n" in text
    assert 'Removed     "科普频道", "示例网"' in text
    assert re.search(rf"^1\. +[\d.]+%  title +{HEADLINE}$", text, re.M)
    assert len(text.splitlines()) <= 26
    assert " = 1\n" not in text.partition("# To get")[0]


def test_verbose_output_lists_feature_contributions():
    winner = explain(PAGE, verbose=True).partition("\n1. ")[2].partition("\n2. ")[0]
    amounts = [float(amount) for amount in re.findall(r"^ +([+-][\d.]+)  \w", winner, re.M)]
    assert len(amounts) == 9
    assert sum(amounts) > 0


def test_wide_characters_are_aligned():
    text = explain(PAGE)
    assert f"\n  科普频道{' ' * 12}after" in text
    assert f"\n  示例网{' ' * 14}after" in text


def test_output_names_rule_or_classic_method():
    assert "The classic method chose" in explain(PAGE, method="classic")
    assert "A rule chose" in explain(PAGE, rule=TitleRule(selector="h1"))


def test_errors_are_named():
    text = explain("<title>页面不存在</title>")
    assert "Error       soft_404: " in text
    assert "Soft error, with a probability of" in text
    assert "Error       not_html: " in explain("%PDF-1.7")


def test_page_cannot_send_escape_sequences():
    text = explain("<title>Red \x1b[31malert | Site</title><h1>Red \x1b[31malert</h1>")
    assert "alert" in text
    assert "\x1b" not in text


@pytest.mark.parametrize(
    "html",
    [
        PAGE,
        '<title>The "old" mill \\ reopens | Courier</title><h1>The "old" mill \\ reopens</h1>',
        '<title>Mill reopens</title><div class="top"><h2>Flour again, after forty years</h2></div>',
        '<title>Mill reopens</title><meta property="og:title" content="Flour again at last">',
    ],
)
def test_it_ends_with_rule_that_picks_runner_up(html, tmp_path):
    text = explain(html)
    runner_up = re.search(r"^2\. +\S+ +\w+ +(.+)", text, re.M)[1]
    rule = text[text.index("# To get") :]
    [pattern] = tomllib.loads(rule)
    assert pattern == "example.com/news/1.html"
    (tmp_path / "rules.toml").write_text(rule, "utf-8")
    assert purify(html, URL, rules=tmp_path / "rules.toml").title == runner_up
