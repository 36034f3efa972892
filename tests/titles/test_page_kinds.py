"""Kinds of page that a simple heuristic gets wrong, as they are and padded to 50 KB."""

import json
from pathlib import Path

import pytest

from crawler import purify

CASES = Path(__file__).parents[3] / "shared" / "cases.jsonl"
PROSE = (
    "<p>The ferry company says that the winter timetable will stay as it is until the spring.</p>"
    * 5
)
NOTICE = "<p>各有关单位要提前做好准备，按时报送材料，确保这项工作平稳有序地推进，不得延误。</p>" * 4
FERRY = "Ferry to run all winter after islanders object"
PADDINGS = {
    "none": lambda html: html,
    "script": lambda html: html.replace(
        "</title>", f"</title><script>{'var a=1;' * 6500}</script>", 1
    ),
    "comment": lambda html: html + f"<!-- {'padding ' * 6500} -->",
    "links": lambda html: html + "<footer>" + '<a href="/more">More</a> ' * 2100 + "</footer>",
}


def build_page(title, body, head="", prose=PROSE):
    return f"<!doctype html><html><head>{head}<title>{title}</title></head><body>{body}{prose}"


def build_site_named_page(markup):
    return build_page("The Island Courier", markup)


KINDS = {
    "unread count": (build_page(f"(12) {FERRY} - Clips", f"<h1>{FERRY}</h1>"), FERRY),
    "own number": (
        build_page("(12) Angry Geese | Clips", "<h1>(12) Angry Geese</h1>"),
        "(12) Angry Geese",
    ),
    "full stop": (
        build_page("Walking Boots. Example.com", "<h1>Boots for Walking</h1>"),
        "Walking Boots",
    ),
    "bold in a table": (
        build_page(
            "无标题文档",
            "<table><tr><td><b>关于冬季供暖安排的通知</b></td></tr></table>",
            prose=NOTICE,
        ),
        "关于冬季供暖安排的通知",
    ),
    "several lines": (
        build_page("临川市人民政府", "<h1>临川市水务局<br>关于汛期值班的通知</h1>", prose=NOTICE),
        "临川市水务局关于汛期值班的通知",
    ),
    "several Latin lines": (
        build_site_named_page("<h1>Ferry to run all winter<br>after islanders object</h1>"),
        FERRY,
    ),
    "link inside": (
        build_page(
            "shlex — Simple lexing — Kit 2 documentation",
            '<h1><a href="#m">shlex</a> — Simple lexing<a href="#m">¶</a></h1>',
        ),
        "shlex — Simple lexing",
    ),
    "long menu": (
        build_site_named_page('<li><a href="/x">Item</a></li>' * 4000 + f"<h1>{FERRY}</h1>"),
        FERRY,
    ),
    "long name first": (
        build_page(
            "The Southern Centre for Upland and Moorland Studies | Maps",
            '<h1><a href="/">The Southern Centre for Upland and Moorland Studies</a></h1>'
            "<main><h2>Maps</h2></main>",
        ),
        "Maps",
    ),
    "prose": (
        build_page(
            "MERGE", '<p>The MERGE command is short for "<a href="a">INSERT OR MERGE</a>".</p>'
        ),
        "MERGE",
    ),
    "underscores": (
        build_page("__slots__ explained | Kit Docs", "<h1>__slots__ explained</h1>"),
        "__slots__ explained",
    ),
    "guillemets": (
        build_page("« Assez », dit le port - La Vigie", "<h1>« Assez », dit le port</h1>"),
        "« Assez », dit le port",
    ),
    "cut with dots": (
        build_page("Ferry to run all winter after ... | Courier", f"<h1>{FERRY}</h1>"),
        FERRY,
    ),
    "cut in a word": (
        build_page(
            "临川市教育局关于公布本年度中小学招_临川在线",
            "<h1>临川市教育局关于公布本年度中小学招生办法的通知</h1>",
            prose=NOTICE,
        ),
        "临川市教育局关于公布本年度中小学招生办法的通知",
    ),
    "noscript": (
        build_site_named_page(f"<noscript><h1>Turn scripts on</h1></noscript><h1>{FERRY}</h1>"),
        FERRY,
    ),
    "hidden h1": (
        build_site_named_page(
            f'<div style="display: none"><h1>Your basket</h1></div><h1>{FERRY}</h1>'
        ),
        FERRY,
    ),
    "template": (
        build_site_named_page(f"<template><h1>Your basket</h1></template><h1>{FERRY}</h1>"),
        FERRY,
    ),
    "permalink": (build_site_named_page(f'<h1><a href="#top">#</a>{FERRY}</h1>'), FERRY),
    "for screen readers": (
        build_site_named_page(f'<h1><span class="sr-only">Story: </span>{FERRY}</h1>'),
        FERRY,
    ),
    "ruby": (
        build_page(
            "みなと新聞",
            "<h1><ruby>図書館<rp>(</rp><rt>としょかん</rt><rp>)</rp></ruby>が来春に開館</h1>",
            prose=NOTICE,
        ),
        "図書館が来春に開館",
    ),
    **{
        f"{markup} in an attribute": (
            build_page(
                f"{FERRY} | Courier",
                f"<h1>{FERRY}</h1>",
                f'<meta name="description" content="On {markup} tags">',
            ),
            FERRY,
        )
        for markup in ("<script>", "<title>", "<!--", "</title>")
    },
    "markup in the title": (
        build_page(
            "Diet of &lt;i&gt;Lutra lutra&lt;/i&gt; in rivers | Field Notes",
            "<h1>Diet of <i>Lutra lutra</i> in rivers</h1>",
        ),
        "Diet of Lutra lutra in rivers",
    ),
    "slogan": (
        build_page(
            "Island News, Reviews &amp; Opinion",
            f'<a class="logo" href="/">Skerry</a><article><h1>{FERRY}</h1></article>',
        ),
        FERRY,
    ),
    "logo h1": (
        build_page(
            "云帆文档",
            '<h1><a href="/docs/">云帆文档</a></h1><article><h1>部署</h1></article>',
            prose=NOTICE,
        ),
        "部署",
    ),
    "named twice": (
        build_page(
            f"{FERRY} – Skerry - Skerry",
            f"<h1>{FERRY} – Skerry</h1>",
            '<meta property="og:site_name" content="Skerry">',
        ),
        FERRY,
    ),
    "only the section": (
        build_page(
            "政策文件_临川市人民政府",
            "<h1>政策文件</h1><h2>关于调整居民用水价格的通知</h2><div>发布时间：2026-03-02</div>",
            '<meta name="ArticleTitle" content="关于调整居民用水价格的通知">',
            NOTICE,
        ),
        "关于调整居民用水价格的通知",
    ),
}


@pytest.mark.parametrize("padding", PADDINGS)
@pytest.mark.parametrize("kind", KINDS)
def test_page_kind_title(kind, padding):
    html, title = KINDS[kind]
    assert purify(PADDINGS[padding](html), "https://www.example.com/a/71.html").title == title


@pytest.mark.skipif(not CASES.exists(), reason="no ../shared/cases.jsonl")
@pytest.mark.parametrize("padding", PADDINGS)
def test_shared_regression_cases(padding):
    cases = map(json.loads, CASES.read_bytes().splitlines())
    result = [(case, purify(PADDINGS[padding](case["html"]), case["url"]).title) for case in cases]
    assert [(case["kind"], title) for case, title in result if title != case["title"]] == []


@pytest.mark.parametrize("padding", PADDINGS)
@pytest.mark.parametrize(
    ("head", "tail", "noindex", "canonical"),
    [
        ("", "", False, None),
        ('<meta name="ROBOTS" content="follow, NOINDEX">', "", True, None),
        ('<meta name="title-crawler" content="none">', "", True, None),
        ('<meta name="otherbot" content="noindex">', "", False, None),
        ('<meta name="robots" content="max-image-preview:none">', "", False, None),
        ("", PROSE * 20 + '<meta name="robots" content="noindex">', True, None),
        ('<link rel="canonical" href="../b?x=1#top">', "", False, "https://example.com/b?x=1"),
        ('<base href="/c/"><link rel="canonical" href="d">', "", False, "https://example.com/c/d"),
        ('<link rel="canonical" href="javascript:void(0)">', "", False, None),
    ],
)
def test_noindex_and_canonical(head, tail, noindex, canonical, padding):
    html = build_page(f"{FERRY} | Courier", f"<h1>{FERRY}</h1>", head) + tail
    result = purify(PADDINGS[padding](html), "https://example.com/a/1")
    assert (result.title, result.noindex, result.canonical) == (FERRY, noindex, canonical)


MODEL_LABELLED_CASES = [
    json.loads(line)
    for line in (Path(__file__).parent / "data" / "title_cases.jsonl").read_bytes().splitlines()
]


@pytest.mark.parametrize("case", MODEL_LABELLED_CASES, ids=lambda case: case["kind"])
def test_regression_case(case):
    title = purify(case["html"].encode(), case["url"], case["content_type"]).title
    assert title in [case["title"], *case.get("also_accepted", [])]


@pytest.mark.parametrize(
    "above",
    [
        "<script>" + "a = '<h1>' + b + '<p>';" * 40 + "</script>",
        "<!--" + "<i>old</i>" * 40 + "-->",
    ],
    ids=["script", "comment"],
)
def test_excerpt_does_not_start_inside_raw_text(above):
    menu = '<li><a href="/x">Item</a></li>' * 300
    html = build_page(f"{FERRY} | Courier", f"{menu}{above}<h1>{FERRY}</h1>", prose=PROSE * 20)
    result, reference = purify(html), purify(html.replace(above, "<br>" * 30))
    assert (result.title, result.text_length) == (FERRY, reference.text_length)


def test_directive_above_excerpt_is_read():
    body = '<meta name="robots" content="noindex">' + '<a href="/x">Item</a>' * 300
    assert purify(
        build_page(f"{FERRY} | Courier", f"{body}<h1>{FERRY}</h1>", prose=PROSE * 20)
    ).noindex


def test_fingerprint_ignores_url_and_text_length_shows_lost_text():
    def extract(path, prose):
        body = f'<h1>{FERRY}</h1><a href="/share?u={path}">Share</a>'
        return purify(build_page(f"{FERRY} | Courier", body, prose=prose), f"https://a.test{path}")

    full, copy = extract("/1", PROSE * 20), extract("/copy" * 200, PROSE * 20)
    emptied = extract("/1", "<p>Subscribe to read on.</p>")
    assert full.fingerprint == copy.fingerprint != emptied.fingerprint
    assert emptied.text_length < full.text_length / 4
