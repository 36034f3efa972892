from base64 import b64encode

import pytest

from crawler import crawl_sync
from tests.browser.apps import SHOW, make_script, make_shell, needs_browser
from tests.follow.sites import get_paths, get_title, make_page, make_sitemap, serve_site
from tests.loopback import delay_response, make_response


def crawl_site(*urls, **options):
    return list(crawl_sync(urls, follow=True, no_probe=True, **options))


def test_each_page_has_one_record_however_it_is_linked(http_server):
    other_site = http_server.site()
    aliases = ["/a/index.html", "/a/#top", "/a/?utm_source=x", "/a/?ref=nav", "/a", "/old", "/%61/"]
    links = {
        "/": [*aliases, "/a/", "/moved", "/moved-too", other_site.url()],
        "/a/": ["/"],
        "/b": [],
    }
    site = serve_site(http_server, links)
    site.routes["/a/index.html"] = site.routes["/a/"]
    for path, target in {"/a": "/a/", "/old": "/", "/moved": "/b", "/moved-too": "/b"}.items():
        site.routes[path] = make_response(status=301, location=target)
    records = crawl_site(site.url())
    assert sorted(record.final_url for record in records) == [*map(site.url, ["/", "/a/", "/b"])]
    assert site.url("/a/") in [record.url for record in records]
    assert other_site.log == []


def test_depth_is_the_shortest_distance_even_through_a_slow_page(http_server):
    links = {"/": ["/slow", "/a"], "/a": ["/b"], "/b": ["/target"], "/target": ["/broken"]}
    site = serve_site(http_server, links)
    site.routes["/slow"] = delay_response(0.3, lambda _: make_page("A slow page", "/target"))
    records = crawl_site({"url": site.url(), "section": "news"})
    assert {r.url.removeprefix(site.origin): (r.depth, r.referrer, r.status) for r in records} == {
        "/": (0, None, 200),
        "/slow": (1, site.url(), 200),
        "/a": (1, site.url(), 200),
        "/b": (2, site.url("/a"), 200),
        "/target": (2, site.url("/slow"), 200),
        "/broken": (3, site.url("/target"), 404),
    }
    assert [(r.depth, r.meta) for r in records if r.meta] == [(0, {"section": "news"})]


def test_navigation_frame_is_followed_though_the_title_comes_from_another(http_server):
    site = serve_site(http_server, {"/nav": ["/a"], "/main": [], "/a": []})
    site.routes["/"] = make_response(
        '<frameset cols="20%,*"><frame src=/nav><frame name=main src=/main>'
    )
    final_urls = {record.final_url for record in crawl_site(site.url())}
    assert final_urls >= {site.url(path) for path in ("/nav", "/main", "/a")}


def test_every_listed_row_keeps_its_record(http_server):
    site = serve_site(http_server, {"/": ["/a", "/b"], "/a": ["/"], "/b": []})
    records = crawl_site(site.url(), site.url("/a"), site.url("/a"), "nonsense")
    assert get_paths(site, records) == ["/", "/a", "/a", "/b", "nonsense"]
    assert site.paths.count("/a") == 1


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"depth": 0}, ["/"]),
        ({"depth": 1}, ["/", "/a", "/b", "/tag/a"]),
        ({"max_pages": 3}, ["/", "/a", "/b"]),
        ({"exclude": "*/tag/*"}, ["/", "/a", "/a/1", "/b", "/orphan"]),
        ({"include": ["*/a*", "*/tag/*"]}, ["/", "/a", "/a/1", "/tag/a", "/tag/orphan"]),
    ],
)
def test_options_limit_links_and_sitemap_entries(http_server, options, expected):
    leaves = dict.fromkeys(["/a/1", "/b", "/tag/a", "/orphan", "/tag/orphan"], ())
    site = serve_site(http_server, {"/": ["/0", "/a", "/b", "/tag/a"], "/a": ["/a/1"], **leaves})
    site.routes["/0"] = make_response(status=301, location="/")  # It does not count as a page.
    site.routes["/sitemap.xml"] = make_sitemap(site, "/a", "/orphan", "/tag/orphan")
    assert get_paths(site, crawl_site(site.url(), **options)) == expected


def test_robots_txt_disallows_links_and_names_sitemaps(http_server):
    site = serve_site(http_server, {"/": ["/private", "/photo"], "/orphan": ["/b"], "/b": []})
    site.routes["/robots.txt"] = make_response(
        f"User-agent: *\nDisallow: /p*e\nSitemap: {site.url('/map')}"
    )
    site.routes["/map"] = make_sitemap(site, "/", "/orphan")
    site.routes["/photo"] = make_response(b"\x89PNG\r\n\x1a\n", content_type="image/png")
    records = crawl_site(site.url())
    assert [(record.url, record.referrer) for record in sorted(records, key=lambda r: r.depth)] == [
        (site.url(), None),
        (site.url("/orphan"), site.url("/map")),
        (site.url("/b"), site.url("/orphan")),
    ]
    assert "/private" not in site.paths


def test_start_url_may_redirect_to_www_but_not_to_another_host(http_server, names, caplog):
    site = serve_site(http_server, {"/home": ["/a"], "/a": []})
    names.update(dict.fromkeys(["a.test", "www.a.test", "b.test"], site.host))
    site.routes["/"] = make_response(status=301, location=f"http://www.a.test:{site.port}/home")
    records = crawl_site(f"http://a.test:{site.port}/", delay=0)
    assert sorted(record.title for record in records) == sorted(map(get_title, ["/home", "/a"]))
    assert len(crawl_site(f"http://b.test:{site.port}/", delay=0)) == 1
    assert "list that URL to follow it" in caplog.text


def test_listed_credentials_reach_links_but_no_record(http_server):
    site = serve_site(http_server, {"/": ["/a"], "/a": []})
    records = crawl_site(site.url().replace("//", "//ann:secret@"))
    expected = "Basic " + b64encode(b"ann:secret").decode()
    assert [it.headers.get("authorization") for it in site.requests] == [expected] * 3
    assert len(records) == 2 and "secret" not in repr(records)


def test_single_page_without_follow_gets_a_hint(http_server, cli_runner):
    site = serve_site(http_server, {"/": ["/a"]})
    assert "add --follow" in cli_runner.run(site.url(), "-o", "-").stderr
    assert "/a" not in site.paths


@needs_browser
def test_links_and_hash_routes_of_a_rendered_page_are_followed(http_server):
    links = "<a href=/a>one</a><a href=#/tides>two</a><a href=#top>three</a>"
    source = f"show('The story of route ' + location.hash); app.innerHTML += '{links}'"
    site = serve_site(
        http_server, {"/a": []}, **{"/": make_shell(source), "/app.js": make_script(SHOW)}
    )
    assert get_paths(site, crawl_site(site.url(), render=True)) == ["/", "/#/tides", "/a"]
