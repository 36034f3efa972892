"""Traps end under default settings, and sites of the same form are crawled whole."""

import re
from datetime import date, timedelta
from urllib.parse import parse_qsl, urlencode, urlsplit

import pytest

from crawler import crawl_sync
from tests.follow.sites import make_page, make_unique_words


def get_number(request):
    return int((re.findall(r"-?\d+", request.target) or [0])[-1])


def serve_month_calendar(request):
    query = dict(parse_qsl(urlsplit(request.target).query))
    index = int(query.get("year", 2027)) * 12 + int(query.get("month", 1)) - 1
    links = [f"/?year={i // 12}&month={i % 12 + 1}" for i in (index - 12, index - 1, index + 1)]
    return make_page(f"Events in {date(2000, index % 12 + 1, 1):%B} {index // 12}", *links)


def serve_day_calendar(request):
    day = date.fromisoformat((re.findall(r"[\d-]{10}", request.target) or ["2027-01-08"])[0])
    links = [f"/events/{day + timedelta(days)}/" for days in (-30, -7, -1, 1, 7, 30)]
    return make_page(f"Events on {day:%A %d %B %Y}", *links, f"/add?date={day}")


def serve_facets(request):
    query = dict(parse_qsl(urlsplit(request.target).query))
    links = [
        "/?" + urlencode(query | {name: name[0] + value})
        for name in ("colour", "size", "brand", "fabric", "order")
        for value in "abcdef"
    ]
    return make_page(f"Shop {' '.join(query.values())}", *links, markup=f"<p>{query}</p>")


def serve_relative_links(request):
    return make_page(f"Section {request.path}", "news/", "about/", "team/")


def serve_path_facets(request):
    chosen = dict(segment.split("-") for segment in request.path.split("/")[2:])
    links = [
        "/shop/" + "/".join(map("-".join, sorted((chosen | {name: name[0] + value}).items())))
        for name in ("colour", "size", "brand", "fabric", "order")
        for value in "abcd"
    ]
    return make_page(f"Shop {' '.join(chosen.values())}", *links)


def serve_growing_paths(request):
    return make_page(f"Section {request.path}", "1/", "2/")


def serve_nested_urls(request):
    query = urlencode({"return": request.target})
    return make_page(f"Form for {request.target}", f"/join?{query}", f"/enter?{query}")


def serve_endless_pages(request):
    return make_page(f"Results, page {get_number(request)}", f"/?page={get_number(request) + 1}")


def serve_unknown_session_ids(request):
    token = make_unique_words(request.at)
    return make_page(f"Page {request.path}", *(f"/{name}?token={token}" for name in "abc"))


@pytest.mark.parametrize(
    ("handler", "limit", "max_requests"),
    [
        (serve_month_calendar, "calendar", 300),
        (serve_day_calendar, "calendar", 900),
        (serve_facets, "facets", 500),
        (serve_path_facets, "facets", 600),
        (serve_growing_paths, "path", 900),
        (serve_nested_urls, "path", 400),
        (serve_relative_links, "path", 500),
        (serve_endless_pages, "sequence", 1100),
        (serve_unknown_session_ids, None, 30),
    ],
)
def test_trap_ends_and_is_reported(http_server, cli_runner, handler, limit, max_requests):
    site = http_server.site(default=handler)
    cli_runner.list([site.url()])
    stderr = cli_runner.run("urls.txt", "--follow", "--max-pages", 2 * max_requests).stderr
    assert len(site.requests) < max_requests
    cuts = cli_runner.summary()["cuts"]
    assert limit in ({cut["limit"] for cut in cuts} or {None})
    assert all(cut["example"] in stderr for cut in cuts)


def serve_long_pagination(request):
    number = get_number(request)
    if request.path != "/":
        return make_page(f"Article {number}")
    links = [f"/?sort=new&page={number + 1}"] * (number < 299)
    return make_page(f"News, page {number}", f"/article?id={number}", *links)


def serve_daily_archive(request):
    day = date.fromisoformat((re.findall(r"[\d-]{10}", request.target) or ["2027-01-08"])[0])
    links = [f"/diary/{day - timedelta(1)}"] * (day > date(2027, 1, 8) - timedelta(299))
    return make_page(f"Diary {day}", *links, markup=f"<p>{make_unique_words(day) * 2}</p>")


def serve_books(request):
    query = dict(parse_qsl(urlsplit(request.target).query))
    book, chapter = int(query.get("book", 0)), int(query.get("chapter", 0))
    steps = [(book + 1, chapter), (book, chapter + 1)]
    links = [f"/?book={b}&chapter={c}" for b, c in steps if max(b, c) < 20]
    markup = f"<p>{make_unique_words(request.target) * 2}</p>"
    return make_page(f"Book {book}, chapter {chapter}", *links, markup=markup)


def serve_numbered_tree(request):
    links = [f"{request.path}{number}/" for number in range(7)] * (request.path.count("/") < 4)
    return make_page(f"Section {request.path}", *links)


@pytest.mark.parametrize(
    ("handler", "page_count"),
    [
        (serve_long_pagination, 600),
        (serve_daily_archive, 300),
        (serve_books, 400),
        (serve_numbered_tree, 400),
    ],
)
def test_large_site_is_not_cut(http_server, handler, page_count):
    site = http_server.site(default=handler)
    assert len(list(crawl_sync([site.url()], follow=True))) == page_count
