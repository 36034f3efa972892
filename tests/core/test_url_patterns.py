import pytest

from crawler import UsageError
from crawler.core.options import make_options
from crawler.core.url_patterns import UrlFilter


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("http://a.test/docs/1", True),
        ("https://www.a.test:81/%e9%80%9a%e7%9f%a5/1.htm", True),
        ("http://a.test/docs/1.pdf", False),
        ("http://a.test/docs/1?print=1", False),
        ("http://a.test/blog/1", False),
        ("http://b.test/docs/1", False),
        ("not a URL", False),
    ],
)
def test_filter_requires_an_include_match_and_no_exclude_match(url, expected):
    include, exclude = ["A.test/docs/*", "*.a.test/通知/*"], ["*/*.pdf", "*/*?print=*"]
    options = make_options({"include": include, "exclude": exclude})
    assert UrlFilter(options.include, options.exclude).allows_url(url) is expected


def test_empty_filter_allows_every_url():
    assert UrlFilter((), ()).allows_url("not a URL")


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"exclude": "/tag/*"}, r"--exclude: expected a host .* not '/tag/\*'"),
        ({"depth": 2}, "--depth needs --follow"),
        ({"max_pages": 2}, "--max-pages needs --follow"),
    ],
)
def test_invalid_link_option_is_named(overrides, message):
    with pytest.raises(UsageError, match=message):
        make_options(overrides)
