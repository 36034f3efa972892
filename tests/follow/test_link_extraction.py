import pytest
from hypothesis import given
from hypothesis import strategies as st

from crawler.core.links import get_page_key
from crawler.core.messages import ExtractionRequest, Response
from crawler.extraction.read import extract_result

PAGE_URL = "https://a.test/docs/page.html?id=1"
SESSION_ID = "0123456789abcdef0123456789abcdef"


def extract_paths(markup, *, encoding="utf-8", robots_tags=(), **settings):
    body = f"<title>A title</title>{markup}".encode(encoding)
    response = Response(200, body, f"text/html; charset={encoding}", robots_tags=robots_tags)
    result = extract_result(ExtractionRequest(response, PAGE_URL, include_links=True, **settings))
    return [url.removeprefix("https://a.test") for url in result.links.get_urls()]


@pytest.mark.parametrize(
    ("href", "expected"),
    [
        ("next.html#top", "/docs/next.html"),
        ("  ../a\nb ", "/ab"),
        ("?id=2", "/docs/page.html?id=2"),
        ("//www.a.test/b", "https://www.a.test/b"),
        ("/b?utm_source=x&amp;id=3&amp;fbclid=y&amp;spm=a.b", "/b?id=3"),
        ("/b;jsessionid=A1B2?PHPSESSID=c3", "/b"),
        (f"/b?t=4&amp;sid={SESSION_ID}", "/b?t=4"),
        ("/talk?sessionid=12", "/talk?sessionid=12"),
        ("/story?sid=12", "/story?sid=12"),
        ("/report.PDF", "/report.PDF"),
        ("/wiki/File:Logo.png", "/wiki/File:Logo.png"),
        ("/wiki/Node.js", "/wiki/Node.js"),
        ("https://ann:secret@a.test/b", "/b"),
        *((href, None) for href in ("#top", "#/route", "", "mailto:a@a.test", "javascript:go()")),
        *((href, None) for href in ("/a.JPG?v=1", "/a.css", "/js/a.js", "/feed/", "/?feed=rss2")),
        *((href, None) for href in ("//b.a.test/", "http://[", "/" + "a" * 3000)),
    ],
)
def test_link_is_resolved_canonicalized_or_dropped(href, expected):
    assert extract_paths(f'<a href="{href}">a</a>') == ([expected] if expected else [])


@pytest.mark.parametrize(
    ("markup", "expected"),
    [
        ('<base href="/other/"><a href="a">', ["/other/a"]),
        ('<base href="https://b.test/"><a href="a">', []),
        ('<a href="/a" rel="noopener NoFollow"></a><a href="/b" rel="next">', ["/b"]),
        ('<meta name="ROBOTS" content="index, nofollow"><a href="/a">', []),
        ('<meta name="title-crawler" content="none"><a href="/a">', []),
        ('<meta name="otherbot" content="nofollow"><a href="/a">', ["/a"]),
        ('<meta name="robots" content="noindex"><a href="/a">', ["/a"]),
        ('<frameset><frame src="/a"></frameset>', ["/a"]),
        (
            '<link rel="next" href="/a"><iframe src="/b"></iframe><area href="/c">',
            ["/a", "/b", "/c"],
        ),
        ('<link rel="stylesheet" href="/a"><img src="/b"><!-- <a href="/c"> -->', []),
        ("<p>text</p>" * 50_000 + '<a href="/last">', ["/last"]),
        (
            f'<a href="/a?sid=a{SESSION_ID}"></a><a href="/a?sid=b{SESSION_ID}">',
            [f"/a?sid=a{SESSION_ID}", f"/a?sid=b{SESSION_ID}"],
        ),
    ],
    ids=range(12),
)
def test_links_of_a_page(markup, expected):
    assert extract_paths(markup) == expected


def test_nofollow_header_applies_only_to_its_agent():
    assert extract_paths('<a href="/a">', robots_tags=("nofollow",)) == []
    assert extract_paths('<a href="/a">', robots_tags=("otherbot: nofollow",)) == ["/a"]


def test_query_is_encoded_in_the_page_encoding():
    paths = extract_paths('<a href="/新闻?tag=新闻">新闻中心的最新消息</a>', encoding="gbk")
    assert paths == ["/%E6%96%B0%E9%97%BB?tag=%D0%C2%CE%C5"]


def test_rendered_page_keeps_hash_routes():
    markup = '<a href="/#/guide"></a><a href="/#/"></a><a href="/b#top">'
    assert extract_paths(markup, is_rendered=True) == ["/", "/#/guide", "/b"]


def test_links_are_extracted_only_on_request():
    assert (
        extract_result(
            ExtractionRequest(Response(200, b'<a href="/a">', "text/html"), PAGE_URL)
        ).links
        is None
    )


def test_page_key_ignores_spelling_but_not_content():
    key = get_page_key("https://a.test/~b/%E6%96%B0?x=1&y=2")
    assert get_page_key("http://www.a.test/%7eb/%e6%96%b0?y=2&utm_term=z&x=1") == key
    assert get_page_key("https://a.test/~b/%E6%96%B0?x=2&y=1") != key
    assert get_page_key("https://a.test/a%2Fb") != get_page_key("https://a.test/a/b")


@given(st.text("ab/.?&=#%;: \n新", max_size=20))
def test_extracting_an_extracted_link_changes_nothing(href):
    for path in extract_paths(f'<a href="{href}">'):
        assert extract_paths(f'<a href="https://a.test{path}">') == [path]
