"""Logs, metrics and alerts."""

import json

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.cli.test_interruptions import make_environment
from tests.loopback import get_headline, hang, html, make_response, serve_in_sequence
from tests.running import posix_only, wait_until

METRICS = ("--metrics-file", "run.prom")


def read_metrics(cli_runner):
    path = cli_runner.directory / "run.prom"
    families = text_string_to_metric_families(path.read_text("utf-8") if path.exists() else "")
    return {
        " ".join([each.name.removeprefix("title_crawler_"), *each.labels.values()]): each.value
        for family in families
        for each in family.samples
    }


@posix_only
def test_metrics_and_summary_are_live_and_record_a_signal(http_server, cli_runner):
    site = http_server.site({"/1": make_response(status=404)})
    cli_runner.list([*site.urls(2), http_server.site(default=hang).url()])
    process = cli_runner.start("urls.txt", *METRICS)
    wait_until(lambda: read_metrics(cli_runner).get("records") == 2)
    wait_until(lambda: cli_runner.summary()["records"] == 2)
    expected = {"running": 1, "finished": 0, "pending_urls": 1, "errors http_error": 1}
    assert read_metrics(cli_runner).items() >= expected.items()
    process.terminate()
    assert process.wait(20) == 143
    assert read_metrics(cli_runner).items() >= {"running": 0, "exit_code": 143}.items()


def test_metrics_are_written_when_streaming_and_after_an_error(http_server, cli_runner):
    cli_runner.run(cli_runner.list(http_server.site().urls(2)), "-o", "-", *METRICS)
    assert read_metrics(cli_runner).items() >= {"records": 2, "finished": 1, "exit_code": 0}.items()
    cli_runner.run("absent.txt", *METRICS, code=2)
    assert read_metrics(cli_runner).items() >= {"records": 0, "finished": 0, "exit_code": 2}.items()


@pytest.mark.parametrize("name", ["-", "urls.txt", "output/urls.jsonl", "output/urls.summary.json"])
def test_metrics_file_must_not_be_another_file_of_the_run(cli_runner, run_main, name):
    cli_runner.list(["not a url"])
    assert "--metrics-file" in run_main("urls.txt", "--metrics-file", name, code=2).err


def test_outage_is_named_in_log_summary_metrics_and_report(http_server, cli_runner, run_main):
    healthy, failing = http_server.site(), http_server.site()

    def make_sitemap(root, tag, urls):
        entries = "".join(f"<{tag}><loc>{url}</loc></{tag}>" for url in urls)
        return make_response(f"<{root}>{entries}</{root}>", content_type="application/xml")

    child = healthy.url("/b.xml")
    healthy.routes |= {
        "/index.xml": make_sitemap("sitemapindex", "sitemap", [healthy.url("/a.xml"), child]),
        "/a.xml": make_sitemap("urlset", "url", [healthy.url("/a"), *failing.urls(3)]),
        "/b.xml": make_sitemap("urlset", "url", [healthy.url("/b")]),
    }
    arguments = [healthy.url("/index.xml"), "-o", cli_runner.output, "--retries", 0, *METRICS]
    assert cli_runner.run(*arguments, "--quiet").stderr == ""
    assert read_metrics(cli_runner).items() >= {"failed_hosts": 0, "failed_sitemaps": 0}.items()
    healthy.routes["/b.xml"] = make_response(status=404)
    failing.routes, failing.default = {}, make_response(status=503)
    log = cli_runner.run(*arguments).stderr
    assert f"error: failed host {failing.host}" in log
    assert f"error: failed sitemap {child}: HTTP 404" in log
    assert "--ignore-robots" not in log
    assert list(cli_runner.summary()["failed_hosts"]) == [failing.host]
    expected = {f"alert failed_hosts {failing.host}": 1, f"alert failed_sitemaps {child}": 1}
    assert read_metrics(cli_runner).items() >= expected.items()
    header = run_main("report", cli_runner.output, "-o", "-").out.partition('class="totals"')[0]
    assert failing.host in header
    assert child in header


def test_outage_is_named_without_a_history(http_server, cli_runner):
    failing, missing = (http_server.site(default=make_response(status=code)) for code in (503, 404))
    cli_runner.list([*failing.urls(10), *missing.urls(10), http_server.site().url()])
    log = cli_runner.run("urls.txt", "-o", "-", "--retries", 0, "--quiet").stderr
    [line] = log.splitlines()
    assert line.startswith(f"error: failed host {failing.host}: ")


def test_verbose_logs_each_event_without_secrets_or_controls(http_server, cli_runner):
    site = http_server.site(
        {
            "/robots.txt": make_response(
                "User-agent: *\nDisallow: /private", content_type="text/plain"
            ),
            "/old": make_response(status=301, location="/new", set_cookie="id=hunter2"),
            "/new": serve_in_sequence(make_response(status=502), make_response(html("Tides"))),
        }
    )
    with_password = site.url("/old").replace("://", "://ann:hunter2@")
    cli_runner.list([with_password, site.url("/private\x1b[2J\u202e")])
    cli_runner.write("rules.toml", f'["{site.host}"]\nheaders = {{ X-Key = "hunter2" }}')
    log = cli_runner.run("urls.txt", "-v", "--rules", "rules.toml").stderr
    for expected in (
        f"GET {site.url('/robots.txt')}: HTTP 200",
        f"redirect {site.url('/old')} to {site.url('/new')}",
        f"retry {site.url('/new')}: HTTP 502",
        '"Tides" from title, confidence',
        "change new, url_state live",
        "robots: robots.txt disallows this URL",
    ):
        assert expected in log
    assert [text for text in ("hunter2", "\x1b", "\u202e") if text in log] == []


def test_json_log_includes_output_of_worker_processes(http_server, cli_runner):
    noisy = "import os, sys\nif 'spawn_main' in str(sys.orig_argv): os.write(2, b'raw text\\n')"
    env = make_environment(cli_runner, noisy)
    cli_runner.list([http_server.site().url("/a"), "not a url"])
    cli_runner.write("a.html", html(get_headline("/a")))
    for arguments in (["urls.txt"], ["purify", "a.html"]):
        log = cli_runner.run(*arguments, "-v", "--log-format", "json", env=env).stderr
        entries = [json.loads(line) for line in log.splitlines()]
        assert "raw text" in [entry["message"] for entry in entries]
        assert get_headline("/a") in [entry.get("title") for entry in entries]


@pytest.mark.parametrize(
    "arguments",
    [["urls.txt", "--timeout", "soon"], ["purify"], ["exprot"], ["absent.txt"], ["sync"]],
)
def test_usage_error_is_json(cli_runner, arguments):
    log = cli_runner.run(*arguments, "--log-format=json", code=2).stderr
    assert json.loads(log)["level"] == "error"


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["exprot", "a.jsonl"], "unknown command 'exprot'; the nearest known one is 'export'"),
        (["a.txt", "--log-level", "debug"], "unknown option '--log-level'"),
        (["a.txt", "--concurency=5"], "the nearest known one is '--concurrency'"),
        (["a.txt", "--xyzzy"], "unknown option '--xyzzy' (see --help)"),
    ],
)
def test_unknown_name_gets_only_a_similar_suggestion(run_main, arguments, expected):
    error = run_main(*arguments, code=2).err
    assert expected in error
    assert "--allow-private" not in error


def test_unused_rules_are_named_after_resume_and_after_304(http_server, cli_runner):
    def respond_conditionally(request):
        is_unchanged = "if-none-match" in request.headers
        return (
            make_response(status=304) if is_unchanged else make_response(html("Tides"), etag='"1"')
        )

    site = http_server.site({"/failing/a": make_response(status=404)}, respond_conditionally)
    slow = http_server.site(default=hang)
    cli_runner.list([*map(site.url, ["/good/a", "/stale/a", "/failing/a"]), slow.url()])
    selectors = {"good": "h1", "stale": "h1.old", "failing": "h1", "typo": "h1"}
    tables = [f'["{site.host}/{name}/*"]\nselector = "{css}"' for name, css in selectors.items()]
    options = "--rules", cli_runner.write("rules.toml", "\n".join(tables))
    process = cli_runner.start("urls.txt", *options)
    wait_until(lambda: cli_runner.count_records() == 3)
    process.kill()
    process.wait()
    slow.default = respond_conditionally
    for expected_status in (200, 304):
        log = cli_runner.run("urls.txt", *options).stderr
        assert cli_runner.records()[0]["status"] == expected_status
        assert cli_runner.summary()["unused_rules"] == {
            f"{site.host}/stale/*": "its selector matches on no page",
            f"{site.host}/typo/*": "its pattern matches no URL",
        }
        assert f"unused rule {site.host}/typo/*" in log


def test_purify_names_unused_rules(cli_runner):
    rules = cli_runner.write("rules.toml", '["*"]\nstrip = ["(Video)"]')
    page = cli_runner.write("a.html", html("Tides"))
    log = cli_runner.run("purify", page, "--rules", rules, "-o", "-").stderr
    assert "unused rule *: its strip matches on no page" in log
