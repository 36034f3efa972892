"""Records wait for their site's other pages: on a fake clock, and through each entry point."""

import json
import math
import random
from zlib import crc32

from crawler.engine import site_reranker
from crawler.engine.site_reranker import MAX_IDLE_SECONDS, MAX_PENDING_SECONDS, SiteReranker
from tests.loopback import hang, make_response
from tests.running import fetch, posix_only, wait_until
from tests.titles.sites import (
    CHINESE,
    HEADLINES,
    build_constant_title_page,
    build_page,
    extract_page,
)


def add_page(reranker, html, now=0.0, host="a.test"):
    url = f"http://{host}/{crc32(html.encode())}"
    result = extract_page(html, url)
    record = result.to_record()
    record.final_url = url
    return get_titles(reranker.add(host, None, record, result.features, now))


def get_titles(released):
    return [record.title for _, record, _ in released]


def build_notice(headline):
    element = "<dl><dd><b>{}</b></dd></dl>"
    return build_page("通知_青芦一中", headline, element, "青芦一中", "notice")


def build_clear_page(headline):
    return build_page(f"{headline} | Little Marlow", headline, "<h1>{}</h1>", "")


def build_ambiguous_page(headline):
    return build_page("Little Marlow", headline, f"<h3>{{}}</h3><h3>{headline[::-1]}</h3>")


def test_first_dozen_pages_wait_and_later_clear_pages_do_not():
    reranker = SiteReranker()
    released = [add_page(reranker, build_clear_page(text)) for text in HEADLINES]
    assert released == [[]] * 11 + [HEADLINES[:12]] + [[text] for text in HEADLINES[12:]]


def test_second_template_is_compared_with_its_own_pages():
    reranker = SiteReranker()
    pages = [*map(build_constant_title_page, HEADLINES), *map(build_notice, CHINESE)]
    titles = [title for html in pages for title in add_page(reranker, html)]
    assert sorted(titles + get_titles(reranker.release("a.test"))) == sorted(HEADLINES + CHINESE)


def test_titles_do_not_depend_on_arrival_order():
    builders = build_ambiguous_page, build_constant_title_page, build_notice
    pages = [build(f"{text} {n}") for build in builders for text in HEADLINES for n in "ab"]
    outcomes = set()
    for seed in range(4):
        reranker, shuffled = SiteReranker(), random.Random(seed).sample(pages, len(pages))
        titles = [title for html in shuffled for title in add_page(reranker, html)]
        outcomes.add(tuple(sorted(titles + get_titles(reranker.release("a.test")))))
    assert [len(titles) for titles in outcomes] == [len(pages)]


def test_pending_time_is_bounded():
    reranker = SiteReranker()
    add_page(reranker, build_constant_title_page(HEADLINES[0]))
    assert not get_titles(reranker.release_overdue(MAX_IDLE_SECONDS - 1))
    assert get_titles(reranker.release_overdue(MAX_IDLE_SECONDS + 1))
    for number in range(7):
        add_page(reranker, build_constant_title_page(HEADLINES[number]), now=10 * number)
    assert len(get_titles(reranker.release_overdue(MAX_PENDING_SECONDS + 1))) == 7


def test_pending_count_is_bounded(monkeypatch):
    monkeypatch.setattr(site_reranker, "MAX_PENDING_RECORDS", 5)
    reranker, html = SiteReranker(), build_constant_title_page(HEADLINES[0])
    released = [add_page(reranker, html, host=f"h{n}.test") for n in range(8)]
    assert list(map(len, released)) == [0] * 5 + [1] * 3
    assert len(get_titles(reranker.release_overdue(math.inf))) == 5


def serve_pages(http_server, headlines, build=build_constant_title_page):
    routes = {f"/{n}": make_response(build(text)) for n, text in enumerate(headlines)}
    site = http_server.site(routes)
    return site, [site.url(path) for path in routes]


def test_host_with_one_url_never_waits(http_server):
    _, urls = serve_pages(http_server, HEADLINES[:5])
    lone, stuck = http_server.site().url("/a"), http_server.site(default=hang).url("/a")
    records = fetch([*urls, lone, stuck], deadline=1.5, ignore_robots=True)
    assert [record.title for record in records[:5]] == HEADLINES[:5]
    assert [record.url for record in records[5:]] == [lone]


def test_pending_records_are_released_at_deadline(http_server):
    site, urls = serve_pages(http_server, HEADLINES[:5])
    site.routes["/stuck"] = hang
    records = fetch([*urls, site.url("/stuck")], deadline=1.5)
    assert [record.title for record in records] == HEADLINES[:5]


def test_stored_profile_serves_new_url_and_follows_redesign(http_server, cli_runner):
    site, urls = serve_pages(http_server, HEADLINES)
    cli_runner.list(urls[:-1])
    assert [record["title"] for record in cli_runner.crawl()] == HEADLINES[:-1]
    assert {record["change"] for record in cli_runner.crawl()} == {"same"}

    cli_runner.list(urls[-1:])
    assert [record["title"] for record in cli_runner.crawl()] == HEADLINES[-1:]
    text = cli_runner.run("explain", urls[-1], "--results", cli_runner.output).stdout
    assert f"Title       {HEADLINES[-1]}\n" in text
    assert "in 11 of 11 other titles" in text

    for number, text in enumerate(HEADLINES):
        site.routes[f"/{number}"] = make_response(
            build_page(f"Marlow Online: {text}", text, "<h4>{}</h4>", "", "new")
        )
    cli_runner.list(urls)
    assert [record["title"] for record in cli_runner.crawl()] == HEADLINES


@posix_only
def test_kill_loses_no_pending_page(http_server, cli_runner):
    site, urls = serve_pages(http_server, HEADLINES[:6])
    site.routes["/last"] = hang
    process = cli_runner.start(cli_runner.list([*urls, site.url("/last")]))
    wait_until(lambda: len(site.paths) == 7)
    process.kill()
    process.wait()
    site.routes["/last"] = make_response(build_constant_title_page(HEADLINES[6]))
    assert [record["title"] for record in cli_runner.crawl()] == HEADLINES[:7]


def test_saved_sites_in_directories(cli_runner):
    for name, texts, build in [
        ("a", HEADLINES, build_constant_title_page),
        ("b", CHINESE[:8], build_notice),
    ]:
        (cli_runner.directory / "pages" / name).mkdir(parents=True)
        for number, text in enumerate(texts):
            cli_runner.write(f"pages/{name}/{number:02}.html", build(text))
    lines = cli_runner.run("purify", "pages", "-o", "-").stdout.splitlines()
    records = sorted(map(json.loads, lines), key=lambda record: record["url"])
    assert [record["title"] for record in records] == HEADLINES + CHINESE[:8]


def test_title_chosen_alone_is_corrected_once_despite_304(http_server, cli_runner):
    def serve_with_etag(headline):
        html = build_page("Little Marlow", headline)
        full, not_modified = make_response(html, etag='"1"'), make_response(status=304)
        return lambda request: not_modified if "if-none-match" in request.headers else full

    site = http_server.site({f"/{n}": serve_with_etag(text) for n, text in enumerate(HEADLINES)})
    urls = [site.url(f"/{number}") for number in range(len(HEADLINES))]
    outcomes = []
    for url_count in (1, 1, len(urls), len(urls)):
        cli_runner.list(urls[:url_count])
        first = cli_runner.crawl()[0]
        outcomes.append((first["status"], first["title"], first["change"]))
    assert outcomes == [
        (200, "Little Marlow", "new"),
        (304, "Little Marlow", "same"),
        (200, HEADLINES[0], "changed"),
        (304, HEADLINES[0], "same"),
    ]
