"""One ordinary run of the command."""

import gzip
import json
import os
import re
import subprocess
import sys
from contextlib import closing
from types import SimpleNamespace

import pytest
import trustme

from crawler import Record, __version__
from crawler.cli.crawl_run import has_too_many_failures
from crawler.cli.run_summary import log_run_summary
from crawler.storage.statistics import RunStatistics
from tests.loopback import delay_response, get_headline, hang, html, make_response
from tests.running import posix_only, wait_until


def test_each_input_row_gets_one_complete_record(http_server, cli_runner):
    site = http_server.site({"/gone": make_response(status=404)})
    duplicate_url = site.url("/a#top").upper().replace("/A", "/a")
    cli_runner.list(
        [site.url("/a"), "", "# a comment", "not a url", site.url("/gone"), duplicate_url]
    )
    result = cli_runner.run("urls.txt")
    records = cli_runner.records()
    assert [(record["line"], record["title"], record["error"]) for record in records] == [
        (1, get_headline("/a"), None),
        (4, None, "invalid_url"),
        (5, None, "http_error"),
        (6, get_headline("/a"), None),
    ]
    assert all(tuple(record) == Record.__struct_fields__ for record in records)
    assert (records[3]["url"], records[3]["id"]) == (duplicate_url, records[0]["id"])
    assert site.paths.count("/a") == 1
    assert result.stdout == ""
    assert "pages/s" not in result.stderr  # Only a terminal gets the bar.
    for expected in (f"→ {get_headline('/a')}", "1 http_error: see", "urls.jsonl"):
        assert expected in result.stderr
    summary = cli_runner.summary()
    assert (summary["format"], summary["finished"], summary["records"]) == (3, True, 4)
    assert summary["errors"] == {"invalid_url": 1, "http_error": 1}
    assert summary["hosts"][site.host] == {"records": 3, "failed": 1}


def test_lists_of_mixed_formats_share_one_output(http_server, cli_runner):
    site = http_server.site()
    (cli_runner.directory / "urls.csv").write_bytes(
        f"栏目,网址\r\n科普,{site.url('/a')}\r\n".encode("gbk")
    )
    (cli_runner.directory / "more.gz").write_bytes(gzip.compress(site.url("/b").encode()))
    cli_runner.run("urls.csv", "more.gz", "-", input=json.dumps({"url": site.url("/c"), "n": 1}))
    assert [
        (record["list"], record["title"], record["meta"]) for record in cli_runner.records()
    ] == [
        ("-", get_headline("/c"), {"n": 1}),
        ("more.gz", get_headline("/b"), None),
        ("urls.csv", get_headline("/a"), {"栏目": "科普"}),
    ]


def test_standard_output_is_utf8_with_one_record_a_line(http_server, cli_runner):
    site = http_server.site(default=make_response(html("潮汐\u2028的原理 🌊\x1b[2J")))
    cli_runner.list(site.urls(2))
    result = cli_runner.run("urls.txt", "-o", "-", env=os.environ | {"PYTHONIOENCODING": "ascii"})
    assert [json.loads(line)["error"] for line in result.stdout.splitlines()] == [None, None]
    assert "的原理 🌊" in result.stdout
    assert "\x1b" not in result.stderr
    assert not cli_runner.output.parent.exists()


def test_records_stream_out_while_a_pipe_is_still_open(http_server, cli_runner):
    process = cli_runner.start("-", "-o", "-")
    for url in http_server.site().urls(2):
        print(url, file=process.stdin, flush=True)
        assert json.loads(process.stdout.readline())["url"] == url
    process.stdin.close()
    assert process.wait(20) == 0


def test_blocked_stdout_applies_backpressure(http_server, cli_runner):
    site = http_server.site()
    cli_runner.list(site.urls(6000))
    process = cli_runner.start("urls.txt", "-o", "-")
    counts = []
    wait_until(lambda: counts.append(len(site.log)) or counts[-25:] == [max(100, counts[-1])] * 25)
    assert len(site.log) < 5000
    process.stdout.close()
    assert process.wait(20) == 1
    assert "Traceback" not in process.stderr.read()


def test_passwords_are_absent_from_files_and_log(http_server, cli_runner):
    site = http_server.site()
    cli_runner.list([site.url().replace("://", "://ann:hunter2@"), "ftp://ann:hunter2@host/x"])
    result = cli_runner.run("urls.txt")
    files = b"".join(path.read_bytes() for path in cli_runner.output.parent.iterdir())
    assert b"hunter2" not in files + result.stderr.encode()


@pytest.mark.parametrize(
    ("failed", "records", "limit", "expected"),
    [
        (3, 3, None, True),
        (98, 99, None, False),
        (51, 100, None, True),
        (50, 100, None, False),
        (2, 10, 0.1, True),
        (0, 0, None, False),
    ],
)
def test_failure_rate_threshold(failed, records, limit, expected):
    assert (
        has_too_many_failures(SimpleNamespace(failure_count=failed, record_count=records), limit)
        is expected
    )


def test_too_many_failures_finish_with_exit_3(http_server, cli_runner):
    cli_runner.list([http_server.site().url(), "not a url"])
    assert len(cli_runner.crawl("--max-failure-rate", 0.1, code=3)) == 2
    assert (cli_runner.summary()["exit_code"], cli_runner.summary()["finished"]) == (3, True)


@pytest.mark.parametrize(
    ("arguments", "code", "expected"),
    [
        ([], 2, "name a list"),
        (["urls.txt", "absent.txt"], 2, "absent.txt"),
        (["urls.txt", "book.xlsx"], 2, "CSV"),
        (["urls.txt", "-o", "urls.txt"], 2, "also an input"),
        (["urls.txt", "-o", "urls.txt/out.jsonl"], 1, "cannot write"),
        (["urls.txt", "--concurency", "5"], 2, "--concurrency"),
        (["urls.txt", "--timeout", "soon"], 2, "--timeout"),
        (["urls.txt", "--header", "cookie: a=1"], 2, "--rules"),
        (["urls.txt", "--rules", "bad.toml"], 2, "line 2"),
        (["urls.txt", "--config", "typo.toml"], 2, "per_host"),
    ],
)
def test_usage_error_is_one_line_and_precedes_requests(
    http_server, cli_runner, run_main, arguments, code, expected
):
    site = http_server.site()
    cli_runner.list(site.urls(1))
    cli_runner.write("book.xlsx", "PK\x03\x04\0\0[Content_Types].xml")
    cli_runner.write("bad.toml", '["a.test"]\nstrip = oops')
    cli_runner.write("typo.toml", "per-hots = 2")
    [line] = run_main(*arguments, code=code).err.splitlines()
    assert expected in line
    assert site.log == []


def test_command_line_overrides_config_file(http_server, cli_runner):
    site = http_server.site()
    cli_runner.list(site.urls(1))
    cli_runner.write("config.toml", 'user-agent = "from-file"\nheader = ["Accept-Language: zh"]')
    cli_runner.crawl("--config", "config.toml", "--user-agent", "from-line")
    headers = site.requests[0].headers
    assert (headers["user-agent"], headers["accept-language"]) == ("from-line", "zh")


def test_bottleneck_host_is_logged(http_server, cli_runner):
    site = http_server.site()
    cli_runner.list(site.urls(600))
    line = cli_runner.start("urls.txt", "--delay", 1).stderr.readline()
    assert re.search(rf"{site.host} has \d+ URLs left, about 10 min; a shorter --delay", line)


def test_record_is_flushed_while_other_requests_are_pending(http_server, cli_runner):
    cli_runner.list([http_server.site().url(), http_server.site(default=hang).url()])
    process = cli_runner.start("urls.txt")
    wait_until(cli_runner.count_records)
    assert process.poll() is None


@posix_only
def test_progress_bar_is_shown_on_a_terminal(http_server, cli_runner):
    import termios

    cli_runner.list(http_server.site(default=delay_response(0.1)).urls(16))
    master_fd, slave_fd = os.openpty()
    termios.tcsetwinsize(slave_fd, (24, 100))
    cli_runner.start("urls.txt", stderr=slave_fd).wait(20)
    output = os.read(master_fd, 2**16).decode()
    os.close(master_fd), os.close(slave_fd)
    assert re.search(r"\d+/16 \[.*<.* pages/s, 0 failed\]", output)


def test_version_and_help(run_main):
    assert run_main("--version").out == f"title-crawler {__version__}\n"
    assert "--retry-failed" in run_main("--help").out


@pytest.mark.parametrize(
    ("suggests_render", "suffix"),
    [(True, "fill; --render runs them in a browser."), (False, "fill.")],
)
def test_shells_are_counted_and_render_is_suggested(suggests_render, suffix, caplog):
    caplog.set_level("INFO")
    with closing(RunStatistics()) as statistics:
        for cause in ("shell", "shell", None):
            statistics.add_record(Record(error="no_title", cause=cause))
        log_run_summary(statistics, 3, 1, suggests_render=suggests_render)
    assert caplog.messages[-1] == f"Found 2 empty shells that scripts would {suffix}"


@pytest.mark.parametrize("has_cert_file", [False, True])
def test_aiohttp_import_skips_roots_and_restores_ssl_cert_file(
    http_server, cli_runner, has_cert_file
):
    script = """import os, ssl, sys, crawler.cli
ssl.SSLContext.set_default_verify_paths = lambda _: print(os.environ.get("SSL_CERT_FILE"))
try:
    crawler.cli.main()
finally:
    print(os.environ.get("SSL_CERT_FILE"))
"""
    env = {name: value for name, value in os.environ.items() if name != "SSL_CERT_FILE"}
    cli_runner.write("ours.pem", trustme.CA().cert_pem.bytes().decode())
    env |= {"SSL_CERT_FILE": "ours.pem"} if has_cert_file else {}
    command = [sys.executable, "-c", script, cli_runner.list(http_server.site().urls(1))]
    output = subprocess.check_output(command, cwd=cli_runner.directory, env=env, text=True)
    *import_values, final_value = output.split()
    assert set(import_values) <= {os.devnull}
    assert final_value == ("ours.pem" if has_cert_file else "None")
