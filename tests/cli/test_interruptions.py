"""However a run ends, the same command resumes it, and each input row gets exactly one record."""

import asyncio
import os
import random
import signal
import time
from collections import Counter

import psutil
import pytest

from tests.indexing.results_files import write_results
from tests.loopback import delay_response, get_headline, hang, html, make_response, serve_article
from tests.running import ROOT, find_workers, has_exited, posix_only, wait_until

pytestmark = posix_only


@pytest.fixture
def site(http_server, cli_runner):
    """Responds to 60 requests, then blocks until `site.is_unblocked` is set."""

    async def respond(request):
        while len(site.log) > 60 and not site.is_unblocked:
            await asyncio.sleep(0.01)
        return serve_article(request)

    site = http_server.site(default=respond)
    site.is_unblocked = False
    site.listed = [*site.urls(150), "not a url", *site.urls(20)]
    cli_runner.list(site.listed)
    return site


def make_environment(cli_runner, code):
    """An environment in which every Python process runs `code` first."""
    cli_runner.write("sitecustomize.py", code)
    return os.environ | {"PYTHONPATH": os.pathsep.join([str(cli_runner.directory), str(ROOT)])}


def assert_resume_completes(cli_runner, site):
    saved = cli_runner.output.read_text("utf-8", "replace").rpartition("\n")[0]
    site.log.clear()
    site.default = serve_article
    records = cli_runner.crawl()
    assert [record["url"] for record in records] == site.listed
    assert sum(bool(record["title"]) for record in records) == len(records) - 1
    assert not [path for path in site.paths if f'"{site.url(path)}"' in saved]
    assert (cli_runner.summary()["records"], cli_runner.summary()["finished"]) == (
        len(records),
        True,
    )
    assert cli_runner.list_rotated_outputs() == []


@pytest.mark.parametrize(
    ("kill", "number", "code"),
    [
        (os.kill, signal.SIGTERM, 143),
        (getattr(os, "killpg", None), signal.SIGINT, 130),
        (os.kill, 9, -9),
    ],
)
def test_resume_after_signal(cli_runner, site, kill, number, code):
    process = cli_runner.start("urls.txt", start_new_session=True)
    wait_until(lambda: cli_runner.count_records() > 30)
    children = psutil.Process(process.pid).children(recursive=True)
    kill(process.pid, number)
    assert process.wait(10) == code
    wait_until(lambda: all(map(has_exited, children)), 10)
    assert "Traceback" not in process.stderr.read()
    assert not cli_runner.summary()["finished"]
    assert_resume_completes(cli_runner, site)


def test_resume_after_sigkill_at_random_times(cli_runner, site):
    generator = random.Random(0)
    site.routes["/149"], site.default = hang, delay_response(0.02)
    for is_fetching in (False, True, False, True):
        site.log.clear()
        process = cli_runner.start("urls.txt")
        if is_fetching:
            wait_until(lambda: site.log)
        time.sleep(generator.uniform(0.1, 0.4))
        process.kill()
        process.wait()
    del site.routes["/149"]
    assert_resume_completes(cli_runner, site)


def test_resume_after_full_disk(cli_runner, site):
    import resource

    site.is_unblocked = True

    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (60_000, 60_000))

    [line] = cli_runner.run("urls.txt", code=1, preexec_fn=limit_file_size).stderr.splitlines()
    assert "cannot write" in line
    assert_resume_completes(cli_runner, site)


def test_a_piped_list_resumes_too(cli_runner, site):
    text = "\n".join(site.listed)
    process = cli_runner.start("-", "-o", cli_runner.output)
    process.stdin.write(text)
    process.stdin.close()
    wait_until(lambda: cli_runner.count_records() > 30)
    process.terminate()
    assert process.wait(20) == 143
    site.is_unblocked = True
    assert "Resuming" in cli_runner.run("-", "-o", cli_runner.output, input=text).stderr
    assert [record["url"] for record in cli_runner.records()] == site.listed


def test_deadline_is_enforced_while_stdin_blocks(cli_runner, site):
    cli_runner.output.parent.mkdir()
    write_results(
        cli_runner.output, [], finished=False, lists_digest="of a run that the pipe may resume"
    )
    env = make_environment(
        cli_runner, "import crawler.cli.supervisor as module\nmodule._GRACE_SECONDS = 0.1"
    )
    process = cli_runner.start("-", "-o", cli_runner.output, "--deadline", 0.5, env=env)
    assert process.wait(20) == 4
    assert process.stderr.read().endswith("while waiting for the lists or the output.\n")


def test_a_second_run_on_the_same_output_is_refused(cli_runner, site):
    site.default = hang
    first = cli_runner.start("urls.txt")
    wait_until(lambda: site.requests)
    assert "locked" in cli_runner.run("urls.txt", code=1).stderr
    assert first.poll() is None


@pytest.mark.parametrize("number", [9, getattr(signal, "SIGSTOP", None)], ids=["killed", "stopped"])
def test_killed_or_stopped_worker_loses_no_record(cli_runner, site, number):
    env = make_environment(
        cli_runner, "import crawler.extraction.process as module\nmodule.BATCH_TIMEOUT = 1"
    )
    process = cli_runner.start("urls.txt", env=env)
    wait_until(lambda: cli_runner.count_records() > 30)
    find_workers(process.pid)[0].send_signal(number)
    site.is_unblocked = True
    assert process.wait(60) == 0
    assert Counter(record["error"] for record in cli_runner.records()) == {
        None: 170,
        "invalid_url": 1,
    }


def test_only_the_crashing_page_gets_parser_crash(http_server, cli_runner):
    env = make_environment(
        cli_runner,
        "import os, crawler.extraction.read as module\n"
        "real = module.extract_result\n"
        "module.extract_result = lambda x: "
        "os._exit(9) if b'poison' in x.response.body else real(x)\n",
    )
    site = http_server.site({"/25": make_response(html("poison"))})
    cli_runner.list(site.urls(50))
    records = cli_runner.crawl("--per-host", 50, env=env)
    assert [record["title"] or record["error"] for record in records] == [
        "parser_crash" if number == 25 else get_headline(str(number)) for number in range(50)
    ]
