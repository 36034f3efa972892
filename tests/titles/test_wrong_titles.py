"""The ways in which title extractors go wrong, each on pages from bare to large."""

import pytest

from crawler import purify

PROSE = "<p>The work began early in the spring, and those who took part say that it went well.</p>"
MENU = "".join(f'<div><a href="/section/{n}">Section {n}</a></div>' for n in range(200))
SITE = '<meta property="og:site_name" content="{}">'.format
OG = '<meta property="og:title" content="{}">'.format


@pytest.fixture(params=["bare", "with an article", "large"])
def build_page(request):
    before, after = {
        "bare": ("", ""),
        "with an article": ("", PROSE * 4),
        "large": (MENU, PROSE * 30),
    }[request.param]

    def build(title, body="", head=""):
        return f"<html><head><title>{title}</title>{head}</head><body>{before}{body}{after}"

    return build


CLEANED = {
    # Hyphens and dashes inside the headline.
    "Wi-Fi 7 tested - and found wanting | Example Daily": "Wi-Fi 7 tested - and found wanting",
    "2024-03-05 停水通知_示例水务": "2024-03-05 停水通知",
    "A state-of-the-art e-mail filter - Example Daily": "A state-of-the-art e-mail filter",
    "COVID-19疫苗接种点名单公布-示例新闻网": "COVID-19疫苗接种点名单公布",
    "How to use snake_case names | Example Docs": "How to use snake_case names",
    # Colons.
    "Sourdough: Why Yours Is Flat": "Sourdough: Why Yours Is Flat",
    "Review: a quiet film about loud people | Example": "Review: a quiet film about loud people",
    "专家：春季过敏应提前用药": "专家：春季过敏应提前用药",
    "Budget : ce qui change en janvier - Le Journal": "Budget : ce qui change en janvier",
    # Several tails.
    "候鸟为什么不会迷路 _科普频道 _示例网": "候鸟为什么不会迷路",
    "候鸟为什么不会迷路_科普频道_示例网": "候鸟为什么不会迷路",
    "Why the harbour froze in April | Weather | Example News": "Why the harbour froze in April",
    # Brackets.
    "A short history of maps (second edition)": "A short history of maps (second edition)",
    # Languages that the weights were not fitted on.
    "Νέα γέφυρα ανοίγει τον Μάιο | Ημερήσια": "Νέα γέφυρα ανοίγει τον Μάιο",
    "גשר חדש ייפתח בחודש מאי - חדשות העיר": "גשר חדש ייפתח בחודש מאי",
    "Cầu mới sẽ thông xe vào tháng Năm - Báo Sông Hồng": "Cầu mới sẽ thông xe vào tháng Năm",
    "მაისში ახალი ხიდი გაიხსნება • ამბები": "მაისში ახალი ხიდი გაიხსნება",
    "Daraja jipya kufunguliwa mwezi Mei – Habari Leo": "Daraja jipya kufunguliwa mwezi Mei",
}


@pytest.mark.parametrize("markup", ["", "<h1>{}</h1>", "<h2>{}</h2>", "<div>{}</div>"])
@pytest.mark.parametrize(("raw", "title"), CLEANED.items())
def test_only_site_name_is_removed(build_page, raw, title, markup):
    result = purify(build_page(raw, markup.format(title)))
    assert (result.raw_title, result.title, result.title_source) == (raw, title, "title")


@pytest.mark.parametrize(
    ("raw", "h1"),
    [
        ("Sourdough: Why Yours Is Flat", "Why your sourdough is flat"),
        ("Bridge Will Reopen In May: Mayor", "Bridge will reopen in May, mayor says"),
        ("Bridge Will Reopen In May: Mayor", "Bridge to reopen in May, says mayor"),
        ("市长：大桥将于五月恢复通车", "大桥将于五月恢复通车，市长表示"),
    ],
)
def test_reworded_heading_does_not_replace_title(build_page, raw, h1):
    assert purify(build_page(raw, f"<h1>{h1}</h1>")).title == raw


@pytest.mark.parametrize(
    ("raw", "site", "title"),
    [
        ("Example Daily: The ferry is back", "Example Daily", "The ferry is back"),
        ("The ferry is back: Example Daily", "Example Daily", "The ferry is back"),
        ("示例网：渡轮今日恢复运营", "示例网", "渡轮今日恢复运营"),
        ("Example Daily | The ferry is back", "Example Daily", "The ferry is back"),
        ("Installing on a server [Kite Wiki]", "Kite Wiki", "Installing on a server"),
        ("Acme Opens New Plant", "Acme", "Acme Opens New Plant"),
        ("Why we left Acme | Acme", "Acme", "Why we left Acme"),
        ("Acme", "Acme", "Acme"),
        ("| Acme", "Acme", "Acme"),
    ],
)
def test_declared_site_name_is_removed_only_as_whole_segment(build_page, raw, site, title):
    assert purify(build_page(raw, head=SITE(site))).title == title


@pytest.mark.parametrize(
    "logo", ['<h1 class="logo">jdoe</h1>', '<h1><a href="/">jdoe</a></h1>', "<h1>jdoe</h1>"]
)
def test_logo_is_not_selected(build_page, logo):
    assert purify(build_page("Project: Kite - jdoe", logo)).title == "Project: Kite"


@pytest.mark.parametrize("markup", ["<h1>{}</h1>", "<h2>{}</h2>", '<div class="title">{}</div>'])
@pytest.mark.parametrize(
    ("site", "headline"),
    [
        ("示例体育网", "主队加时赛逆转夺得联赛冠军"),
        ("Example Sports News", "Rovers win in extra time"),
    ],
)
def test_heading_replaces_site_wide_title(build_page, site, headline, markup):
    result = purify(build_page(site, markup.format(headline)))
    assert (result.raw_title, result.title, result.title_source) == (site, headline, "heading")
    assert result.removed == [site]


@pytest.mark.parametrize("logo", ['<h1 class="logo">示例体育网</h1>', "<h1>示例体育网</h1>"])
def test_h2_replaces_site_wide_title_and_h1(build_page, logo):
    result = purify(build_page("示例体育网", f"{logo}<h2>主队加时赛逆转夺得联赛冠军</h2>"))
    assert result.title == "主队加时赛逆转夺得联赛冠军"


def test_site_name_is_removed_when_h1_copies_title(build_page):
    raw = "Why cats purr at night - Example Blog"
    assert purify(build_page(raw, f"<h1>{raw}</h1>")).title == "Why cats purr at night"


@pytest.mark.parametrize("heading", ["<h1>相关链接</h1>", "<h2>相关链接</h2>", "<h3>会</h3>"])
def test_unrelated_heading_does_not_shrink_title(build_page, heading):
    title = "示例市第二场招商对接会举行"
    assert purify(build_page(title, heading)).title == title


@pytest.mark.parametrize("og", ["Example Labs", "How tides work • Example Labs", "How tides work"])
def test_og_title_is_evidence_not_override(build_page, og):
    assert purify(build_page("How tides work", head=OG(og))).title == "How tides work"


@pytest.mark.parametrize(
    ("title", "h1"),
    [
        ("Acme Opens New Plant", "Acme"),
        ("Python 3.12 released with faster startup", "Python"),
        ("Release notes", "Something else entirely"),
        ("Test Page", "Hello World"),
    ],
)
def test_unrelated_h1_does_not_replace_title(build_page, title, h1):
    assert purify(build_page(title, f"<h1>{h1}</h1>")).title == title


def test_heading_of_separator_characters_is_kept(build_page):
    assert purify(build_page("丨丨", "<h1>丨丨</h1>")).title == "丨丨"


def test_heading_replaces_title_of_separators(build_page):
    assert purify(build_page(" | ", "<h1>The ferry is back</h1>")).title == "The ferry is back"


@pytest.mark.parametrize("title", ["Page 7", "Test page", "About us", "测试页面"])
@pytest.mark.parametrize("body", ["hello world again", "<p>Welcome to our website</p>"])
def test_plain_text_does_not_replace_short_title(build_page, title, body):
    assert purify(build_page(title, body)).title == title


def test_sentence_is_no_title():
    assert purify("<p>Nothing but a few words, and no heading at all.</p>").error == "no_title"


def test_name_is_not_cut_inside_word(build_page):
    result = purify(build_page("HttpSocket (Kit 2)", "<h3>Socket</h3><h1>Class HttpSocket</h1>"))
    assert "HttpSocket" in result.title


def test_removed_lists_parts_in_order(build_page):
    result = purify(build_page("候鸟为什么不会迷路_科普频道_示例网", "<h1>候鸟为什么不会迷路</h1>"))
    assert result.removed == ["科普频道", "示例网"]
    assert result.confidence >= 0.9


def test_dash_that_opens_quotation_stays(build_page):
    title = "– Vi gir oss ikke før broen er åpnet igjen"
    assert purify(build_page(title, f"<h1>{title}</h1>")).title == title


SVG = "<svg><title>share</title><path/></svg>"


@pytest.mark.parametrize("filler", ["", MENU + "<h1>Menu</h1>"])
@pytest.mark.parametrize(
    ("html", "raw"),
    [
        (f"<title>Menu</title><body>{SVG}", "Menu"),
        (f"<body>{SVG}<title>Menu</title>", "Menu"),
        (f"<body>{SVG}", None),
        ("<title>Menu</title><title>Second</title>", "Menu"),
        ("<!-- <title>Old</title> --><title>Menu</title>", "Menu"),
        ("<script>x = '<title>Other</title>'</script><title>Menu</title>", "Menu"),
        ("<TITLE lang=en>\n  Lunch \t menu\n</TITLE>", "Lunch menu"),
        ("<title>The <b> element</title>", "The <b> element"),
    ],
)
def test_raw_title_equals_document_title(html, raw, filler):
    assert purify(html + filler).raw_title == raw


@pytest.mark.parametrize(
    "before",
    [
        "<head></head><body><h1>Late news</h1>" + PROSE * 5000,
        "<head><script>" + "var a = 1;" * 100_000 + "</script>",
    ],
    ids=["streamed", "after a long script"],
)
def test_late_title_is_found(before):
    result = purify(before + "<title>Late news | Example</title>")
    assert (result.raw_title, result.title) == ("Late news | Example", "Late news")


def test_streamed_title_is_complete_at_any_offset():
    for padding in range(16_320, 16_400, 7):
        html = f"<h1>News</h1>{'<p>' + 'x' * padding}<title>Late news from the harbour</title>"
        assert purify(html + PROSE).raw_title == "Late news from the harbour"


def test_entities_escaped_twice_are_undone_in_title_only(build_page):
    result = purify(build_page("Sam&amp;#39;s Bakery"))
    assert (result.raw_title, result.title) == ("Sam&#39;s Bakery", "Sam's Bakery")


def test_entity_displayed_in_heading_is_kept(build_page):
    written = "Writing &amp;lt; in HTML"
    assert purify(build_page(written, f"<h1>{written}</h1>")).title == "Writing &lt; in HTML"


def test_long_headline_is_kept_whole(build_page):
    title = " ".join(f"word{n:03}" for n in range(30)) + "."
    assert len(title) == 240
    assert purify(build_page(f"{title} | Example", f"<h1>{title}</h1>")).title == title


@pytest.mark.parametrize("raw", ["", "微信公众平台"])
@pytest.mark.parametrize(
    "head", [OG("秋天的第一场雨"), "<script>var msg_title = '秋天的第一场雨'.html(false);</script>"]
)
def test_wechat_headlines_come_from_metadata(build_page, raw, head):
    result = purify(build_page(raw, head=head))
    assert (result.title, result.title_source) == ("秋天的第一场雨", "metadata")


@pytest.mark.parametrize("method", ["best", "classic"])
@pytest.mark.parametrize("encoding", ["utf-8", "gbk"])
@pytest.mark.parametrize(
    ("title", "tail"),
    [
        ("10年软件开发教会我最重要的10件事", " - 非技术 - ITeye资讯"),
        ("大学英语四六级本周六开考 909万人参考", "_新浪教育_新浪网"),
    ],
)
def test_classic_examples(build_page, title, tail, encoding, method):
    result = purify(build_page(title + tail, f"<div>{title}</div>").encode(encoding), method=method)
    assert (result.raw_title, result.title) == (title + tail, title)


@pytest.mark.parametrize(
    ("raw", "body", "title"),
    [
        ("C++ (and C) tips | Site", "<p>c++ (AND C) tips</p>", "C++ (and C) tips"),
        ("Absent words | Site", "<p>Other text</p>", "Absent words | Site"),
        ("Hidden words | Site", '<script>"Hidden words"</script>', "Hidden words | Site"),
        ("Hidden words | Site", '<img alt="Hidden words">', "Hidden words | Site"),
        ("Fish &amp; chips - Site", "<p>Fish &amp; chips</p>", "Fish & chips"),
    ],
)
def test_classic_method_uses_visible_text_only(raw, body, title):
    assert purify(f"<title>{raw}</title>{body}", method="classic").title == title
