"""Sitemaps and feeds through the `crawl` and `export` commands, over consecutive runs."""

import json

import pytest

from tests.loopback import get_headline, hang, html, make_response, serve_article, serve_in_sequence
from tests.running import wait_until


def make_sitemap(root, item, urls):
    items = "".join(f"<{item}><loc>{url}</loc></{item}>" for url in urls)
    return make_response(f"<{root}>{items}</{root}>", content_type="application/xml")


def make_urlset(urls):
    return make_sitemap("urlset", "url", urls)


def crawl_and_export(cli_runner, *arguments):
    """Return the crawl's standard error and summary, and the actions since the previous run."""
    stderr = cli_runner.run(*arguments, "-o", cli_runner.output).stderr
    since = [("--since", path, "--delete") for path in cli_runner.list_rotated_outputs()[-1:]]
    export = cli_runner.run(
        "export", cli_runner.output, "--format", "bulk", *sum(since, ()), "-o", "-"
    )
    keys = [next(iter(json.loads(line))) for line in export.stdout.splitlines()]
    summary = json.loads(cli_runner.output.with_suffix(".summary.json").read_bytes())
    return stderr, summary, [key for key in keys if key in ("update", "delete")]


def test_failed_sitemap_is_reported_and_deletes_nothing(http_server, cli_runner):
    def respond(request):
        if "if-none-match" in request.headers:
            return make_response(status=304)
        return make_response(html(get_headline(request.path) + " (Video)"), etag='"1"')

    site = http_server.site(default=respond)
    news, docs = ([site.url(f"/{part}/{name}") for name in "abc"] for part in ("news", "docs"))
    site.routes |= {
        "/robots.txt": make_response(
            f"Sitemap: {site.url('/index.xml')}", content_type="text/plain"
        ),
        "/index.xml": make_sitemap("sitemapindex", "sitemap", ["/moved.xml", "/docs.xml"]),
        "/moved.xml": make_response(status=301, location="/news.xml"),
        "/news.xml": serve_in_sequence(make_response(status=503), make_urlset(news)),
        "/docs.xml": serve_in_sequence(
            make_urlset(docs), make_response(status=404), make_urlset(docs[:2])
        ),
    }
    root = site.url("/robots.txt")
    assert crawl_and_export(cli_runner, root)[2] == ["update"] * 6
    assert [record["url"] for record in cli_runner.records()] == news + docs

    cli_runner.write("rules.toml", f'["{site.host}/news/*"]\nstrip = "(Video)"')
    stderr, summary, actions = crawl_and_export(cli_runner, root, "--rules", "rules.toml")
    failure = {"list": root, "url": site.url("/docs.xml"), "cause": "HTTP 404"}
    assert (summary["failed_sitemaps"], actions) == ([failure], ["update"] * 3)
    assert failure["url"] in stderr
    assert [record["status"] for record in cli_runner.records()] == [200] * 3 + [304] * 3

    assert crawl_and_export(cli_runner, root, "--rules", "rules.toml")[2] == ["delete"]


@pytest.mark.parametrize("is_local", [True, False])
def test_article_that_drops_off_a_feed_is_not_deleted(http_server, cli_runner, is_local):
    site = http_server.site()
    location = "feed.xml" if is_local else site.url("/feed.xml")
    for urls in (site.urls(4), site.urls(5)[1:]):
        feed = f"<rss>{''.join(f'<item><link>{url}</link></item>' for url in urls)}</rss>"
        site.routes["/feed.xml"] = make_response(feed)
        cli_runner.write("feed.xml", feed)
        _, summary, actions = crawl_and_export(cli_runner, location)
    assert (actions, summary["feeds"], summary["incomplete_lists"]) == (["update"], [location], [])


def test_killed_run_resumes_from_its_snapshot(http_server, cli_runner):
    site = http_server.site({"/1": serve_in_sequence(hang, serve_article)})
    site.routes["/map.xml"] = serve_in_sequence(
        make_urlset(site.urls(2)), make_urlset([site.url("/other")])
    )
    command = [site.url("/map.xml").replace("//", "//ann:secret@"), "-o", cli_runner.output]
    process = cli_runner.start(*command)
    wait_until(lambda: "/1" in site.paths)
    process.kill()
    stderr = process.communicate()[1] + cli_runner.run(*command).stderr
    assert [record["title"] for record in cli_runner.records()] == [get_headline(n) for n in "01"]
    [request] = [request for request in site.log if request.path == "/map.xml"]
    assert request.headers["authorization"] == "Basic YW5uOnNlY3JldA=="
    assert "secret" not in stderr
    assert not any(b"secret" in path.read_bytes() for path in cli_runner.output.parent.iterdir())


def test_public_sitemap_cannot_lead_to_a_private_address(http_server, cli_runner):
    private = http_server.site()
    children = ["/pages.xml", "/moved.xml", private.url("/map.xml")]
    routes = {
        "/map.xml": make_sitemap("sitemapindex", "sitemap", children),
        "/pages.xml": make_urlset([private.url("/admin"), "http://example.com/a"]),
        "/moved.xml": make_response(status=302, location=private.url("/map.xml")),
    }
    proxy = http_server.site(routes)
    result = cli_runner.run("http://example.com/map.xml", "--proxy", proxy.origin, "-o", "-")
    records = sorted(map(json.loads, result.stdout.splitlines()), key=lambda it: it["line"])
    assert [record["error"] for record in records] == ["private_address", None]
    assert private.log == []
