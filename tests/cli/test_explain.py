"""`explain`: failing URLs, and the rules that --title derives."""

import shutil
import tomllib

import pytest

from crawler.cli.explain.fetching import MAX_SIBLINGS
from crawler.cli.explain.proposals import is_section, list_patterns
from crawler.cli.explain.rules_file import add_rule
from crawler.cli.explain.suggestion import RuleDeriver
from crawler.core.messages import ExtractionRequest, Response
from crawler.core.rules import Rules
from tests.cli.test_interruptions import make_environment
from tests.loopback import PROSE, html, make_response
from tests.running import posix_only

TOPICS = ["Owls", "Tides", "Bridges", "Lanterns", "Orchards"]


def make_notice(topic, links=""):
    """The extractor chooses the reference, and the user expects the subject."""
    subject = f'<span class="subject">All about {topic}</span><p class="section">News</p>'
    return html(f"Notice {topic[::-1]}") + subject + links


def derive_rule(title, pages, rules=None):
    requests = [
        ExtractionRequest(Response(body=page.encode()), f"https://a.test{path}")
        for path, page in pages.items()
    ]
    return RuleDeriver(title, requests, Rules(rules or {})).derive_rule()


def test_pattern_widens_across_dates_but_not_beyond_the_section():
    pages = {f"/news/202{n}/1.html": make_notice(topic) for n, topic in enumerate(TOPICS)}
    rule = derive_rule("All about Owls", pages | {"/blog/1.html": make_notice("Ferries")})
    assert (rule.pattern, rule.keys) == ("a.test/news/*", {"selector": "span.subject"})
    assert [change.new_title for change in rule.changes] == [f"All about {x}" for x in TOPICS]


@pytest.mark.parametrize("title", ["News", "Harbour Gazette", "Not in the page"])
def test_title_that_siblings_would_share_gets_a_rule_for_one_url(title):
    rule = derive_rule(title, {f"/news/{topic}": make_notice(topic) for topic in TOPICS})
    assert rule.pattern == "a.test/news/Owls"
    assert [change.new_title for change in rule.changes] == [title]


def test_rule_does_not_change_siblings_that_lack_the_fault():
    outlier = (
        f'<title>Draft</title><span class="subject">All about Owls</span><h2>Draft</h2>{PROSE}'
    )
    pages = {"/news/Owls": outlier} | {f"/news/{x}": make_notice(x) for x in TOPICS[1:]}
    rule = derive_rule("All about Owls", pages)
    assert rule.pattern == "a.test/news/Owls"
    assert "would change" in rule.rejection


def test_section_numbers_are_stripped_by_regex_and_existing_strips_stay():
    pages = {f"/doc/{x}": html(f"{n}.1{n}. On {x} (draft)") for n, x in enumerate(TOPICS, 1)}
    rules = {"a.test": {"selector": "h1", "strip_regex": (r" \(draft\)",)}}
    rule = derive_rule("On Owls", pages, rules)
    assert [change.new_title for change in rule.changes] == [f"On {x}" for x in TOPICS]


def test_hash_route_gets_no_fixed_title():
    assert derive_rule("Inbox", {"/#/inbox": html("Mail")}) is None


def test_patterns_go_from_one_url_to_its_host():
    patterns = list_patterns("https://a.test/bbs/2024/thread-7.php?page=2")
    assert [(pattern.removeprefix("a.test"), is_section(pattern)) for pattern in patterns] == [
        ("/bbs/2024/thread-7.php?page=2", False),
        ("/bbs/2024/thread-7.php?*", True),
        ("/bbs/2024/thread-*", False),
        ("/bbs/2024/*", False),
        ("/bbs/*", True),
        ("/*", True),
    ]


def test_existing_table_is_updated_under_its_own_spelling():
    old = '# Mine\n["https://A.test/新闻/*"]  # Why\nstrip_regex = ["a"]\nclean = false\n'
    old += '["b.test"]\n'
    keys = {"strip_regex": ("it's \\d",), "selector": "h1"}
    new = add_rule(old, "a.test/%E6%96%B0%E9%97%BB/*", keys)
    assert new.startswith('# Mine\n["https://A.test/新闻/*"]  # Why\n')
    expected = {"strip_regex": ["it's \\d"], "clean": False, "selector": "h1"}
    assert tomllib.loads(new) == {"https://A.test/新闻/*": expected, "b.test": {}}


def test_saved_rule_fixes_the_next_crawl(http_server, cli_runner):
    links = "".join(f'<a href="{name}">more</a>' for name in [*TOPICS, "private"])
    routes = {f"/news/{topic}": make_response(make_notice(topic, links)) for topic in TOPICS}
    robots = make_response("User-agent: *\nDisallow: /news/private", content_type="text/plain")
    site = http_server.site(routes | {"/robots.txt": robots})
    arguments = [
        "explain",
        site.url("/news/Owls"),
        "--title",
        "All about Owls",
        "--rules",
        "r.toml",
    ]
    preview = cli_runner.run(*arguments).stdout
    assert "5 titles would change" in preview
    assert "+ All about Tides" in preview
    assert "/news/private" not in site.paths
    rules_path = cli_runner.directory / "r.toml"
    assert not rules_path.exists()
    cli_runner.run(*arguments, "--save")
    rules_path.chmod(0o600)
    mode = rules_path.stat().st_mode
    cli_runner.run(*arguments, "--save")
    assert tomllib.loads(rules_path.read_text()) == tomllib.loads(preview)
    assert rules_path.stat().st_mode == mode
    cli_runner.list(map(site.url, routes))
    titles = [record["title"] for record in cli_runner.crawl("--rules", "r.toml")]
    assert titles == [f"All about {topic}" for topic in TOPICS]


def test_siblings_come_from_results_and_are_bounded(http_server, cli_runner):
    site = http_server.site(default=lambda request: make_response(make_notice(request.path[1:])))
    cli_runner.list(site.urls(2 * MAX_SIBLINGS))
    cli_runner.crawl()
    site.log.clear()
    options = "--title", "All about 7", "--results", cli_runner.output
    output = cli_runner.run("explain", site.url("/7"), *options).stdout
    assert f"and {MAX_SIBLINGS} sibling pages" in output
    assert len(site.paths) == MAX_SIBLINGS + 1
    assert len(output.splitlines()) <= 24


def test_failing_url_shows_each_hop_and_its_headers(http_server, cli_runner):
    redirect = make_response(status=302, location="/b", set_cookie="id=hunter2", x_cache="MISS")
    site = http_server.site({"/a": redirect}, make_response(status=403, x_reason="bot \x9b2J"))
    result = cli_runner.run("explain", site.url("/a").replace("://", "://ann:hunter2@"), code=1)
    first, second = result.stdout.lower().split(f"get {site.url('/b')}: http 403")
    assert f"get {site.url('/a')}: http 302" in first
    assert "x-cache: miss" in first
    assert "x-reason: bot" in second
    assert "hunter2" not in result.stdout + result.stderr
    assert "\x9b" not in result.stdout


@posix_only
def test_file_that_crashes_the_parser_is_reported(cli_runner):
    env = make_environment(
        cli_runner,
        "import os, crawler.extraction.read as module\n"
        "real = module.extract_result\n"
        "module.extract_result = lambda x: "
        "os._exit(9) if b'crash' in x.response.body else real(x)\n",
    )
    name = cli_runner.write("a.html", html("crash"))
    assert "parser_crash" in cli_runner.run("explain", name, code=1, env=env).stderr


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_render_explains_the_rendered_page(http_server, cli_runner):
    script = f"document.title = 'Tides | Sea'; app.innerHTML = '<h1>Tides</h1>{PROSE}'"
    site = http_server.site(
        default=make_response(f'<body><div id="app"></div><script>{script}</script>')
    )
    assert "Title       Tides\n" in cli_runner.run("explain", site.url("/a"), "--render").stdout


@pytest.mark.parametrize(
    ("options", "expected"),
    [(["--save"], "--rules"), (["--title", " "], "empty"), (["--title", "Sea"], "--url")],
)
def test_incomplete_options_are_rejected(cli_runner, run_main, options, expected):
    name = cli_runner.write("a.html", html("Tides"))
    assert expected in run_main("explain", name, *options, code=2).err
