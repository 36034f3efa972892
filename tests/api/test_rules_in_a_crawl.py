from tests.loopback import make_response
from tests.running import fetch

CHALLENGE_PAGE = make_response(
    "<title>Just a moment...</title><p>Checking your browser before accessing the site."
)


def write_rules(tmp_path, text):
    (tmp_path / "rules.toml").write_text(text)
    return tmp_path / "rules.toml"


def test_path_rules_override_soft_error_detection(http_server, tmp_path):
    site = http_server.site(default=CHALLENGE_PAGE)
    text = f'["{site.host}/0"]\ntitle = "Fixed"\n["{site.host}/1*"]\nclean = false'
    records = fetch(site.urls(3), rules=write_rules(tmp_path, text))
    assert [(record.title, record.error) for record in records] == [
        ("Fixed", None),
        ("Just a moment...", None),
        (None, "blocked"),
    ]


def test_fixed_title_follows_redirect_but_path_headers_do_not(http_server, tmp_path):
    site = http_server.site({"/old": make_response(status=301, location="/new")})
    text = f'["{site.host}/old"]\ntitle = "Fixed"\nheaders = {{Cookie = "a=1"}}'
    [record] = fetch([site.url("/old")], rules=write_rules(tmp_path, text))
    assert record.title == "Fixed"
    assert [request.headers.get("cookie") for request in site.requests] == ["a=1", None]
