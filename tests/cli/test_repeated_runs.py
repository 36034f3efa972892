"""Repeated runs of the command. tests/storage has the many cases; these test the wiring."""

from tests.loopback import get_headline, html, make_response, serve_article


def get_changes(records):
    return [(record["change"], record["previous_title"]) for record in records]


def test_second_run_reports_changes_and_rotates_first(http_server, cli_runner):
    def respond_conditionally(request):
        if request.headers.get("if-none-match") == '"v1"':
            return make_response(status=304)
        return make_response(html(get_headline("0")), etag='"v1"')

    site = http_server.site(
        {"/0": make_response(status=301, location="/new"), "/new": respond_conditionally}
    )
    cli_runner.list(site.urls(4))
    first = cli_runner.crawl()
    site.routes |= {
        "/1": make_response(html("A new headline")),
        "/2": make_response(status=410),
        "/3": make_response(status=500),
    }
    cli_runner.list(site.urls(5))
    second = cli_runner.crawl("--retries", 0)
    assert get_changes(second) == [
        ("same", None),
        ("changed", get_headline("1")),
        ("gone", get_headline("2")),
        ("failed", get_headline("3")),
        ("new", None),
    ]
    assert (second[0]["status"], second[0]["title"]) == (304, get_headline("0"))
    [earlier] = cli_runner.list_rotated_outputs()
    assert cli_runner.records(earlier) == first


def test_retry_failed_refetches_only_transient_errors(http_server, cli_runner):
    site = http_server.site({"/1": make_response(status=404), "/2": make_response(status=502)})
    down = http_server.site({"/robots.txt": make_response(status=500)})
    cli_runner.list([*site.urls(3), down.url(), site.url("/2")])
    cli_runner.crawl("--retries", 0)
    site.routes = down.routes = {"/robots.txt": make_response(status=404)}
    site.log.clear()
    records = cli_runner.crawl("--retry-failed")
    assert [record["error"] for record in records] == [None, "http_error", None, None, None]
    assert site.paths == ["/2"]


def test_directory_of_lists_can_contain_output(http_server, cli_runner):
    cli_runner.list(http_server.site().urls(2))
    for _ in range(2):
        cli_runner.run(".", "-o", cli_runner.output)
    assert get_changes(cli_runner.records()) == [("same", None)] * 2


def test_collapsed_host_is_reported_and_not_exported(http_server, cli_runner):
    walled, open_ = http_server.site(), http_server.site()
    cli_runner.list(walled.urls(10) + open_.urls(10))
    cli_runner.crawl()
    walled.default, walled.routes["/0"] = (
        make_response(html("Become a member today")),
        serve_article,
    )
    assert "is it a wall?" in cli_runner.run("urls.txt").stderr
    assert cli_runner.summary()["collapsed_hosts"] == {walled.host: "Become a member today"}
    piped = cli_runner.output.read_text("utf-8")
    bulk = cli_runner.run("export", "-", "--format", "bulk", input=piped).stdout
    assert len(bulk.splitlines()) == 2 * 11
    assert "member" not in bulk
