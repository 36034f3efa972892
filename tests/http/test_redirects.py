import pytest

from tests.loopback import delay_response, get_headline, html, make_response, serve_article
from tests.running import fetch, fetch_one


def make_redirect(location, **headers):
    return make_response(status=302, location=location, **headers)


def test_percent_encoding_is_sent_unchanged(http_server):
    site = http_server.site({"/a&b": make_redirect("/a%26b")})
    fetch([site.url("/a&b"), site.url("/s?sig=a%2Fb%2f+c"), site.url("/新闻 1")], per_host=1)
    assert sorted(request.target for request in site.requests) == [
        "/%E6%96%B0%E9%97%BB%201",
        "/a%26b",
        "/a&b",
        "/s?sig=a%2Fb%2f+c",
    ]


def test_gbk_location_keeps_its_bytes(http_server):
    site = http_server.site({"/a": make_redirect("/PATH").replace(b"PATH", "新闻".encode("gbk"))})
    assert fetch_one(site.url("/a")).final_url == site.url("/%D0%C2%CE%C5")


def test_cookies_last_for_one_chain(http_server):
    def require_cookie(request):
        has_cookie = request.headers.get("cookie") == 'pass="dXNlcg=="'
        return (
            serve_article(request)
            if has_cookie
            else make_redirect("/require_cookie", set_cookie='pass="dXNlcg=="')
        )

    site = http_server.site({"/require_cookie": require_cookie})
    records = fetch(
        [site.url("/require_cookie"), *site.urls(30)], per_host=1
    )  # Some of them come later.
    assert records[0].title == get_headline("/require_cookie")
    assert [item.path for item in site.requests if "cookie" in item.headers] == ["/require_cookie"]


@pytest.mark.parametrize(
    ("location", "error"),
    [
        ("/a", "too_many_redirects"),
        ("file:///etc/passwd", "invalid_url"),
        ("http://" + "x" * 70 + ".test/", "invalid_url"),
        ("http://a..example.test/", "invalid_url"),
    ],
)
def test_invalid_redirect_fails_one_record(http_server, location, error):
    record = fetch_one(http_server.site({"/a": make_redirect(location)}).url("/a"))
    assert (record.error, record.status) == (error, 302)


@pytest.mark.parametrize(
    "body",
    [
        '<meta http-equiv="refresh" content="0; url=/real">',
        "<meta content='0;URL=/real' HTTP-EQUIV=Refresh>",
        '<script>location.replace("/real")</script>'
        '<noscript><meta http-equiv="refresh" content="0;URL=\'/real\'"></noscript>',
    ],
)
def test_refresh_on_empty_page_is_followed(http_server, body):
    site = http_server.site({"/body": make_response(body)})
    record = fetch_one(site.url("/body"))
    assert (record.title, record.final_url) == (get_headline("/real"), site.url("/real"))


def test_refresh_on_page_with_content_is_ignored(http_server):
    warning = '<noscript><meta http-equiv="refresh" content="0;url=/no-script"></noscript>'
    site = http_server.site(
        {"/a": make_response(warning + html("Night trains return to the coast"))}
    )
    assert fetch_one(site.url("/a")).title == "Night trains return to the coast"
    assert site.paths == ["/a"]


def test_limits_and_robots_apply_to_every_hop(http_server):
    target = http_server.site(
        {"/robots.txt": make_response("User-agent: *\nDisallow: /0")}, delay_response(0.05)
    )

    def refresh(request):
        return make_response(
            f'<meta http-equiv=refresh content="0;url={target.url(request.path)}">'
        )

    sources = [
        http_server.site(default=refresh),
        http_server.site(default=lambda r: make_redirect(target.url(r.path))),
    ]
    records = fetch([url for source in sources for url in source.urls(8)], per_host=2)
    assert [record.error for record in records] == (["robots"] + [None] * 7) * 2
    assert target.peak_concurrency == 2
    assert "/0" not in target.paths


def test_credentials_and_cookies_are_not_sent_to_other_hosts(http_server, tmp_path):
    other = http_server.site()
    home = http_server.site(
        {"/away": make_redirect(other.url("/there")), "/near": make_redirect("/here")}
    )
    rules = tmp_path / "rules.toml"
    rules.write_text(f'["{home.host}"]\nheaders = {{Cookie = "session=s3cret"}}')
    credentials = home.origin.replace("://", "://ann:hunter2@")
    records = fetch(
        [credentials + "/away", credentials + "/near", other.url("/listed")], rules=rules
    )
    for request in home.requests:
        assert request.headers["cookie"] == "session=s3cret"
        assert request.headers["authorization"] == "Basic YW5uOmh1bnRlcjI="
    assert sorted(other.paths) == ["/listed", "/there"]
    assert not any({"cookie", "authorization"} & item.headers.keys() for item in other.log)
    assert "hunter2" not in repr(records)
