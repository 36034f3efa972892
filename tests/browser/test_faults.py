"""Browser crashes, launch failures and process cleanup."""

import sys
from contextlib import suppress

import psutil
import pytest

from crawler.core.errors import CrawlerError, UsageError
from tests.browser.apps import find_browser_processes, make_shell, needs_browser, serve_app
from tests.loopback import get_headline, hang
from tests.running import fetch, fetch_one, has_exited, posix_only, wait_until

INFINITE_LOOP_PAGE = make_shell("fetch('/api/spinning'); setTimeout(() => { for (;;); }, 20)")
HEALTHY_PAGE = make_shell("load('/api' + location.pathname)")


@needs_browser
def test_infinite_loop_or_browser_crash_fails_only_its_page(http_server):
    def kill_browser(request):
        for process in find_browser_processes():
            with suppress(psutil.Error):
                if "--remote-debugging-pipe" in process.cmdline():
                    process.kill()

    good = [f"/{number}" for number in range(2)]
    routes = {
        "/spins": INFINITE_LOOP_PAGE,
        "/kills": make_shell("load('/api/kill')"),
        "/api/kill": kill_browser,
    }
    site = serve_app(http_server, routes | dict.fromkeys(good, HEALTHY_PAGE))
    kills, spins, *others = fetch(
        map(site.url, ["/kills", "/spins", *good]), render=True, timeout=3
    )
    assert (kills.error, spins.error) == ("parser_crash", "timeout")
    assert [record.title for record in others] == list(map(get_headline, good))
    assert all(map(has_exited, find_browser_processes()))


@needs_browser
@posix_only
def test_browser_exits_after_sigkill(http_server, cli_runner):
    site = serve_app(http_server, {"/spins": INFINITE_LOOP_PAGE, "/api/spinning": hang})
    run = cli_runner.start(cli_runner.list([site.url("/spins")]), "--render")
    wait_until(lambda: "/api/spinning" in site.paths)
    processes = find_browser_processes(run.pid)
    assert len(processes) > 2
    run.kill()
    wait_until(lambda: all(map(has_exited, processes)), timeout=10)


@posix_only
def test_browser_starts_lazily_and_reports_launch_failure(http_server, tmp_path):
    pytest.importorskip("playwright")
    broken = tmp_path / "browser"
    broken.write_text("#!/bin/sh\nexit 1\n")
    broken.chmod(0o755)
    site = http_server.site({"/shell": HEALTHY_PAGE})
    assert fetch_one(site.url("/plain"), render=True, browser=broken).title == get_headline("plain")
    with pytest.raises(CrawlerError, match=rf"\Athe browser {broken} does not start: .+\Z"):
        fetch_one(site.url("/shell"), render=True, browser=broken)


def test_missing_browser_is_usage_error_before_any_request(http_server, cli_runner):
    pytest.importorskip("playwright")
    site = http_server.site()
    done = cli_runner.run(cli_runner.list([site.url()]), "--render", "--browser", "nowhere", code=2)
    [line] = done.stderr.splitlines()
    assert "--browser: nowhere" in line
    assert not site.log and not cli_runner.output.exists()


def test_missing_extra_or_chromium_is_reported(http_server, monkeypatch):
    pytest.importorskip("playwright")
    site = http_server.site()
    monkeypatch.setenv("PATH", "")
    with pytest.raises(UsageError, match="no Chromium on PATH"):
        fetch_one(site.url(), render=True)
    monkeypatch.setitem(sys.modules, "playwright", None)
    with pytest.raises(UsageError, match=r"pip install .*\[render]"):
        fetch_one(site.url(), render=True)
    assert not site.log
