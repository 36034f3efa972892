import os
import subprocess
import sys
from collections import Counter

import psutil
import pytest

from tests.follow.sites import get_paths, serve_site
from tests.loopback import delay_response, get_headline, hang, html, make_response
from tests.running import ROOT, has_exited, posix_only, wait_until

pytest.importorskip("distributed")
pytestmark = posix_only


class Cluster:
    def __init__(self, directory, port):
        self.directory, self.address, self.processes = directory, f"tcp://127.0.0.1:{port}", []
        self.scheduler = self._start("Scheduler at", "scheduler", "--port", str(port))

    def add_worker(self, nanny="--no-nanny", **settings):
        """A nanny is Dask's default, and makes the worker daemonic, but takes long to start."""
        arguments = "worker", self.address, "--nthreads=1", nanny
        return self._start("Registered to", *arguments, **settings)

    def _start(self, ready_message, *arguments, **settings):
        local = ["--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0"]
        log = self.directory / f"dask-{len(self.processes)}.log"
        with log.open("wb") as file:
            command = [sys.executable, "-m", "dask", *arguments, *local]
            process = subprocess.Popen(command, stderr=file, start_new_session=True, **settings)
        self.processes.append(process)
        wait_until(lambda: ready_message in log.read_text(), 60)
        return process

    def close(self):
        for process in self.processes:
            if process.poll() is None:
                os.killpg(process.pid, 9)
                process.wait()


@pytest.fixture
def cluster(tmp_path, closed_port):
    cluster = Cluster(tmp_path, closed_port)
    yield cluster
    cluster.close()


def test_probe_finds_catch_all_on_cluster(http_server, cli_runner, cluster):
    cluster.add_worker()
    site = http_server.site(default=make_response(html("The reading room")))
    cli_runner.list(site.urls(8))
    records = cli_runner.crawl("--cluster", cluster.address)
    assert (len(records), len(site.paths)) == (8, 9)
    assert cli_runner.summary()["collapsed_hosts"] == {site.host: "The reading room"}


def test_cluster_run_obeys_limits_and_history(http_server, cli_runner, cluster):
    cluster.add_worker("--nanny"), cluster.add_worker()
    sites = [http_server.site(default=delay_response(0.02)) for _ in range(20)]
    sites[0].routes["/robots.txt"] = make_response("User-agent: *\nDisallow: /7$")
    sites[1].default = lambda request: make_response(
        status=302, location=sites[2].url(request.path)
    )
    urls = [url for site in sites for url in site.urls(30 if site is sites[2] else 8)]
    cli_runner.list([*urls, "nonsense", urls[0]])
    options = ["--cluster", cluster.address, "--per-host", 2, "--concurrency", 16]
    records = cli_runner.crawl(*options)
    assert [record["url"] for record in records] == [*urls, "nonsense", urls[0]]
    errors = Counter(record["error"] for record in records)
    assert errors == {None: len(urls), "robots": 1, "invalid_url": 1}
    assert max(site.peak_concurrency for site in sites) == 2
    assert {len(site.log) - len(site.requests) for site in sites} == {1}

    sites[3].routes["/0"] = make_response(html("A new headline"))
    changed = [record for record in cli_runner.crawl(*options) if record["change"] == "changed"]
    assert [record["previous_title"] for record in changed] == [get_headline("0")]

    proxy = http_server.site(default=delay_response(0.02))  # One server for many sub-domains.
    cli_runner.list(f"http://s{number % 40}.big.test/{number}" for number in range(80))
    records = cli_runner.crawl(*options, "--per-site", 3, "--proxy", proxy.origin)
    assert [record["error"] for record in records] == [None] * 80
    assert proxy.peak_concurrency == 3


def test_killed_worker_and_client_lose_or_duplicate_no_record(http_server, cli_runner, cluster):
    first = cluster.add_worker()
    sites = [http_server.site(default=delay_response(0.2)) for _ in range(6)]
    cli_runner.list(urls := [url for site in sites for url in site.urls(110)])
    command = ["urls.txt", "--cluster", cluster.address, "--concurrency", 48]
    client = cli_runner.start(*command)
    wait_until(cli_runner.count_records)
    client.kill()
    client.wait()
    before = cli_runner.count_records()

    client = cli_runner.start(*command)
    wait_until(lambda: cli_runner.count_records() > before)
    children = psutil.Process(first.pid).children(recursive=True)
    os.killpg(first.pid, 9)
    wait_until(lambda: all(map(has_exited, children)))
    assert cli_runner.count_records() < len(urls)
    cluster.add_worker()
    assert client.wait(90) == 0
    assert [(r["url"], r["error"]) for r in cli_runner.records()] == [(url, None) for url in urls]
    assert sum(len(site.requests) for site in sites) < 1.7 * len(urls)


def test_run_exits_after_losing_its_last_worker(http_server, cli_runner, cluster):
    worker = cluster.add_worker()
    site = http_server.site(default=hang)
    cli_runner.list(site.urls(3))
    source = "import crawler.engine.cluster.coordinator as module\nmodule.NO_WORKER_TIMEOUT = 1"
    cli_runner.write("sitecustomize.py", source)
    environment = os.environ | {
        "PYTHONPATH": os.pathsep.join([str(cli_runner.directory), str(ROOT)])
    }
    client = cli_runner.start("urls.txt", "--cluster", cluster.address, env=environment)
    wait_until(lambda: site.requests)
    os.killpg(worker.pid, 9)
    assert client.wait(60) == 1
    messages = client.stderr.read()
    assert "no workers left" in messages
    assert "has had no workers" in messages.splitlines()[-1]


def test_worker_version_mismatch_is_reported(cli_runner, cluster):
    old = cli_runner.directory / "old" / "crawler"
    old.mkdir(parents=True)
    (old / "__init__.py").write_text('__version__ = "0.0.1"')
    cluster.add_worker(cwd=old.parent)
    cli_runner.list(["nonsense"])
    [line] = cli_runner.run("urls.txt", "--cluster", cluster.address, code=1).stderr.splitlines()
    assert "has title-crawler 0.0.1" in line


def test_run_resumes_after_scheduler_loss(http_server, cli_runner, cluster):
    cluster.add_worker()
    site = http_server.site(default=delay_response(0.1))
    cli_runner.list(site.urls(100))
    client = cli_runner.start("urls.txt", "--cluster", cluster.address)
    wait_until(cli_runner.count_records)
    cluster.scheduler.kill()
    assert client.wait(60) == 1
    assert "lost the Dask scheduler" in client.stderr.read().splitlines()[-1]
    assert len(cli_runner.crawl("--per-host", 50)) == 100


def test_unreachable_scheduler_or_missing_extra_is_reported(cli_runner, closed_port):
    cli_runner.list(["nonsense"])
    command = ["urls.txt", "--cluster", f"tcp://127.0.0.1:{closed_port}"]
    [line] = cli_runner.run(*command, code=1).stderr.splitlines()
    assert "cannot reach" in line
    cli_runner.write("distributed.py", "raise ImportError")
    [line] = cli_runner.run(*command, code=2).stderr.splitlines()
    assert ".[cluster]" in line


def test_cluster_workers_return_links_to_follow(http_server, cli_runner, cluster):
    cluster.add_worker()
    links = {"/": ["/a", "/b"], "/a": ["/", "/c"], "/b": [], "/c": []}
    site = serve_site(http_server, links)
    cli_runner.list([site.url()])
    records = cli_runner.crawl("--follow", "--cluster", cluster.address)
    assert get_paths(site, records) == sorted(links)
