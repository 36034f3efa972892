import pytest

from crawler.http.cookies import build_cookie_header

SENDER = "https://www.example.com/news/a"


@pytest.mark.parametrize(
    "pair", ['a="dXNlcg=="', "a=dXNlcg==", 'a={"b":1,"c":"d e"}', "a=", "a[b]=c|d", "名=值"]
)
@pytest.mark.parametrize("attributes", ["", "; Version=1; Path=/; HttpOnly; SameSite=Lax"])
def test_cookie_value_is_returned_unchanged(pair, attributes):
    assert build_cookie_header([(SENDER, pair + attributes)], SENDER) == pair


@pytest.mark.parametrize(
    ("attributes", "url", "is_sent"),
    [
        ("", "https://www.example.com/news/b", True),
        ("", "https://www.example.com/sport", False),
        ("; Path=/", "https://www.example.com:8443/sport", True),
        ("; Path=/", "https://a.www.example.com/", False),
        ("; Path=/; Domain=example.com", "https://login.example.com/", True),
        ("; Path=/; Domain=example.com", "https://example.com/", True),
        ("; Path=/; Domain=example.org", "https://example.org/", False),
        ("; Path=/; Domain=com", "https://other.com/", False),
        ("; Path=/; Secure", "http://www.example.com/", False),
        ("; Max-Age=0", SENDER, False),
    ],
)
def test_cookie_scope(attributes, url, is_sent):
    assert build_cookie_header([(SENDER, "a=1" + attributes)], url) == ("a=1" if is_sent else None)


@pytest.mark.parametrize("host", ["localhost:81", "wiki", "127.0.0.1", "[::1]:81"])
def test_local_hosts_get_their_latest_cookie(host):
    url = f"http://{host}/"
    assert build_cookie_header([(url, "a=1"), (url, "a=2")], url) == "a=2"
