import pytest

from crawler import UsageError
from crawler.core.options import OPTION_FIELDS, make_options
from crawler.core.rules import TitleRule, load_rules
from crawler.core.url_patterns import make_url_pattern
from tests.running import ROOT


@pytest.fixture
def write_toml(tmp_path):
    def write_text(text):
        (tmp_path / "a.toml").write_text(text, encoding="utf-8-sig", newline="\r\n")
        return str(tmp_path / "a.toml")

    return write_text


def test_more_specific_rule_overrides_each_key(write_toml):
    rules = load_rules(
        write_toml(
            '["*"]\ndelay = 1\nper_host = 2\n'
            '["*.例子.test"]\ndelay = "2s"\nstrip = "【转载】"\n'
            '["News.例子.test"]\nselector = "h2.headline"\n'
        )
    )
    news = rules.get_host_rule("news.xn--fsqu00a.test")
    assert (news.delay, news.per_host) == (2, 2)
    assert (news.title.selector, news.title.strip) == ("h2.headline", ("【转载】",))
    assert rules.get_host_rule("xn--fsqu00a.test").title.selector is None
    assert (rules.get_host_rule("other.test").delay, rules.get_host_rule("other.test").title) == (
        1,
        None,
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('["a.test"]\nselecter = "h1"', r"\[\"a.test\"\].*'selecter'.*'selector'"),
        ('["a.test"]\nselector = "h1["', r"\[\"a.test\"\]: selector: .* not a valid CSS"),
        ('["a.test"]\nclean = "no"', "true or false"),
        ('[a.test]\nselector = "h1"', "in quotes"),
        ('["https://a.test/"]\nclean = false', "expected a host"),
        ('["a.test"]\nclean = false\n["a.test"]\nstrip = "a"', "line 3.*under one heading"),
        ('selector = "h1"', "under a host"),
        ('["*"]\nheaders = {Cookie = "a=1"}', "every host"),
        ('["*/a/*"]\nheaders = {Cookie = "a=1"}', "every host"),
        ('["a.test:81"]\nclean = false', "expected a host"),
        ('["a.test/#/b"]\nclean = false', "expected a host"),
        ('["a.test/a/*"]\ndelay = 1', "for a host, with no path"),
        ('["a.test/a/*"]\ntitle = "A"', "for one URL"),
        ('["a.test"]\ntitle = "A"', "for one URL"),
        ('["a.test/a"]\ntitle = " "', "one line of text"),
        ('["a.test"]\nstrip-regex = "(a"', r"strip-regex: '\(a' is not a valid regular"),
    ],
)
def test_invalid_rule_error_names_pattern_and_key(write_toml, text, message):
    with pytest.raises(UsageError, match=message):
        load_rules(write_toml(text))


@pytest.mark.parametrize(
    ("url", "selector"),
    [
        ("http://a.test/", "host"),
        ("http://a.test/newsletter", "host"),
        ("https://a.test/news/", "news"),
        ("https://a.test:81/news/1?page=2", "news"),
        ("http://a.test/news/sport/1", "sport"),
        ("http://a.test/news/sport/final", "one"),
        ("http://a.test/news/sport/final?b", "sport"),
        ("http://a.test/%e9%80%9a%e7%9f%a5/1.htm", "notice"),
        ("http://a.test/show?id=1", "query"),
        ("http://a.test/showXid=1", "host"),
        ("http://a.test:81/show?id=1", "port"),
        ("http://b.a.test/docs/1", "docs"),
        ("http://a.test/docs/1", "host"),
        ("http://b.test/x.pdf", "pdf"),
        ("http://b.test/news/1", "all"),
        (None, "all"),
    ],
)
def test_pattern_may_include_path(write_toml, url, selector):
    patterns = {
        "one": "https://a.test/news/sport/final",
        "sport": "a.test/news/sport/*",
        "news": "a.test/news/*",
        "notice": "a.test/通知/*.htm",
        "port": "a.test:81/show?id=1",
        "query": "a.test/show?id=1",
        "host": "a.test",
        "docs": "*.a.test/docs/*",
        "pdf": "*/*.pdf",
        "all": "*",
    }
    rules = load_rules(
        write_toml("".join(f'["{p}"]\nselector = "{s}"\n' for s, p in patterns.items()))
    )
    assert rules.get_title_rule(url).selector == selector


@pytest.mark.parametrize(
    "url", ["http://a.test/", "https://例子.test/a*b?c=\\", "http://[::1]:81/["]
)
def test_url_pattern_matches_only_its_url_and_redirect_target(write_toml, url):
    rules = load_rules(write_toml(f'["{make_url_pattern(url)}"]\ntitle = "Fixed"'))
    assert (
        rules.get_title_rule(url).title
        == rules.get_title_rule("http://b.test/", url).title
        == "Fixed"
    )
    assert (
        rules.get_title_rule(url + "x") is rules.get_title_rule(url.replace("*", "x") + "/") is None
    )


def test_changed_rule_changes_digest_of_matching_urls_only(write_toml):
    text = '["a.test/a/*"]\nstrip = "{}"\n["a.test"]\nclean = false\ndelay = {}'
    old, new = (
        load_rules(write_toml(text.format("x", 1))),
        load_rules(write_toml(text.format("y", 2))),
    )
    urls = ["http://a.test/a/1", "http://a.test/b/1", "http://b.test/a/1"]
    assert [old.get_title_rule_digest(url) == new.get_title_rule_digest(url) for url in urls] == [
        False,
        True,
        True,
    ]


@pytest.mark.parametrize(
    ("title", "strip", "expected"),
    [
        ("__future__¶", "¶", "__future__"),
        ("cd -¶", "¶", "cd -"),
        ("The operator |¶", "¶", "The operator |"),
        ("- 5 degrees | (Video) tonight *", "(Video)", "- 5 degrees | tonight *"),
        ("[Ad] --force", "[Ad]", "--force"),
        ("Tides | Daily", "Daily", "Tides"),
        ("Daily: Tides", "Daily", "Tides"),
        ("潮汐表_日报", "日报", "潮汐表"),
        ("Tides", "Tides", "Tides"),
    ],
)
def test_strip_removes_text_and_adjacent_separator(title, strip, expected):
    assert TitleRule(strip=(strip,)).strip_title(title) == (
        expected,
        [strip] * (expected != title),
        [],
    )


def test_timed_out_regex_is_reported_and_others_apply():
    rule = TitleRule(strip_regex=(r"(a|aa)+$", r"\(\d+\)", "x*"))
    assert rule.strip_title("a" * 99 + " (1) b (22)") == (
        "a" * 99 + " b",
        ["(1)", "(22)"],
        ["(a|aa)+$"],
    )


def test_config_file_accepts_command_line_syntax(write_toml):
    config = write_toml('per-host = 2\nrefresh_after = "7d"\ninsecure = true\ntimeout = 2.5')
    options = make_options({"per_host": "3", "insecure": None}, config)
    assert (options.per_host, options.refresh_after) == (3, 7 * 86400)
    assert (options.insecure, options.timeout) == (True, 2.5)


@pytest.mark.parametrize(
    "overrides",
    [{"delay": -1}, {"timeout": 0}, {"retries": 1.5}, {"header": "A: b\r\nC: d"}, {"method": "x"}],
)
def test_invalid_value_error_names_option(overrides):
    with pytest.raises(UsageError, match=f"--{next(iter(overrides))}: expected"):
        make_options(overrides)


def test_every_option_is_documented():
    text = (ROOT / "docs" / "configuration.md").read_text("utf-8")
    assert [name for name in OPTION_FIELDS if f"--{name.replace('_', '-')}" not in text] == []
