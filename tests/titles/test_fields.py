"""`description`, `language`, `published_at`, `text` and the directives of an HTML page."""

import pytest

from crawler import purify, purify_pages
from crawler.titles.dates import normalize_date
from crawler.titles.fields import MAX_TEXT_LENGTH

URL = "https://fernbank.example/news/8841.html"
TITLE = "Night trains return to the northern coast"
ENGLISH = (
    "The work began in the spring, and those who took part say that it went better than hoped. "
)
GERMAN = (
    "Die Arbeiten haben im Frühjahr begonnen, und wer dabei war, sagt, dass sie besser gelaufen"
    " sind, als man es sich vorher erhofft hatte, weil das Wetter mitspielte."
)
CHINESE = "记者从有关部门了解到，这项工作已经准备了很长时间，目前各方面进展顺利。"
JAPANESE = "駅前の図書館は来年の春に開館する予定で、準備は順調に進んでいます。"
MENU = '<nav><a href="/">Home</a> <a href="/news">News</a></nav>'


def build_page(head="", byline="", title=TITLE, prose=ENGLISH, tail="", count=4, lang=""):
    return (
        f'<html lang="{lang}"><head><title>{title} | Fernbank</title>{head}</head><body>{MENU}'
        f"<article><h1>{title}</h1>{byline}{f'<p>{prose}</p>' * count}</article>{tail}"
    )


@pytest.mark.parametrize(
    ("head", "expected"),
    [
        ('<meta name=Description content=" Sleepers  run\nagain. ">', "Sleepers run again."),
        (
            '<meta property=og:description content="Beds &amp;amp; tea on rails">',
            "Beds & tea on rails",
        ),
        (f'<meta name=description content="{TITLE}">', None),
        ('<meta name=description content="{{ page.summary }} and more">', None),
        (
            '<meta name=description content="trains,coast,beds">'
            '<meta name=keywords content="trains, coast, beds">',
            None,
        ),
        (f'<meta name=description content="{"x" * 9000}">', "x" * 500),
        ("", None),
    ],
)
def test_description_is_the_declared_summary(head, expected):
    assert purify(build_page(head), URL).description == expected


@pytest.mark.parametrize(
    ("lang", "title", "prose", "expected"),
    [
        ("en_gb", TITLE, ENGLISH, "en-GB"),
        ("", TITLE, ENGLISH, "en"),
        ("{{lang}}", TITLE, ENGLISH, "en"),
        ("zh-CN", TITLE, ENGLISH, "en"),
        ("en", "Nachtzüge kehren zurück", GERMAN, "de"),
        ("lb", "Nachtzüge kehren zurück", GERMAN, "lb"),
        ("en", "夜行列车重返北部海岸", CHINESE, "zh"),
        ("zh-hans-cn", "夜行列车重返北部海岸", CHINESE, "zh-Hans-CN"),
        ("", "図書館が開館", JAPANESE, "ja"),
        ("", "Kite 4.2", "4.2", None),
    ],
)
def test_language_is_the_declared_tag_unless_the_text_contradicts_it(lang, title, prose, expected):
    assert purify(build_page(title=title, prose=prose, lang=lang), URL).language == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("2026-05-14T09:30:00.123Z", "2026-05-14T09:30:00+00:00"),
        ("2026-05-14 09:30:00 +0800", "2026-05-14T09:30:00+08:00"),
        ("2026年5月4日 9:30", "2026-05-04T09:30:00"),
        ("2026/05/14 30:02", "2026-05-14"),
        ("Thu, 14 May 2026 09:30:00 GMT", "2026-05-14"),
        ("Posted Sept. 3rd, 2026", "2026-09-03"),
        ("3 de mayo de 2026", "2026-05-03"),
        ("9 декабря 2026", "2026-12-09"),
        ("3.4.2026", "2026-04-03"),
        ("9/19/2026", "2026-09-19"),
        ("03/04/2026", None),
        ("2026-02-30", None),
        ("0001-01-01T00:00:00", None),
        ("3 boats 2026", None),
    ],
)
def test_normalize_date(text, expected):
    assert normalize_date(text) == expected


@pytest.mark.parametrize(
    ("head", "byline", "expected"),
    [
        ('<meta name=PubDate content="2026-05-14">', "<p>2020-01-01</p>", "2026-05-14"),
        (
            '<script type="application/ld+json">{"datePublished": "2026-05-14"}</script>',
            "",
            "2026-05-14",
        ),
        ('<meta property=article:modified_time content="2026-05-14">', "", None),
        ("", '<time datetime="2026-05-14">Thursday</time>', "2026-05-14"),
        ("", "<div>来源：本站 <i>2026年05月14日</i> 点击：7</div>", "2026-05-14"),
        ("", "<p>Updated 20 May 2026</p><p>Published 14 May 2026</p>", "2026-05-14"),
        ("", f"<p>{ENGLISH * 3}</p><p>发布时间：<b>2026-05-14</b></p>", "2026-05-14"),
        ("", f"<p>On 14 May 2026, it began. {ENGLISH}</p>", None),
        ("", "<ul>" + "<li><i>2026-05-14</i><a href=/a>News</a></li>" * 3 + "</ul>", None),
    ],
)
def test_published_at_is_declared_or_displayed_beside_the_headline(head, byline, expected):
    assert purify(build_page(head, byline), URL).published_at == expected


def test_published_at_falls_back_to_the_url():
    assert purify(build_page(), "https://a.example/2026/05/14/x").published_at == "2026-05-14"


@pytest.mark.parametrize("prose", [ENGLISH, CHINESE])
def test_text_is_the_whole_article_without_boilerplate(prose):
    article = "".join(f"<p>{index} {prose}</p>" for index in range(400))
    html = build_page(byline=article, count=0, tail="<footer>Imprint</footer><script>x()</script>")
    text = purify(html, URL, text=True).text
    assert f"399 {prose.strip()}" in text.splitlines()
    assert not any(word in text for word in ("Home", "Imprint", "x()"))
    assert next(purify_pages([{"html": html}], text=True)).text == text
    assert purify(html, URL).text is None


def test_text_is_bounded():
    html = build_page(byline=f"<p>{ENGLISH * 3000}</p>")
    assert len(purify(html, URL, text=True).text) == MAX_TEXT_LENGTH


@pytest.mark.parametrize("count", [4, 2000], ids=["whole", "prefix"])
@pytest.mark.parametrize(
    ("tail", "noindex", "canonical"),
    [
        ('<META NAME="ROBOTS" CONTENT="NOINDEX">', True, None),
        ("<meta content=none name=title-crawler>", True, None),
        ("<div hidden><link rel=Canonical href=/a></div>", False, "https://fernbank.example/a"),
        ('<meta name=robots content="title-crawler: max-image-preview: none">', False, None),
        ('<meta name=robots content="max-snippet:0 noindex">', True, None),
        ("<meta name=otherbot content=noindex>", False, None),
        ("<!-- <meta name=robots content=noindex> -->", False, None),
        ("<script>'<link rel=canonical href=/a>'</script>", False, None),
    ],
)
def test_directives_count_anywhere_in_the_page(tail, noindex, canonical, count):
    result = purify(build_page(tail=tail, count=count), URL)
    assert (result.title, result.noindex, result.canonical) == (TITLE, noindex, canonical)
