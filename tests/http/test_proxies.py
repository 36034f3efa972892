import asyncio
from base64 import b64decode

import pytest

from crawler import UsageError
from crawler.core.options import Options
from crawler.http.client import Client
from crawler.http.proxies import Proxies
from tests.http.helpers import (
    make_request,
    make_server_context,
    relay_connection,
    send_request,
    send_requests,
    start_raw_server,
)
from tests.loopback import get_headline, hang, make_response, serve_article
from tests.running import fetch, fetch_one

NEWS = "news.example.com"


def test_proxy_credentials_are_sent_and_not_recorded(http_server):
    proxy = http_server.site({"/denied": make_response(status=407)})
    setting = f"ann:hunter2@{proxy.host}:{proxy.port}"
    records = fetch(["http://news.example.com/a", "http://news.example.com/denied"], proxy=setting)
    assert [record.title for record in records] == [get_headline("/a"), None]
    assert proxy.requests[0].target == "http://news.example.com/a"
    assert proxy.requests[0].headers["proxy-authorization"] == "Basic YW5uOmh1bnRlcjI="
    assert "hunter2" not in repr(records)


def test_redirect_from_public_to_private_host_is_refused(http_server):
    inside = http_server.site()
    proxy = http_server.site({"/out": make_response(status=302, location=inside.url("/admin"))})
    url = "http://news.example.com/out"
    assert fetch_one(url, proxy=proxy.origin).error == "private_address"
    assert proxy.paths == ["/out"]
    assert fetch_one(url, proxy=proxy.origin, allow_private=True).error is None


def make_tunnel_handler(site):
    async def tunnel(request):
        if request.method != "CONNECT":
            return serve_article(request)
        request.writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
        await relay_connection(request.reader, request.writer, site)
        return None

    return tunnel


def test_proxy_variables_are_obeyed_and_https_is_tunnelled(http_server, authority, monkeypatch):
    secure, direct = (
        http_server.site(tls=make_server_context(authority.issue_cert(NEWS))),
        http_server.site(),
    )
    proxy = http_server.site(default=make_tunnel_handler(secure))
    for name in ("https_proxy", "HTTP_PROXY"):
        monkeypatch.setenv(name, f"ann:hunter2@{proxy.host}:{proxy.port}")
    monkeypatch.setenv("no_proxy", direct.host)
    records = fetch([f"https://{NEWS}/a", "http://blog.example.com/b", direct.url("/c")])
    assert [record.title for record in records] == [get_headline(path) for path in "abc"]
    assert (secure.paths, direct.paths) == (["/a"], ["/c"])
    assert not any("proxy-authorization" in item.headers for item in secure.log + direct.log)


@pytest.mark.parametrize("is_secure", [False, True], ids=["http proxy", "https proxy"])
def test_certificates_are_verified_inside_a_tunnel(http_server, authority, run, is_secure):
    secure = http_server.site(tls=make_server_context(authority.issue_cert(NEWS)))
    tls = make_server_context(authority.issue_cert("127.0.0.1")) if is_secure else None
    proxy = http_server.site(default=make_tunnel_handler(secure), tls=tls, host="127.0.0.1")
    urls = [f"http://{NEWS}/", f"https://{NEWS}/", "https://blog.example.com/"]
    plain, right, wrong = send_requests(urls, run=run, proxy=proxy.origin)
    assert (plain.status, right.status, wrong.status, len(secure.log)) == (200, 200, None, 1)
    assert wrong.error == "tls" or is_secure  # Older asyncio loses the cause of TLS within TLS.


@pytest.mark.parametrize(
    ("encoded", "expected"),
    [
        ("小安:密码", "小安:密码"),
        ("ann:%E5%AF%86%40", "ann:密@"),
        ("ann:123#p/w@x", "ann:123#p/w@x"),
    ],
)
def test_any_password_reaches_the_proxy_as_utf8(http_server, encoded, expected):
    proxy = http_server.site(default=make_response(status=407))
    urls = [f"http://{NEWS}/", f"https://{NEWS}/"]
    _, error = send_requests(urls, proxy=f"http://{encoded}@{proxy.host}:{proxy.port}")
    received_credentials = [
        b64decode(item.headers["proxy-authorization"].split()[1]) for item in proxy.log
    ]
    assert received_credentials == [expected.encode()] * 2
    assert (error.detail, error.is_client_side) == ("the proxy answered HTTP 407", True)


def start_socks_proxy(http_server, sites, credentials=None):
    """SOCKS 5 and 4a. `sites` maps a name and a port to where they lead."""

    async def read_length_prefixed(reader):
        return await reader.readexactly((await reader.readexactly(1))[0])

    async def serve(reader, writer):
        if await reader.readexactly(1) == b"\4":
            port = int.from_bytes((await reader.readexactly(7))[1:3])
            await reader.readuntil(b"\0")
            name = (await reader.readuntil(b"\0"))[:-1]
            writer.write(b"\0\x5a" + bytes(6))
            return await relay_connection(reader, writer, sites[name.decode(), port])
        await read_length_prefixed(reader)
        writer.write(b"\5\2" if credentials else b"\5\0")
        if credentials:
            await reader.readexactly(1)
            is_right = (
                await read_length_prefixed(reader),
                await read_length_prefixed(reader),
            ) == credentials
            writer.write(b"\1\0" if is_right else b"\1\1")
            if not is_right:
                return None
        assert await reader.readexactly(4) == b"\5\1\0\3"  # By name, never by address.
        site = sites.get(
            ((await read_length_prefixed(reader)).decode(), int.from_bytes(await reader.read(2)))
        )
        writer.write((b"\5\0\0\1" if site else b"\5\4\0\1") + bytes(6))
        return site and await relay_connection(reader, writer, site)

    proxy = start_raw_server(http_server, serve)
    return f"{proxy.host}:{proxy.port}"


@pytest.mark.parametrize("scheme", ["socks5", "socks5h", "socks", "socks4a"])
def test_socks_carries_http_and_https(http_server, authority, monkeypatch, run, scheme):
    plain = http_server.site(default=make_response("<p>recovered", headers=[("Sloppy ", "1")]))
    secure, direct = (
        http_server.site(tls=make_server_context(authority.issue_cert(NEWS))),
        http_server.site(),
    )
    sites = {(NEWS, 80): plain, (NEWS, 443): secure, ("blog.example.com", 443): secure}
    monkeypatch.setenv("all_proxy", f"{scheme}://{start_socks_proxy(http_server, sites)}")
    monkeypatch.setenv("no_proxy", direct.host)
    urls = [f"http://{NEWS}/a", f"https://{NEWS}/b", direct.url(), "https://blog.example.com/"]
    *good, wrong = send_requests(urls, run=run)
    assert [response.status for response in good] == [200] * 3
    assert (plain.log[0].target, secure.paths) == ("/a", ["/b"])
    assert (wrong.error, "mismatch" in wrong.detail) == ("tls", True)


def test_socks_accepts_utf8_credentials_and_reports_errors(http_server):
    address = start_socks_proxy(
        http_server, {(NEWS, 80): http_server.site()}, (b"ann", "密码".encode())
    )
    setting = f"socks5://ann:密码@{address}"
    assert fetch_one(f"http://{NEWS}/a", proxy=setting).title == get_headline("/a")
    unreachable = send_request("http://blog.example.com/", proxy=setting)
    assert ("host unreachable" in unreachable.detail, unreachable.is_client_side) == (True, False)
    refused = send_request(f"http://{NEWS}/", proxy=f"socks5://ann:hunter2@{address}")
    assert ("authentication failure" in refused.detail, refused.is_client_side) == (True, True)
    assert "hunter2" not in refused.detail


@pytest.mark.parametrize(
    ("no_proxy", "skips", "uses"),
    [
        ("*.corp.example", ["a.corp.example", "corp.example"], ["xcorp.example"]),
        (".corp.example, B.test", ["a.b.corp.example", "b.test:81"], ["corp.example.org"]),
        ("a.test:81", ["a.test:81"], ["a.test", "a.test:82"]),
        ("10.*;192.168.0.0/16 ::1", ["10.1.2.3", "192.168.1.1", "[::1]"], ["1.10.2.3"]),
        ("localhost,*", ["a.test"], []),
        ("", [], ["a.test"]),
    ],
)
def test_no_proxy(monkeypatch, no_proxy, skips, uses):
    monkeypatch.setenv("http_proxy", "proxy.test:3128")
    monkeypatch.setenv("no_proxy", no_proxy)
    proxies = Proxies(None)
    hosts = {item: item if "[" in item else item.partition(":")[0] for item in skips + uses}
    assert [item for item in hosts if proxies.select_proxy(f"http://{item}", hosts[item])] == uses


def test_proxy_direct_overrides_environment(http_server, monkeypatch):
    monkeypatch.setenv("all_proxy", "not a proxy")
    assert send_request(http_server.site().url(), proxy="direct").status == 200


@pytest.mark.parametrize("setting", ["ftp://ann:hunter2@127.0.0.1:1", "http://ann:hunter2@:x"])
def test_invalid_proxy_url_is_usage_error(setting):
    with pytest.raises(UsageError, match="expected an HTTP proxy") as caught:
        fetch_one("http://127.0.0.1:1/", proxy=setting)
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize("scheme", ["http", "socks5"])
def test_unreachable_proxy_is_client_side(closed_port, scheme):
    error = send_request(
        f"https://{NEWS}/", proxy=f"{scheme}://ann:hunter2@127.0.0.1:{closed_port}"
    )
    assert (error.error, error.is_client_side) == ("connect", True)
    assert f"cannot connect to the proxy 127.0.0.1:{closed_port}" in error.detail


def test_certificate_error_names_the_proxy(http_server, authority):
    proxy = http_server.site(tls=make_server_context(authority.issue_cert("elsewhere.test")))
    error = send_request(f"https://{NEWS}/", proxy=proxy.origin)
    assert error.detail.startswith("the proxy's certificate: IP address mismatch")


def test_proxy_dns_failure_or_disconnect_is_client_side(http_server):
    unresolved = send_request(f"http://{NEWS}/", proxy="proxy.test:3128")
    assert (unresolved.is_client_side, "the proxy proxy.test" in unresolved.detail) == (True, True)
    assert send_request(
        f"http://{NEWS}/", proxy=http_server.site(default=lambda _: None).origin
    ).is_client_side


def test_timeout_is_client_side_only_if_proxy_is_silent(http_server):
    proxy = http_server.site({"/silent": hang})
    silent, fine = make_request(f"http://{NEWS}/silent", 0.3), make_request(f"http://{NEWS}/")

    async def fetch_alone_then_concurrently():
        async with Client(Options(proxy=proxy.origin)) as client:
            alone = await client.fetch(silent)
            return alone, *await asyncio.gather(client.fetch(silent), client.fetch(fine))

    alone, together, _ = asyncio.run(fetch_alone_then_concurrently())
    assert (alone.is_client_side, alone.detail) == (
        True,
        "no answer through the proxy within 0.3 s",
    )
    assert (together.is_client_side, together.error) == (False, "timeout")
