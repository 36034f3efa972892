"""A page reaches the network only through our client, and only for scripts and data."""

import select
import socket
from types import SimpleNamespace

import pytest

from tests.browser.apps import make_script, make_shell, needs_browser, serve_app, serve_json
from tests.loopback import HttpServer, delay_response, get_headline, make_response
from tests.running import fetch, fetch_one

pytestmark = needs_browser

# Each API that opens a connection. PORT listens on TCP and UDP, and must receive nothing.
CONNECTION_ATTEMPTS_SCRIPT = """
const at = "127.0.0.1:PORT", url = "http://" + at + "/";
document.head.insertAdjacentHTML("beforeend", ["preconnect", "prefetch", "manifest", "icon",
  "stylesheet"].map((rel) => `<link rel=${rel} href=${url}>`).join("") +
  `<style>@font-face { font-family: f; src: url(${url}) } body { font-family: f }</style>`);
document.body.insertAdjacentHTML("beforeend", `<img src=${url}><video autoplay src=${url}></video>
  <iframe src=${url}></iframe><object data=${url}></object><a id=file download href=/file></a>`);
const rules = document.createElement("script");
rules.type = "speculationrules";
rules.text = JSON.stringify({prefetch: [{urls: [url, "/next"]}], prerender: [{urls: ["/next"]}]});
document.head.append(rules);
for (const attempt of [
  () => file.click(),
  () => open(url),
  () => navigator.sendBeacon(url),
  () => new EventSource(url),
  () => new WebSocket("ws://" + at),
  () => new WebTransport("https://" + at),
  () => fetch(url + "film.mp4"),
  () => fetch("/file", {method: "DELETE"}),
  () => navigator.serviceWorker.register("/worker.js"),
  () => new SharedWorker(URL.createObjectURL(new Blob([`fetch("${url}")`]))),
  () => new Worker(URL.createObjectURL(new Blob([`new WebSocket("ws://${at}")`]))),
  () => {
    const urls = ["stun:" + at, "turn:" + at, "turn:" + at + "?transport=tcp"];
    window.peer = new RTCPeerConnection({iceServers: [{urls, username: "a", credential: "b"}]});
    peer.createDataChannel("out");
    peer.setLocalDescription();
  },
]) try { attempt(); } catch {}
setTimeout(() => show("The story behind page other-ways"), 1000);
"""
STORAGE_SCRIPT = """
const mark = localStorage.mark || document.cookie;
localStorage.mark = "seen"; document.cookie = "mark=seen";
show(mark ? "This browser was here before" : "This browser is new to us all");
"""


@pytest.fixture(scope="module")
def crawl_result(tmp_path_factory):
    http_server = HttpServer()
    tcp, udp = socket.create_server(("127.0.0.1", 0)), socket.socket(type=socket.SOCK_DGRAM)
    udp.bind(tcp.getsockname())
    cors = {"access_control_allow_origin": "*"}
    other = http_server.site(default=lambda request: serve_json(request, **cors), host="127.0.0.2")
    routes = {
        "/robots.txt": make_response(
            "User-agent: *\nDisallow: /api/private", content_type="text/plain"
        ),
        "/worker.js": make_script(""),
        "/other-ways": make_shell(
            CONNECTION_ATTEMPTS_SCRIPT.replace("PORT", str(tcp.getsockname()[1]))
        ),
        "/elsewhere": make_shell(f"load('{other.url('/api/elsewhere')}')"),
        "/moved": make_shell("load('/api/moved')"),
        "/api/moved": make_response(status=302, location=other.url("/api/moved")),
        "/private": make_shell("load('/api/private')"),
        "/agent": make_shell("show('We are known as ' + navigator.userAgent)"),
        "/many": make_shell(
            "Promise.all([...'abcdefgh'].map((name) => fetch('/slow?' + name)))"
            ".then(() => load('/api/many'))"
        ),
        "/slow": delay_response(0.05, serve_json),
    }
    site = serve_app(http_server, routes, host="127.0.0.1")
    neighbours = [
        serve_app(http_server, {"/mark": make_shell(STORAGE_SCRIPT)}, host="127.0.0.3")
        for _ in range(2)
    ]
    rules = tmp_path_factory.mktemp("render") / "rules.toml"
    rules.write_text('["127.0.0.1"]\nheaders = { X-Token = "secret" }\n')
    paths = ["/other-ways", "/elsewhere", "/moved", "/private", "/agent", "/many"]
    listed = [site.url(path).replace("//", "//ann:pw@") for path in paths]
    records = fetch(
        listed + [each.url("/mark") for each in neighbours],
        render=True,
        rules=rules,
        per_host=2,
        user_agent="tide-bot",
        header="Accept-Language: zh-CN",
    )
    http_server.close()
    with tcp, udp:
        yield SimpleNamespace(
            site=site,
            other=other,
            sockets=[tcp, udp],
            records=dict(zip(paths, records, strict=False)),
            neighbours=records[len(paths) :],
        )


def test_browser_opens_no_connection_and_fetches_no_media(crawl_result):
    assert crawl_result.records["/other-ways"].title == get_headline("other-ways")
    assert select.select(crawl_result.sockets, [], [], 0)[0] == []
    assert not {"/file", "/next", "/worker.js", "/favicon.ico"} & set(crawl_result.site.paths)


def test_secrets_do_not_follow_cross_host_redirect(crawl_result):
    assert crawl_result.records["/elsewhere"].title == get_headline("elsewhere")
    assert crawl_result.records["/moved"].title == get_headline("moved")
    for request in crawl_result.site.requests:
        assert request.headers["x-token"] == "secret"
        assert request.headers["authorization"] == "Basic YW5uOnB3"
    assert len(crawl_result.other.requests) == 2
    for request in crawl_result.other.log:
        assert not {"x-token", "authorization"} & set(request.headers)
        assert "pw" not in request.headers.get("referer", "")


def test_requests_use_configured_user_agent_and_headers(crawl_result):
    assert crawl_result.records["/agent"].title == "We are known as tide-bot"
    for request in crawl_result.site.requests + crawl_result.other.requests:
        assert request.headers["user-agent"] == "tide-bot"
        assert request.headers["accept-language"] == "zh-CN"


def test_requests_obey_per_host_limit(crawl_result):
    assert crawl_result.records["/many"].title == get_headline("many")
    assert crawl_result.site.peak_concurrency == 2


def test_requests_obey_robots_and_detail_names_refused_url(crawl_result):
    record = crawl_result.records["/private"]
    assert "/api/private" not in crawl_result.site.paths
    assert record.error == "no_title" and "robots.txt" in record.detail


def test_sites_share_no_cookies_or_storage(crawl_result):
    assert [record.title for record in crawl_result.neighbours] == [
        "This browser is new to us all"
    ] * 2


def test_crawl_delay_does_not_count_against_the_timeout(http_server):
    source = (
        "(async () => { for (const n of [1, 2, 3, 4]) await fetch(`/${n}`); load('/api/a') })()"
    )
    robots = make_response("User-agent: *\nCrawl-delay: 2")
    site = serve_app(http_server, {"/": make_shell(source), "/robots.txt": robots})
    assert fetch_one(site.url(), render=True, timeout=8).title == get_headline("a")
