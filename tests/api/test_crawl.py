import asyncio
import itertools
import re
import signal
import sqlite3
import subprocess
import sys
import threading

import pytest

from crawler import UsageError, crawl, crawl_sync, purify
from crawler.api import crawl_async
from tests.loopback import get_headline, hang, html, make_response
from tests.running import ROOT, fetch, fetch_one, find_workers, wait_until


def test_crawl_has_no_side_effects(http_server, tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    site, sigterm_handler = http_server.site(), signal.getsignal(signal.SIGTERM)
    records = fetch([site.url("/a"), "nonsense", site.url("/a")])
    assert [record.title for record in records] == [get_headline("a"), None, get_headline("a")]
    assert capfd.readouterr() == ("", "")
    assert (list(tmp_path.iterdir()), find_workers()) == ([], [])
    assert signal.getsignal(signal.SIGTERM) == sigterm_handler


def test_urls_may_be_bytes_or_have_bom_and_newline(http_server):
    url = http_server.site().url()
    assert [record.url for record in fetch([f"\ufeff{url}\r\n", url.encode()])] == [url, url]


def test_async_input_may_wait_for_previous_record(http_server):
    site = http_server.site()

    async def main():
        seen = asyncio.Queue()

        async def generate_urls():
            for url in site.urls(3):
                yield url
                await seen.get()

        return [seen.put_nowait(None) or record.url async for record in crawl(generate_urls())]

    assert asyncio.run(main()) == site.urls(3)


@pytest.mark.parametrize("exit_method", ["break", "cancel"])
def test_early_exit_releases_resources(http_server, exit_method):
    fast, slow = http_server.site(), http_server.site(default=hang)

    async def consume_records(has_record):
        async for _ in crawl([*slow.urls(50), fast.url()]):
            has_record.set()
            if exit_method == "break":
                break

    async def main():
        task = asyncio.create_task(consume_records(has_record := asyncio.Event()))
        await has_record.wait()
        task.cancel()
        await asyncio.to_thread(wait_until, lambda: not (find_workers() or fast.connections), 10)
        await asyncio.sleep(0.1)
        return asyncio.all_tasks() - {asyncio.current_task()}

    assert asyncio.run(main()) == set()


def test_slow_consumer_applies_backpressure_to_requests_and_input(http_server, monkeypatch):
    monkeypatch.setattr(crawl_async, "MAX_LOOKAHEAD", 2000)
    site, numbers = http_server.site(), itertools.count()

    async def main():
        records = crawl((site.url(f"/{number}") for number in numbers), concurrency=10)
        await anext(records)
        await asyncio.sleep(1)
        await records.aclose()

    asyncio.run(main())
    assert len(site.requests) < 1000
    assert next(numbers) < 3000


def test_fetched_pages_are_yielded_before_deadline(http_server):
    site = http_server.site({"/2": hang})
    assert [record.line for record in fetch(site.urls(3), deadline=2.5)] == [1, 2]


def test_input_iterator_exception_propagates():
    def generate_urls():
        yield "nonsense"
        raise KeyError("custom")

    with pytest.raises(KeyError, match="custom"):
        fetch(generate_urls())


@pytest.mark.parametrize(
    ("urls", "options", "message"),
    [
        ("http://a.test/", {}, "in a list"),
        ([], {"concurency": 5}, "'concurrency'"),
        ([], {"concurrency": 0}, "whole number"),
        ({"url": "http://a.test/"}, {}, "in a list"),
        ([], {"proxy": "ftp://127.0.0.1:1"}, "proxy"),
        ([], {"output": "x.jsonl"}, "writes none"),
    ],
)
@pytest.mark.parametrize("function", [crawl, crawl_sync])
def test_invalid_arguments_raise_before_iteration(function, urls, options, message):
    with pytest.raises(UsageError, match=message):
        function(urls, **options)


def test_other_mapping_keys_become_meta(http_server):
    url, opaque_value = http_server.site().url("/a"), object()
    inputs = [{"url": url, "custom": opaque_value}, {"url": url}, {"id": 3}, {"url": None}, url]
    assert [(record.error, record.meta) for record in fetch(inputs)] == [
        (None, {"custom": opaque_value}),
        (None, None),
        ("invalid_url", {"id": 3}),
        ("invalid_url", None),
        (None, None),
    ]
    assert inputs[0] == {"url": url, "custom": opaque_value}


def test_crawl_sync_reads_cursor_inside_running_loop(http_server):
    database = sqlite3.connect(":memory:")  # It refuses other threads.
    rows = database.execute("VALUES (?), ('x')" + ", ('x')" * 300, [http_server.site().url("/a")])

    async def crawl_inside_loop():
        return {record.line: record.title for record in crawl_sync(url for (url,) in rows)}

    assert asyncio.run(crawl_inside_loop()) == dict.fromkeys(range(1, 303)) | {1: get_headline("a")}
    database.close()


def test_crawl_sync_early_exit_releases_resources(http_server):
    fast, slow, threads = (
        http_server.site(),
        http_server.site(default=hang),
        set(threading.enumerate()),
    )
    for record in crawl_sync([*slow.urls(5), fast.url()]):
        assert record.title
        break
    assert find_workers() == []
    wait_until(lambda: set(threading.enumerate()) <= threads, 10)


def test_crawl_sync_propagates_exceptions(monkeypatch):
    with pytest.raises(ZeroDivisionError):
        list(crawl_sync(str(1 / number) for number in (1, 0)))
    monkeypatch.setattr(crawl_async, "open_engine", lambda *_: {}["no engine"])
    with pytest.raises(KeyError, match="no engine"):
        list(crawl_sync(["x"]))


def test_process_exits_with_unfinished_crawl_sync(http_server):
    urls = [http_server.site().url(), http_server.site(default=hang).url()]
    code = f"import crawler; records = crawler.crawl_sync({urls}); print(next(records).line)"
    result = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, timeout=20
    )
    assert (result.returncode, result.stdout, result.stderr) == (0, "1\n", "")


def test_purify_reloads_modified_rules_file(tmp_path):
    page, rules = html("Tide tables (Video) 2024"), tmp_path / "rules.toml"
    rules.write_text('["a.test/news/*"]\nstrip = "(Video)"')
    assert purify(page, "http://a.test/news/1", rules=rules).title == "Tide tables 2024"
    assert purify(page, "http://a.test/1", rules=rules).title == "Tide tables (Video) 2024"
    rules.write_text('["*"]\nstrip = "Tide "')
    assert purify(page, rules=str(rules)).title == "tables (Video) 2024"
    with pytest.raises(UsageError, match="cannot read"):
        purify(page, rules=tmp_path / "absent.toml")
    with pytest.raises(ValueError, match="'best' or 'classic'"):
        purify(page, method="newest")


def test_purify_loads_no_network_code():
    code = "import sys, crawler; crawler.purify('x'); assert 'aiohttp' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_purify_result_equals_crawl_result(http_server):
    page, content_type = html("逛夜市必吃的五種小吃", "巷口生活誌").encode("big5"), "text/html"
    url = http_server.site(default=make_response(page, content_type=content_type)).url()
    result, record = purify(page, url, content_type), fetch_one(url)
    assert result.title == record.title == "逛夜市必吃的五種小吃"
    assert result.confidence == record.confidence


def list_doc_examples():
    for name in ("README.md", "README.zh-CN.md", "docs/library.md"):
        text = (ROOT / name).read_text("utf-8")
        for number, code in enumerate(re.findall(r"```python\n(.*?)```", text, re.S), 1):
            yield pytest.param(code, id=f"{name} {number}")


@pytest.mark.parametrize("code", list(list_doc_examples()))
def test_doc_examples_print_documented_output(http_server, cli_runner, code):
    """None has a __main__ guard. A `# prints:` comment gives a line of the output."""
    site = http_server.site(default=make_response(html("Why there are two tides a day")))
    cli_runner.list(site.urls(3))
    cli_runner.write("example.py", code.replace("https://example.com", site.origin))
    command = [sys.executable, "-X", "utf8", "example.py"]
    result = subprocess.run(
        command, cwd=cli_runner.directory, capture_output=True, encoding="utf-8"
    )
    assert (result.returncode, result.stderr) == (0, "")
    expected_lines = re.findall(r"# prints: (.*)", code)
    assert expected_lines
    assert set(expected_lines) <= set(result.stdout.splitlines())
