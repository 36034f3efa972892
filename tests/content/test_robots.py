import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from crawler.content.robots import MAX_ROBOTS_BYTES, get_product_token, parse_robots

ORIGIN = "http://example.test"


def is_allowed(body, path):
    body = body.encode() if isinstance(body, str) else body
    return parse_robots(body, "title-crawler").allows(ORIGIN + path)


@pytest.mark.parametrize(
    ("pattern", "matching_paths", "other_paths"),
    [
        (b"/tag/%B9%DC%C0%ED", ["/tag/%b9%dc%c0%ed/1"], ["/tag/%D0%C2%CE%C5"]),
        ("/管理".encode("gbk"), ["/%B9%DC%C0%ED"], ["/%D0%C2%CE%C5", "/%E7%AE%A1%E7%90%86"]),
        ("/管理".encode(), ["/%E7%AE%A1%E7%90%86", "/管理"], ["/%B9%DC%C0%ED"]),
        (b"/\x81\x40\x85\x5c", ["/%81%40%85%5C"], ["/%81%41"]),
        (b"/%62%61z", ["/baz", "/b%61z"], ["/BAZ"]),
        (b"/a/b", ["/a/b", "/a/bc"], ["/a%2Fb", "/a"]),
        (b"/a%2fb", ["/a%2Fb"], ["/a/b", "/a%252Fb"]),
        (b"/a?to=https://b", ["/a?to=https%3A%2F%2Fb", "/a?to=https://b"], ["/a%3Fto=https://b"]),
        (b"/a-%2A.html", ["/a-*.html"], ["/a-b.html"]),
        (b"/a-%24", ["/a-$"], ["/a-"]),
        (b"/a$b", ["/a$b"], ["/a"]),
        (b"/*.gif$", ["/a.gif", "/a.gif/b.gif"], ["/a.gif?b", "/a.gifs"]),
        (b"/$", ["/", ""], ["/a", "/?"]),
        (b"*?", ["/a?", "/?b"], ["/a", "/a#?"]),
        (b"/a # comment", ["/a"], ["/b"]),
        (b"/", ["/", "/robots.txt.old"], ["/robots.txt"]),
        (b"", [], ["/"]),
    ],
)
def test_patterns_match_by_octets(pattern, matching_paths, other_paths):
    body = b"User-agent: *\nDisallow: " + pattern
    assert [path for path in matching_paths + other_paths if is_allowed(body, path)] == other_paths


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("User-agent: title\nDisallow: /", True),
        ("User-agent: title-crawler-news\nDisallow: /", True),
        ("User-agent: Title-Crawler/2.0.0\nDisallow: /", False),
        ("User-agent: title-crawler\nCrawl-delay: 1\nUser-agent: b\nDisallow: /", False),
        ("User-agent: title-crawler\nSitemap: /s\n\nUser-agent: b\nDisallow: /", False),
        ("User-agent: title-crawler\nDisallow:\nUser-agent: *\nDisallow: /", True),
        ("User-agent: *\nDisallow: /\nUser-agent: title-crawler", True),
        ("User-agent: *\nAllow: /\nUser-agent: b\nAllow: /\nUser-agent: *\nDisallow: /a", False),
        ("Disallow: /\nUser-agent: *", True),
        ("\ufeffUSER-AGENT : *\r  disallow:/\r", False),
        ("useragent *\nDissallow /", False),
        ("<html><body>Not found", True),
    ],
)
def test_group_selection(body, expected):
    assert is_allowed(body, "/a") == expected


@given(
    st.lists(st.tuples(st.from_regex(r"/[ab/*]{0,5}\$?", fullmatch=True), st.booleans())),
    st.from_regex(r"/[ab/]{0,6}", fullmatch=True),
)
def test_longest_pattern_wins_and_allow_breaks_ties(rules, path):
    lines = [f"{'Allow' if allow else 'Disallow'}: {pattern}" for pattern, allow in rules]
    matches = [
        (len(text), allow) for text, allow in rules if re.match(text.replace("*", ".*"), path)
    ]
    expected = max(matches, default=(0, True))[1]
    assert is_allowed("\n".join(["User-agent: *", *lines]), path) == expected


@pytest.mark.parametrize(("kept_length", "expected"), [(11, True), (17, True), (18, False)])
def test_partial_line_at_size_limit_is_dropped(kept_length, expected):
    start = b"User-agent: *\n".ljust(MAX_ROBOTS_BYTES - kept_length - 1, b"#") + b"\n"
    body = (start + b"Disallow: /drafts/\nDisallow: /")[: MAX_ROBOTS_BYTES + 1]
    assert (is_allowed(body, "/a"), is_allowed(body, "/drafts/a")) == (True, expected)


@pytest.mark.parametrize(
    ("value", "expected"), [("2.5", 2.5), ("nan", 0), ("inf", 0), ("-1", 0), ("", 0)]
)
def test_crawl_delay_applies_to_preceding_agents(value, expected):
    body = f"User-agent: slow\nCrawl-delay: 60\n\nUser-agent: *\nCrawl-delay: {value}"
    assert parse_robots(body.encode(), "title-crawler").crawl_delay == expected


def test_sitemaps_are_deduplicated_and_keep_their_octets():
    body = "Sitemap: http://a.test/新.xml\nUser-agent: b\nsitemap:/b.xml\nSitemap: /b.xml"
    sitemaps = parse_robots(body.encode("gbk"), "*").sitemaps
    assert sitemaps == ["http://a.test/%D0%C2.xml", "/b.xml"]


def test_wildcards_do_not_backtrack():
    assert is_allowed("User-agent: *\nDisallow: /" + "*a" * 5000 + "*b", "/" + "a" * 30_000)


def test_url_above_match_cost_limit_is_disallowed():
    body = "User-agent: *\n" + "".join(f"Disallow: /*a{index}b\n" for index in range(1000))
    assert (is_allowed(body, "/" + "a" * 2000), is_allowed(body, "/" + "a" * 30_000)) == (
        True,
        False,
    )


@pytest.mark.parametrize("user_agent", ["bot/1.0", "Mozilla/5.0 (compatible; bot/1.0; +http://a)"])
def test_product_token(user_agent):
    assert get_product_token(user_agent) == "bot"
