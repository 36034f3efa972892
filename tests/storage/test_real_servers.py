"""The command against loopback servers, then its export. One list holds every scenario."""

import secrets
import sqlite3
from contextlib import closing
from pathlib import Path

from crawler.storage.history import get_history_path
from tests.loopback import PROSE, get_headline, hang, make_response, serve_article
from tests.running import wait_until
from tests.storage.simulated_crawl import load_export

NOT_FOUND = make_response(status=404)
NEWS = [f"/news/{number}" for number in range(8)]


def make_page(headline, text=PROSE * 4, **headers):
    return make_response(
        f"<title>{headline} | Gazette</title><h1>{headline}</h1><p>{text}", **headers
    )


def make_redirect(location, status=302):
    return make_response(status=status, location=location)


def make_token_wall(request):
    return make_page("The reading room", f"{PROSE * 4} Reference {secrets.token_hex(8)}")


def test_index_over_three_runs(http_server, cli_runner):
    expected = [{}, {}, {}]  # The titles after each run.
    urls, changes = [], []

    def add_site(routes, default=NOT_FOUND, paths=NEWS):
        """Each path starts as an article. `routes` and `default` apply from the second run."""
        site = http_server.site({path: make_page(get_headline(path)) for path in paths}, NOT_FOUND)
        urls.extend(map(site.url, paths))
        for titles in expected:
            titles.update({site.url(path): get_headline(path) for path in paths})
        changes.append((site, routes, default))
        return site

    def expect_title(site, path, title, first_run):
        for titles in expected[first_run:]:
            titles[site.url(path)] = title

    section = make_page("Latest news")
    for target in ("/", "/news/", "/search?notfound=1", "/404.html", "/nl/"):
        site = add_site({NEWS[0]: make_redirect(target), target.partition("?")[0]: section})
        expect_title(site, NEWS[0], None, 2)
    catch_all = make_page("Tämä on tyhjä paikka", "Kokeile jotakin muuta osoitetta.")
    expect_title(add_site({NEWS[0]: catch_all}, catch_all), NEWS[0], None, 2)
    site = add_site({"/robots.txt": make_response("User-agent: *\nDisallow: /news/0")})
    expect_title(site, NEWS[0], None, 2)
    add_site({"/": section} | dict.fromkeys(NEWS, make_redirect("/?error=maintenance", 307)))
    add_site(
        {"/it/": make_redirect("/en/"), "/en/": make_page(get_headline("/it/"))}, paths=["/it/"]
    )
    closure = " is shut until further notice." * 8
    site = add_site({path: make_page("Public notice", path + closure) for path in NEWS[:5]})
    for path in NEWS[:5]:
        expect_title(site, path, "Public notice", 2)
    edited = make_page("A new headline")

    def ignore_slug(request):
        return edited if request.path.startswith("/p/7/") else NOT_FOUND

    site = add_site({"/p/7/tides": edited}, ignore_slug, ["/p/7/tides"])
    expect_title(site, "/p/7/tides", "A new headline", 1)
    no_probe_rules = make_response("User-agent: *\nAllow: /news/0$\nDisallow: /")
    restricted = add_site({NEWS[0]: edited, "/robots.txt": no_probe_rules}, paths=NEWS[:1])
    expect_title(restricted, NEWS[0], "A new headline", 1)
    healthy = add_site({})
    add_site(dict.fromkeys(NEWS[:4], make_token_wall))

    walled = http_server.site(default=make_token_wall)
    urls += walled.urls(30)
    gallery_paths = [f"/photos/harbour/{number}" for number in range(24)]
    gallery = http_server.site(default=NOT_FOUND)
    for path in gallery_paths:
        gallery.routes[path] = make_page("The harbour at dawn", f"<img src={path}.jpg>Boats leave.")
        urls.append(gallery.url(path))
        expect_title(gallery, path, "The harbour at dawn", 1)

    cli_runner.list(urls)
    index, state = {}, cli_runner.output.parent.with_name("0.state")
    state.touch()
    for run, titles in enumerate(expected, 1):
        cli_runner.crawl()
        arguments = ["--since", str(state), "--delete", "--max-delete", "1", "--save-state"]
        state = state.with_stem(str(run))
        actual = load_export(index, cli_runner.output, *arguments, str(state))
        assert actual == {url: title for url, title in titles.items() if title}
        for site, routes, default in changes:
            site.routes |= routes
            site.default = default
    assert sorted(healthy.paths) == sorted(NEWS * 3)
    assert restricted.paths == NEWS[:1] * 3
    assert len(walled.paths) == 3 * 31


def test_page_that_left_feed_is_checked_until_it_is_gone(http_server, cli_runner):
    site, index = http_server.site(), {}
    state = cli_runner.output.parent.with_name("loaded.state")
    state.touch()

    def run_crawl(numbers):
        items = "".join(f"<item><link>{site.url(f'/{each}')}</link></item>" for each in numbers)
        site.routes["/feed"] = make_response(f"<rss><channel>{items}</channel></rss>")
        site.log.clear()
        cli_runner.run(site.url("/feed"), "-o", cli_runner.output)
        arguments = "--since", str(state), "--delete", "--max-delete", "1", "--save-state"
        titles = load_export(index, cli_runner.output, *arguments, f"{state}.next")
        Path(f"{state}.next").replace(state)
        return {url.removeprefix(site.origin) for url in titles}, set(site.paths) - {"/feed"}

    def age_history():
        with closing(sqlite3.connect(get_history_path(cli_runner.output))) as database, database:
            database.execute("UPDATE pages SET tried_at = '2020', generation = generation - 9")

    run_crawl([0, 1, 2])
    site.routes["/0"] = NOT_FOUND
    assert run_crawl([2]) == ({"/0", "/1", "/2"}, {"/2"})
    age_history()
    assert run_crawl([2]) == ({"/1", "/2"}, {"/0", "/1", "/2"})
    age_history()
    assert run_crawl([2]) == ({"/1", "/2"}, {"/1", "/2"})


def test_hanging_hosts_do_not_starve_healthy_ones(http_server, cli_runner):
    hanging = [http_server.site({"/robots.txt": hang}) for _ in range(4)]
    healthy = http_server.site(default=serve_article)
    for run in range(8):  # Each run starts two hosts, and brings new URLs on the hanging ones.
        urls = [site.url(f"/{run}/{number}") for site in hanging for number in range(3)]
        cli_runner.list([*urls, healthy.url("/1")])
        process = cli_runner.start("urls.txt", "--deadline", 600, "--concurrency", 2)
        wait_until(lambda: sum(len(site.log) for site in hanging) >= 2 * (run + 1))  # noqa: B023
        process.terminate()
        process.communicate()
        if len(healthy.paths) == 2:
            break
    assert healthy.paths == ["/1", "/1"]


def test_summary_counts_are_live(http_server, cli_runner):
    site = http_server.site({"/0": NOT_FOUND, "/1": hang})
    cli_runner.list(site.urls(2))
    cli_runner.start("urls.txt")
    wait_until(cli_runner.count_records)
    wait_until(lambda: cli_runner.summary()["records"])
    summary = cli_runner.summary()
    assert (summary["errors"], summary["finished"]) == ({"http_error": 1}, False)
