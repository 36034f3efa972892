"""Records under --render. The tests share one crawl, since the browser starts slowly."""

import gzip
from types import SimpleNamespace

import pytest

from crawler.core.urls import parse_input_url
from tests.browser.apps import SHOW, make_script, make_shell, needs_browser, serve_app, serve_json
from tests.loopback import HttpServer, delay_response, get_headline, html, make_response
from tests.running import fetch

pytestmark = needs_browser

MENU = "<nav><a href=/>Harbour Gazette</a> <a href=/a>All about this newspaper of ours</a></nav>"
SHOW_MENU = f"app.innerHTML = '{MENU}';"
RENDERED_PAGES = {
    "/at-once": make_shell("show('The story behind page at-once')"),
    "/from-api": make_shell("load('/api/from-api')", etag='"shell"', last_modified="yesterday"),
    "/slow-api": make_shell(SHOW_MENU + "load('/api/slow-api')"),
    "/timer": make_shell("show('News from all over'); setTimeout(() => load('/api/timer'), 700)"),
    "/polls": make_shell("load('/api/polls'); setInterval(() => fetch('/api/poll'), 200)"),
    "/posted": make_shell("load('/api/query', {method: 'POST', body: 'posted'})"),
    "/redirected-api": make_shell("load('/api/moved')"),
    "/packed": make_shell("load('/api/packed')"),
    "/cookie": make_shell("load('/api/by-cookie')", set_cookie="page=cookie"),
    "/dialog": make_shell("alert('Hello'); load('/api/dialog')"),
    "/download": make_shell("show('The story behind page download'); location = '/setup.zip'"),
    "/served-as-404": make_shell("load('/api/served-as-404')", status=404),
    "/forced": make_response(
        html("The story behind another page")
        + "<div id=app></div><script src=/app.js></script><script>"
        "document.querySelector('h1').remove(); load('/api/forced')</script>"
    ),
    "/component": make_shell(
        "document.title = 'The story behind page component';"
        f"app.attachShadow({{mode: 'open'}}).innerHTML = `<h1>${{document.title}}</h1>{MENU}`"
    ),
}
OTHER_PAGES = {
    "/": make_shell(
        "show(location.hash ? 'The story of ' + location.hash.slice(2) : 'Welcome, all')"
    ),
    "/plain": make_response(
        html("A page that needs no script") + "<script src=/never.js></script>"
    ),
    "/wall": make_response("<title>Just a moment...</title><script src=/never.js></script>"),
    "/to-hash": make_response(status=302, location="/#/floods"),
    "/empty": make_shell(""),
    "/empty-404": make_shell("", status=404),
    "/missing": make_shell("document.title = '404'; app.innerHTML = '<h1>Page not found</h1>'"),
    "/denied": make_shell(
        "document.title = 'Just a moment...'; app.innerHTML = '<h1>Just a moment</h1>'"
    ),
    "/leaves": make_shell("location.replace('/plain')"),
    "/deleted/story": make_shell("history.replaceState(null, '', '/'); show('Welcome, all')"),
    "/api-down": make_shell(SHOW_MENU + "load('/api/down')"),
    "/gbk": make_response(
        "<meta charset=gbk><title>加载中</title><div id=app></div><script src=/app.js></script>"
        "<script>show('港口的潮汐时间表已经公布')</script>".encode("gbk")
    ),
}
HASH_ROUTES = ("/#/tides", "/#/winds", "/#!rains", "/#/storms", "/#/frosts", "/#/thaws")


async def query(request):
    body = await request.reader.readexactly(int(request.headers["content-length"]))
    return make_response(f'{{"headline": "{get_headline(body.decode())}"}}')


API = {
    "/app.js": make_script(SHOW),
    "/api/slow-api": delay_response(1, serve_json),
    "/api/query": query,
    "/api/moved": make_response(status=302, location="/api/redirected-api"),
    "/api/packed": make_response(
        gzip.compress(b'{"headline": "The story behind page packed"}'), content_encoding="gzip"
    ),
    "/api/by-cookie": lambda request: make_response(
        f'{{"headline": "{get_headline(request.headers["cookie"].removeprefix("page="))}"}}'
    ),
    "/api/down": make_response(status=503),
}


@pytest.fixture(scope="module")
def crawl_result(tmp_path_factory):
    (rules := tmp_path_factory.mktemp("rules") / "rules.toml").write_text(
        '["*/forced"]\nrender = true'
    )
    http_server = HttpServer()
    site = serve_app(http_server, RENDERED_PAGES | OTHER_PAGES | API)
    paths = [*RENDERED_PAGES, *OTHER_PAGES, *HASH_ROUTES]
    records = fetch(map(site.url, paths), render=True, retries=0, rules=rules)
    http_server.close()
    return SimpleNamespace(site=site, records=dict(zip(paths, records, strict=True)))


@pytest.mark.parametrize("path", RENDERED_PAGES)
def test_app_shell_gets_rendered_title(crawl_result, path):
    record = crawl_result.records[path]
    assert (record.title, record.error, record.rendered) == (get_headline(path), None, True)
    assert record.id == parse_input_url(crawl_result.site.url(path)).id


@pytest.mark.parametrize("path", HASH_ROUTES)
def test_each_hash_route_has_its_own_record(crawl_result, path):
    assert crawl_result.records[path].title == f"The story of {path[3:]}"


def test_redirect_to_hash_route_is_rendered(crawl_result):
    assert crawl_result.records["/to-hash"].title == "The story of floods"


def test_status_404_without_rendered_title_is_http_error(crawl_result):
    assert crawl_result.records["/empty-404"].error == "http_error"


def test_app_shell_is_decoded_with_detected_encoding(crawl_result):
    assert crawl_result.records["/gbk"].title == "港口的潮汐时间表已经公布"


def test_static_pages_and_interstitials_are_not_rendered(crawl_result):
    plain, wall = crawl_result.records["/plain"], crawl_result.records["/wall"]
    assert (plain.title, plain.rendered) == ("A page that needs no script", False)
    assert (wall.error, wall.rendered) == ("blocked", False)
    assert "/never.js" not in crawl_result.site.paths


@pytest.mark.parametrize(
    ("path", "error"),
    [
        ("/empty", "no_title"),
        ("/missing", "soft_404"),
        ("/denied", "blocked"),
        ("/deleted/story", "soft_404"),
    ],
)
def test_rendered_page_is_checked_for_soft_errors(crawl_result, path, error):
    record = crawl_result.records[path]
    assert (record.title, record.error, record.rendered) == (None, error, True)


def test_api_failure_gives_error_instead_of_shell_title(crawl_result):
    record = crawl_result.records["/api-down"]
    assert (record.title, record.error, record.cause) == (None, "soft_404", "unavailable")
    assert "/api/down" in record.detail and "503" in record.detail


def test_script_navigation_is_followed_as_redirect(crawl_result):
    record = crawl_result.records["/leaves"]
    assert record.title == "A page that needs no script"
    assert record.final_url == crawl_result.site.url("/plain")
    assert "/setup.zip" not in crawl_result.site.paths


def test_rendered_record_has_no_validators(crawl_result):
    record = crawl_result.records["/from-api"]
    assert (record.etag, record.last_modified) == (None, None)


def test_app_shell_and_shared_script_are_fetched_once(crawl_result):
    assert (
        crawl_result.site.paths.count("/at-once") == crawl_result.site.paths.count("/app.js") == 1
    )
