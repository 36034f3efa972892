"""Resumed and repeated runs, as far as the deletions that an export sends."""

import json
import signal
from collections import Counter

import pytest

from tests.follow.sites import get_paths, get_title, make_page, make_sitemap, serve_site
from tests.loopback import hang, make_response
from tests.running import posix_only, wait_until

LINKS = {
    "/": ["/hub", "/news"],
    "/hub": ["/hub/a", "/hub/b"],
    "/hub/a": ["/hub/deep"],
    "/news": ["/news/1", "/news/2"],
    **dict.fromkeys(["/hub/b", "/hub/deep", "/news/1", "/news/2"], ()),
}


@pytest.fixture
def site(http_server, cli_runner):
    site = serve_site(http_server, LINKS)
    cli_runner.list([site.url()])
    return site


@pytest.fixture
def crawl_and_export(site, cli_runner):
    """Returns the paths that the index then contains."""
    indexed_paths, state = set(), cli_runner.write("state.jsonl", "")

    def crawl_and_export(*options):
        cli_runner.run("urls.txt", "--follow", "--retries=0", "--max-failure-rate=1", *options)
        flags = ["--since", state, "--save-state=next.jsonl", "--delete", "--max-delete=1"]
        export = cli_runner.run("export", cli_runner.output, "--format=jsonl", *flags)
        (cli_runner.directory / "next.jsonl").replace(cli_runner.directory / state)
        for action in map(json.loads, export.stdout.splitlines()):
            update = indexed_paths.remove if action["action"] == "delete" else indexed_paths.add
            update(action["url"].removeprefix(site.origin))
        return set(indexed_paths)

    return crawl_and_export


@pytest.mark.parametrize(
    ("path", "response"),
    [
        ("/hub", make_response(status=503)),
        ("/hub", make_response(status=403)),
        ("/hub", make_page("Closed for stocktaking", "/", "/news")),
        ("/", lambda request: None),
        ("/robots.txt", make_response(status=500)),
    ],
    ids=["503", "403", "unrecognised-notice", "home-page", "robots-txt"],
)
def test_unreachable_hub_keeps_the_pages_behind_it(site, crawl_and_export, path, response):
    crawl_and_export()
    site.routes[path] = response
    assert crawl_and_export() == crawl_and_export() == set(LINKS)


@pytest.mark.parametrize(
    "response",
    [make_response(status=404), make_response(status=302, location="/")],
    ids=["404", "302"],
)
def test_hub_that_is_missing_once_keeps_the_pages_behind_it(site, crawl_and_export, response):
    crawl_and_export()
    working_hub, site.routes["/hub"] = site.routes["/hub"], response
    assert crawl_and_export() | {"/hub"} == set(LINKS)
    site.routes["/hub"] = working_hub
    assert crawl_and_export() == set(LINKS)


def test_unlinked_page_is_deleted_and_a_removed_one_even_during_an_outage(site, crawl_and_export):
    crawl_and_export()
    site.routes["/news"] = make_page(get_title("/news"), "/news/2")
    assert crawl_and_export() == set(LINKS) - {"/news/1"}
    site.routes |= {"/news": make_page(get_title("/news")), "/hub": make_response(status=503)}
    del site.routes["/news/2"]
    assert crawl_and_export() == set(LINKS) - {"/news/1", "/news/2"}


@pytest.mark.parametrize("option", ["--depth=1", "--max-pages=2"])
def test_cut_crawl_deletes_nothing(crawl_and_export, cli_runner, option):
    crawl_and_export()
    assert crawl_and_export(option) == set(LINKS)
    assert [cut["limit"] for cut in cli_runner.summary()["cuts"]] == [option.partition("=")[0]]


def test_cut_host_blocks_no_deletion_on_other_host(site, crawl_and_export, cli_runner, http_server):
    cli_runner.list([site.url("/"), (other := http_server.site()).url("/")])
    other.routes["/"] = make_page("Archive", *(f"/{number}" for number in range(30)))
    assert "/news/1" in crawl_and_export("--max-pages=15")
    site.routes["/news"] = make_page(get_title("/news"), "/news/2")
    assert "/news/1" not in crawl_and_export("--max-pages=15")
    assert cli_runner.summary()["incomplete_hosts"] == [other.host]


@pytest.mark.parametrize("status", [404, 500])
def test_failed_sitemap_keeps_its_pages(site, crawl_and_export, cli_runner, status):
    site.routes |= {"/sitemap.xml": make_sitemap(site, "/orphan"), "/orphan": make_page("Orphan")}
    crawl_and_export()
    site.routes["/sitemap.xml"] = make_response(status=status)
    assert crawl_and_export() == {*LINKS, "/orphan"}
    assert len(cli_runner.summary()["failed_sitemaps"]) == (status == 500)


def test_links_survive_304_and_refresh_after(site, cli_runner):
    for path, hrefs in LINKS.items():
        page = make_page(get_title(path), *hrefs, etag='"1"')
        site.routes[path] = lambda request, page=page: (
            make_response(status=304) if "if-none-match" in request.headers else page
        )

    def count_statuses(*options):
        return Counter(record["status"] for record in cli_runner.crawl(*options))

    assert count_statuses() == {200: 1}
    assert count_statuses("--follow") == {200: len(LINKS)}  # The first run saved no links.
    assert count_statuses("--follow") == {304: len(LINKS)}
    site.log.clear()
    assert count_statuses("--follow", "--refresh-after=1h").total() == len(LINKS)
    assert site.paths == ["/sitemap.xml"]
    cli_runner.output.with_suffix(".links.sqlite").write_bytes(b"damaged" * 1000)
    assert count_statuses("--follow") == {200: len(LINKS)}


@posix_only
@pytest.mark.parametrize("loses_links", [False, True])
def test_killed_run_resumes_with_nothing_lost_or_repeated(site, cli_runner, loses_links):
    working_page, site.routes["/hub/a"] = site.routes["/hub/a"], hang
    # Classic titles are not held back for reranking.
    process = cli_runner.start("urls.txt", "--follow", "--method=classic")
    wait_until(lambda: cli_runner.count_records() == len(LINKS) - 2)
    process.send_signal(signal.SIGKILL)
    process.wait()
    site.routes["/hub/a"] = working_page
    site.log.clear()
    for path in cli_runner.output.parent.glob("*.links.sqlite*") if loses_links else ():
        path.unlink()
    assert "--follow" in cli_runner.run("urls.txt", code=2).stderr
    records = cli_runner.crawl("--follow", "--method=classic", "--no-probe")
    assert get_paths(site, records) == sorted(LINKS)
    assert max(record["depth"] for record in records) == 3
    assert loses_links or site.paths == ["/hub/a", "/hub/deep", "/sitemap.xml"]


def test_retry_failed_follows_the_links_of_a_recovered_hub(site, cli_runner):
    working_hub, site.routes["/hub"] = site.routes["/hub"], make_response(status=500)
    cli_runner.crawl("--follow", "--retries=0")
    site.routes["/hub"] = working_hub
    assert get_paths(site, cli_runner.crawl("--follow", "--retry-failed")) == sorted(LINKS)
    assert site.paths.count("/news") == 1
