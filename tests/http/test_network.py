"""DNS, file descriptors and failures of this process."""

import asyncio
import errno
import os
import socket
import sys
import threading
import time

import aiohappyeyeballs
import aiohttp
import pytest

from crawler import CrawlerError
from crawler.core import tasks
from tests.http.helpers import make_request, send_request, send_requests
from tests.loopback import get_headline, make_response
from tests.running import fetch, fetch_one, posix_only


def test_connect_and_dns_errors_are_distinguished(closed_port):
    records = fetch([f"http://127.0.0.1:{closed_port}/", "http://unknown.test/"], retries=0)
    assert [(record.error, record.status) for record in records] == [
        ("connect", None),
        ("dns", None),
    ]


def test_local_names_are_fetched_and_invalid_names_fail(http_server, names):
    site = http_server.site()
    names["intranet"] = names["xn--fsqu00a.test"] = site.host
    hosts = ["localhost", "intranet", "例子.test", "a..example.test", "x" * 64 + ".test"]
    records = fetch([f"http://{host}:{site.port}/" for host in hosts])
    assert [record.error for record in records] == [None, None, None, "invalid_url", "invalid_url"]


def test_public_name_with_private_address_is_refused(http_server, names):
    site = http_server.site()
    names["news.example.com"] = site.host
    url = f"http://news.example.com:{site.port}/a"
    assert fetch_one(url).error == "private_address"
    assert site.log == []
    assert fetch_one(url, allow_private=True).title == get_headline("/a")


def test_slow_lookups_do_not_block_other_hosts(http_server, names):
    site, release = http_server.site(), threading.Event()
    for number in range(40):
        names[f"slow{number}.test"] = lambda: release.wait(20) and "nowhere"
    names["healthy.test"] = site.host
    urls = [f"http://{name}:{site.port}/" for name in names if name != "localhost"]
    try:
        *slow, healthy = fetch(urls, timeout=0.7, retries=0)
    finally:
        release.set()
    assert healthy.error is None
    assert {record.error for record in slow} == {"timeout"}


def test_overloaded_resolver_is_throttled(http_server, names):
    site, responses = http_server.site(), []

    def resolve_rate_limited():
        if len(responses) >= 50 and time.monotonic() - responses[-50] < 0.25:
            raise socket.gaierror(socket.EAI_AGAIN, "try again")
        responses.append(time.monotonic())
        return site.host

    names |= {f"host{number}.test": resolve_rate_limited for number in range(200)}
    records = fetch([f"http://host{number}.test:{site.port}/" for number in range(200)])
    assert [record.detail for record in records if record.error] == []


@posix_only
def test_many_hosts_fit_in_few_descriptors(http_server, cli_runner):
    import resource

    cli_runner.list(http_server.site().url() for _ in range(300))

    def set_limit():
        resource.setrlimit(resource.RLIMIT_NOFILE, (128, 128))

    records = cli_runner.crawl("--concurrency", 100, "--retries", 0, preexec_fn=set_limit)
    assert [record["error"] for record in records] == [None] * 300


def test_resolver_failure_is_client_side_but_nxdomain_is_not(names):
    def fail_lookup():
        raise socket.gaierror(socket.EAI_AGAIN, "try again")

    release = threading.Event()
    names |= {"again.test": fail_lookup, "silent.test": lambda: release.wait(5) and "nowhere"}
    urls = ["http://again.test/", make_request("http://silent.test/", 0.1), "http://missing.test/"]
    errors = send_requests(urls)
    release.set()
    assert [
        (item.error, item.is_transient, item.is_client_side, item.detail) for item in errors
    ] == [
        ("dns", True, True, "the lookup of again.test failed temporarily"),
        ("timeout", True, True, "no answer from the resolver within 0.1 s"),
        ("dns", False, False, "no such name: missing.test"),
    ]


@pytest.mark.parametrize(
    ("code", "is_client_side"),
    [(errno.ENETUNREACH, True), (errno.EHOSTUNREACH, False), (errno.ECONNREFUSED, False)],
)
def test_unreachable_network_is_client_side(monkeypatch, closed_port, code, is_client_side):
    async def fail(*_, **__):
        raise OSError(code, "no")

    monkeypatch.setattr(aiohappyeyeballs, "start_connection", fail)
    error = send_request(f"http://127.0.0.1:{closed_port}/")
    assert (error.error, error.is_client_side) == ("connect", is_client_side)
    assert error.detail == f"cannot connect to 127.0.0.1:{closed_port}: {os.strerror(code)}"


def test_thread_exhaustion_stops_the_run(monkeypatch):
    def refuse_thread(_):
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr(tasks, "_idle_threads", [])
    monkeypatch.setattr(threading.Thread, "start", refuse_thread)
    with pytest.raises(CrawlerError, match="out of memory or threads"):
        send_request("http://localhost:1/")


@posix_only
def test_lookup_stops_the_run_before_address_space_is_exhausted(monkeypatch):
    monkeypatch.setattr(tasks, "_idle_threads", [])
    monkeypatch.setattr(tasks, "MIN_FREE_ADDRESS_SPACE", 2**60)
    with pytest.raises(CrawlerError, match="ulimit -v"):
        send_request("http://localhost:1/")


@pytest.mark.parametrize(
    ("error", "message"),
    [
        (MemoryError(), "out of memory"),
        (OSError(errno.ENOMEM, "no memory"), "out of memory"),
        (socket.gaierror(socket.EAI_MEMORY, "no memory"), "out of memory"),
        (KeyError("x"), "internal error .* KeyError"),
    ],
)
def test_local_failure_in_lookup_stops_the_run(names, error, message):
    def fail_lookup():
        raise error

    names["a.test"] = fail_lookup
    with pytest.raises(CrawlerError, match=message):
        send_request("http://a.test/")


def test_memory_error_in_parser_stops_the_run(http_server, monkeypatch):
    def fail_allocation(*_):
        raise MemoryError

    monkeypatch.setattr(aiohttp.StreamReader, "feed_data", fail_allocation)
    with pytest.raises(CrawlerError, match="out of memory"):
        send_request(http_server.site(default=make_response("<p>")).url(), run=asyncio.run)


@pytest.mark.skipif(sys.platform != "linux", reason="needs RLIMIT_AS")
@pytest.mark.parametrize("megabytes", [300, 450])
def test_address_space_limit_exits_with_the_cause(http_server, cli_runner, megabytes):
    import resource

    def limit_address_space():
        resource.setrlimit(resource.RLIMIT_AS, (megabytes << 20,) * 2)

    cli_runner.list(http_server.site().urls(3))
    process = cli_runner.run("urls.txt", code=1, preexec_fn=limit_address_space)
    assert "ulimit -v" in process.stderr
