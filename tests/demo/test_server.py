import socket
from contextlib import closing
from http.client import HTTPConnection
from urllib.parse import urljoin, urlsplit

import pytest

from crawler.demo import serve_demo


def fetch_url(url):
    parts = urlsplit(url)
    with closing(HTTPConnection(parts.netloc, timeout=10)) as connection:
        connection.request("GET", parts.path)
        response = connection.getresponse()
        return response.status, response.headers, response.read()


@pytest.fixture(scope="module")
def urls():
    with serve_demo() as urls:
        yield urls


def test_urls_include_redirect_and_404(urls):
    assert sorted(fetch_url(url)[0] for url in urls) == [200] * 11 + [301, 404]


def test_redirect_target_returns_200(urls):
    _, headers, _ = fetch_url(urljoin(urls[0], "/old/story-42"))
    assert fetch_url(urljoin(urls[0], headers["Location"]))[0] == 200


@pytest.mark.parametrize(
    ("path", "encoding", "headline"),
    [
        ("/zh/migratory-birds", "gbk", "候鸟为什么不会迷路"),
        ("/tw/night-market", "big5", "逛夜市必吃的五種小吃"),
        ("/ja/bento", "utf-8", "冷めてもおいしいお弁当のコツ"),
    ],
)
def test_page_is_served_in_configured_encoding(urls, path, encoding, headline):
    assert f"<h1>{headline}</h1>" in fetch_url(urljoin(urls[0], path))[2].decode(encoding)


def test_server_logs_nothing_skips_dns_and_shuts_down(monkeypatch, capfd):
    monkeypatch.setattr(socket, "getfqdn", lambda *_: pytest.fail("socket.getfqdn() was called"))
    with serve_demo() as urls:
        assert urls[0].startswith("http://127.0.0.1:")
        assert fetch_url(urljoin(urls[0], "/robots.txt"))[0] == 404
    assert capfd.readouterr() == ("", "")
    with pytest.raises(ConnectionError):
        fetch_url(urls[0])
