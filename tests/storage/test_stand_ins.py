"""A stand-in never replaces a good title, and a real change always does."""

import pytest

from crawler import Record
from crawler.engine import change_detector
from crawler.storage import output
from crawler.storage.summary import get_summary_path
from tests.storage.simulated_crawl import (
    NOT_FOUND,
    SimulatedCrawler,
    get_titles,
    load_export,
    make_article,
    make_page,
    make_redirect,
    make_urls,
    make_wall,
    make_word,
)

NEWS = make_urls("news.example.com", 30)
SUBDOMAINS = [url for n in range(12) for url in make_urls(f"s{n}.example.com", 4)]
HOME_PAGES = [f"http://site{n}.com/" for n in range(8)]


def get_number(url):
    return int(url.rpartition("/")[2] or 0)


def make_token_wall(url, length=120, **fields):
    return make_wall(text=make_word(url), length=length, **fields)


WALLS = {
    "identical": (NEWS, lambda url: make_wall()),
    "long": (NEWS[:5], lambda url: make_wall(length=5000)),
    "two URLs": (NEWS[:2], lambda url: make_wall()),
    "two URLs, one paragraph": (NEWS[:2], lambda url: make_wall(length=500)),
    "three URLs, long": (NEWS[:3], lambda url: make_wall(length=5000)),
    "ten languages": (NEWS, lambda url: make_wall("Wall " + "abcdefghij"[get_number(url) % 10])),
    "long with a token": (NEWS, lambda url: make_token_wall(url, 5000 + get_number(url) % 30)),
    "teaser, low confidence": (
        NEWS,
        lambda url: make_token_wall(url, 900 * (get_number(url) % 30), confidence=0.4),
    ),
    "teaser": (NEWS, lambda url: make_token_wall(url, 700 + 20 * (get_number(url) % 30))),
    "number in title": (NEWS, lambda url: make_wall(f"Number {get_number(url) + 500} in line")),
    "own path in title": (
        NEWS,
        lambda url: make_wall(f"Sign in to see /{get_number(url)}", length=900),
    ),
    "redirect": (NEWS, lambda url: make_redirect("http://gate.example.com/", make_wall())),
    "subdomains": (SUBDOMAINS, lambda url: make_wall(length=2000)),
    "subdomains with a token": (SUBDOMAINS, lambda url: make_token_wall(url, 2000)),
    "named subdomains": (SUBDOMAINS, lambda url: make_wall("Join " + make_word(url[:12]))),
    "unrelated sites": (HOME_PAGES, lambda url: make_wall(length=2000)),
    "token as headline": (NEWS[:3], lambda url: make_wall(make_word(url), raw_title="Gazette")),
}
# Without a probe, so few pages that differ could be real notices.
SMALL_WALLS = {
    "token in text": (NEWS[:3], lambda url: make_token_wall(url, 50 * (get_number(url) % 3))),
}


@pytest.mark.parametrize(
    ("urls", "respond", "is_catch_all"),
    [
        pytest.param(*case, is_catch_all, id=f"{name}, catch-all: {is_catch_all}")
        for cases, is_catch_all in [(WALLS, False), (WALLS | SMALL_WALLS, True)]
        for name, case in cases.items()
    ],
)
def test_wall_changes_nothing_in_index(crawler, urls, respond, is_catch_all):
    crawler.crawl(urls)
    crawler.sync_index()
    for _ in range(3):
        records = crawler.crawl(urls, respond, respond if is_catch_all else NOT_FOUND)
        assert {url: record.previous_title for url, record in records.items()} == get_titles(urls)
        assert crawler.sync_index() == get_titles(urls)
        assert set(crawler.summary.collapsed_hosts) == {url.split("/")[2] for url in urls}
    assert all(record.failing_since for record in records.values())
    assert {record.change for record in crawler.crawl(urls).values()} == {"same"}
    assert (crawler.sync_index(), crawler.summary.collapsed_hosts) == (get_titles(urls), {})


def test_collapsed_host_names_commonest_wall(crawler):
    crawler.crawl(NEWS)
    for common, rare in [("Members only", "Nur Mitglieder"), ("Nur Mitglieder", "Members only")]:
        crawler.crawl(
            NEWS, {url: make_wall(common if get_number(url) % 3 else rare) for url in NEWS}
        )
        assert crawler.summary.collapsed_hosts == {"news.example.com": common}


EDITS = {
    "rewritten": lambda url: make_page("Revised: " + make_word(url)),
    "one title, own texts": lambda url: make_page(
        "Weekly report", make_word(url), 2500 + 50 * get_number(url)
    ),
    "one title, unmeasured": lambda url: make_page("Weekly report", make_word(url), None),
    "one raw title": lambda url: make_page(make_word(url), raw_title="Gazette"),
}
SHRINKING_EDITS = {
    "distinct words": lambda url: make_page("Note " + make_word(url), "", 80),
    "distinct numbers": lambda url: make_page(f"Flat {get_number(url)}, Mill Lane", "", 80),
    "one raw title": lambda url: make_page(
        make_word(url), length=500 + 30 * get_number(url), raw_title="Gazette"
    ),
}


@pytest.mark.parametrize("respond", EDITS.values(), ids=EDITS)
def test_edit_is_exported_at_once(crawler, respond):
    crawler.crawl(NEWS)
    crawler.crawl(NEWS, respond)
    assert crawler.sync_index() == {url: respond(url).title for url in NEWS}
    assert (crawler.summary.collapsed_hosts, len(crawler.engine.probe_urls)) == ({}, 1)


@pytest.mark.parametrize("respond", SHRINKING_EDITS.values(), ids=SHRINKING_EDITS)
def test_edit_that_loses_most_text_is_exported_one_run_later(crawler, respond):
    crawler.crawl(NEWS)
    crawler.sync_index()
    for expected in (get_titles(NEWS), {url: respond(url).title for url in NEWS}):
        crawler.crawl(NEWS, respond)
        assert (crawler.sync_index(), crawler.summary.collapsed_hosts) == (expected, {})


def test_thin_page_whose_title_keeps_changing_is_exported_in_third_run(crawler):
    crawler.crawl(NEWS[:1])
    crawler.sync_index()
    titles = []
    for title in ("Sunny", "Cloudy", "Rainy"):
        crawler.crawl(NEWS[:1], make_wall(title))
        titles += crawler.sync_index().values()
    assert titles == [*get_titles(NEWS[:1]).values()] * 2 + ["Rainy"]


@pytest.mark.parametrize("length", [300, 3000])
def test_notices_with_one_title_are_confirmed_by_second_run(crawler, length):
    notices = {url: make_page("Notice", make_word(url), length) for url in NEWS[:6]}
    crawler.crawl(NEWS[:20])
    crawler.sync_index()
    crawler.crawl(NEWS[:20], {url: notices[url] for url in NEWS[:5]})
    assert crawler.sync_index() == get_titles(NEWS[:20])
    for count in (5, 6):
        crawler.crawl(NEWS[:20], {url: notices[url] for url in NEWS[:count]})
        if count == 6 and length < 600:  # The sixth lost most of its text.
            crawler.crawl(NEWS[:20], notices)
        expected = get_titles(NEWS[:20]) | dict.fromkeys(NEWS[:count], "Notice")
        assert crawler.sync_index() == expected


def test_numbered_pages_can_all_be_renamed(crawler):
    crawler.crawl(NEWS, lambda url: make_page(f"Lot {get_number(url)}", "", 90))
    crawler.crawl(NEWS, lambda url: make_page(f"Lot {get_number(url)}, sold", "", 90))
    assert crawler.sync_index() == {url: f"Lot {get_number(url)}, sold" for url in NEWS}


def make_merged_page(field, address):
    page = make_page("The whole guide")
    return (
        make_redirect(address, page)
        if field == "redirect"
        else make_page(page.title, canonical=address)
    )


@pytest.mark.parametrize("field", ["redirect", "canonical"])
def test_few_pages_can_be_merged(crawler, field):
    crawler.crawl(NEWS[:4])
    crawler.crawl(NEWS[:4], make_merged_page(field, NEWS[0]))
    assert crawler.sync_index() == dict.fromkeys(NEWS[:4], "The whole guide")


@pytest.mark.parametrize("field", ["redirect", "canonical"])
def test_merge_target_is_indexed_at_its_own_url(crawler, field):
    address = "http://news.example.com/guide"
    page = make_merged_page(field, address + "/")
    crawler.crawl(NEWS)
    crawler.sync_index()
    for urls in (NEWS, [*NEWS, address], [address]):
        crawler.crawl(urls, page)
        expected = get_titles(url for url in urls if url != address)
        assert crawler.sync_index() == expected | ({address: page.title} if address in urls else {})


@pytest.mark.parametrize(
    ("urls", "length"), [(NEWS, 3000), ([f"{NEWS[0]}?from={n}" for n in range(30)], 100)]
)
def test_real_page_at_many_urls_is_exported(crawler, urls, length):
    for title in ("How tides work", "How the tides work"):
        crawler.crawl(urls, make_page(title, length=length))
        assert crawler.sync_index() == dict.fromkeys(urls, title)


def test_notices_on_most_of_small_host_are_confirmed_by_second_run(crawler):
    crawler.crawl(NEWS[:12])
    for _ in range(2):
        crawler.crawl(NEWS[:12], lambda url: make_token_wall(url, title="Notice"))
    assert crawler.sync_index() == dict.fromkeys(NEWS[:12], "Notice")


@pytest.mark.parametrize(
    ("respond", "expected"),
    [
        (lambda url: make_token_wall(url, title="Notice"), "Notice"),
        (lambda url: make_merged_page("redirect", NEWS[0] + "0/all"), "The whole guide"),
        (lambda url: make_wall(length=3000), None),
        (lambda url: make_redirect(NEWS[0] + "0/gate", make_wall(length=900)), None),
    ],
)
def test_lasting_stand_in_is_accepted_if_it_may_be_real(crawler, monkeypatch, respond, expected):
    crawler.crawl(NEWS)
    crawler.sync_index()
    for _ in range(2):
        crawler.crawl(NEWS, respond)
        assert crawler.sync_index() == get_titles(NEWS)
    monkeypatch.setattr(change_detector, "ACCEPTANCE_SECONDS", 0)
    for _ in range(2):
        crawler.crawl(NEWS, respond)
        titles = crawler.sync_index("--expire-after", "0")
        assert titles == (dict.fromkeys(NEWS, expected) if expected else {})


@pytest.mark.parametrize("prefix", ["/", "/show.php?id="])
@pytest.mark.parametrize("make", [lambda url: make_wall(length=900), make_token_wall])
def test_wall_on_existing_urls_is_withheld_in_first_run(crawler, prefix, make):
    crawler.crawl([f"http://news.example.com{prefix}{number}" for number in range(30)], make)
    assert crawler.sync_index() == {}


@pytest.mark.parametrize("no_probe", [False, True])
def test_galleries_are_exported(crawler, no_probe):
    urls = [url for name in "abc" for url in make_urls(f"news.example.com/photos/{name}", 12)]
    crawler.crawl(urls, lambda url: make_wall(url.split("/")[4]), no_probe=no_probe)
    assert crawler.sync_index() == {url: url.split("/")[4] for url in urls}
    assert len(crawler.engine.probe_urls) == (0 if no_probe else 1)


def test_edit_beside_wall_is_exported(crawler):
    urls = make_urls("news.example.com", 60)
    crawler.crawl(urls)
    crawler.sync_index()
    for title in ("First edit", "Second edit"):
        responses = dict.fromkeys(urls[:20], make_article(urls[59]))
        crawler.crawl(urls, responses | {urls[30]: make_page(title)})
        assert crawler.sync_index() == get_titles(urls) | {urls[30]: title}


FIRST_RUN_WALLS = {
    "long": lambda url: make_wall(length=5000),
    "token": lambda url: make_token_wall(url, 700 + get_number(url) % 30),
    "return URL": lambda url: make_redirect(f"http://example.com/gate?to={url}", make_wall()),
    "home page": lambda url: make_page("Acme"),
}


@pytest.mark.parametrize("respond", FIRST_RUN_WALLS.values(), ids=FIRST_RUN_WALLS)
def test_catch_all_is_withheld_from_first_run(crawler, respond):
    home = "http://news.example.com/"
    for _ in range(3):
        crawler.crawl(
            [home, *NEWS], {url: respond(url) for url in NEWS} | {home: make_page("Acme")}, respond
        )
        assert crawler.sync_index() == {home: "Acme"}
    assert {record.change for record in crawler.crawl(NEWS).values()} == {"new"}
    assert crawler.sync_index() == get_titles(NEWS)


@pytest.mark.parametrize("length", [50, 500])
@pytest.mark.parametrize(
    ("fields", "document_count"),
    [
        ({}, 0),
        ({"canonical": "http://news.example.com/"}, 0),
        ({"canonical": NEWS[0]}, 30),
        ({"final_url": NEWS[0]}, 30),
    ],
)
def test_short_page_on_whole_host_needs_own_address(crawler, length, fields, document_count):
    for _ in range(2):
        crawler.crawl(NEWS, make_wall(length=length, **fields))
        assert len(crawler.sync_index()) == document_count


@pytest.mark.parametrize("respond", [lambda url: make_wall(), make_token_wall])
def test_known_wall_is_recognized_at_one_url(crawler, respond):
    crawler.crawl(NEWS)
    crawler.sync_index()
    crawler.crawl(NEWS, respond, stop_after=20)
    crawler.crawl(NEWS[::-1])
    new_url = "http://www.example.com/added"
    responses = {url: respond(url) for url in (NEWS[20], new_url)}
    crawler.crawl([*NEWS, new_url], responses | {NEWS[21]: make_page("Members only")})
    assert crawler.sync_index() == get_titles(NEWS) | {NEWS[21]: "Members only"}


def test_known_wall_is_recognized_on_new_host_until_it_expires(crawler, monkeypatch):
    crawler.crawl(NEWS)
    for urls in (NEWS, HOME_PAGES[:1]):
        crawler.crawl(urls, make_wall(length=2000))
    assert crawler.summary.collapsed_hosts == {"site0.com": "Members only"}
    monkeypatch.setattr(output, "STAND_IN_TTL", 0)
    crawler.crawl(HOME_PAGES[:1], make_wall(length=2000))
    assert crawler.sync_index() == {HOME_PAGES[0]: "Members only"}


def test_shared_title_counts_only_within_site(crawler):
    crawler.crawl(NEWS + HOME_PAGES)
    crawler.sync_index()
    for _ in range(2):
        crawler.crawl(NEWS + HOME_PAGES, lambda url: make_token_wall(url, title="Contact"))
    assert crawler.sync_index() == get_titles(NEWS) | dict.fromkeys(HOME_PAGES, "Contact")


def test_export_detects_wall_in_results_without_history(crawler, tmp_path_factory):
    crawler.crawl(NEWS)
    other = SimulatedCrawler(tmp_path_factory.mktemp("other"))
    other.crawl(NEWS, dict.fromkeys(NEWS, make_wall(length=2000)) | {NEWS[0]: make_page("Edited")})
    assert load_export({}, other.results, "--since", str(crawler.results)) == {NEWS[0]: "Edited"}


def test_export_detects_first_run_wall_without_summary(crawler):
    crawler.crawl(NEWS, make_wall(length=2000), make_wall(length=2000))
    get_summary_path(crawler.results).unlink()
    assert load_export({}, crawler.results) == {}


@pytest.mark.parametrize(("fingerprint", "state"), [("a1", "unconfirmed"), (None, "live")])
def test_text_shrinks_from_unmeasured_page_but_not_from_format_1(crawler, fingerprint, state):
    crawler.crawl(NEWS[:1], Record(title="Tides", fingerprint=fingerprint))
    assert crawler.crawl(NEWS[:1], make_wall())[NEWS[0]].url_state == state
