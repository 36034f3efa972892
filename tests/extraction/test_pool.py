"""Real worker processes, and documents that crash, stall or bloat them."""

import asyncio
import multiprocessing
import os
import random
import signal
import subprocess
import sys
import threading
import time
from contextlib import closing
from io import BytesIO

import psutil
import pytest

from crawler import purify
from crawler.core.errors import CrawlerError
from crawler.core.messages import ExtractionRequest, Response
from crawler.core.tasks import run_until_first_completes
from crawler.extraction import process
from crawler.extraction.pool import ExtractionPool
from tests.document_files import build_titled_pdf
from tests.running import find_workers, posix_only, wait_until

PAGE = b"<title>Tide tables</title>"
GOOD = build_titled_pdf("Tide tables")

# Python runs these in each new process. The first simulates faults in PDFium.
FAULTY_READER = """
import os, time
import crawler.extraction.read as module
read_batch = module.read_batch
def read_faulty_batch(requests):
    body = requests[0].response.body
    if body == b"%PDF-crash":
        os._exit(9)
    memory = b"x" * 2**28 if body == b"%PDF-bloat" else None
    if memory or body == b"%PDF-stall":
        time.sleep(600)
    return read_batch(requests)
module.read_batch = read_faulty_batch
"""
LARGE_RESULTS = """
import sys, types
from crawler.titles.result import ExtractionResult
def read_batch(requests):
    titles = [request.response.body.decode() for request in requests]
    return [ExtractionResult(title=title, text=title[0] * 2**20) for title in titles]
sys.modules["crawler.extraction.read"] = types.SimpleNamespace(read_batch=read_batch)
"""


@pytest.fixture
def faulty_reader(tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text(FAULTY_READER)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)


def make_request(data):
    file = BytesIO(data) if data.startswith(b"%PDF") else None
    return ExtractionRequest(Response(200, b"" if file else data, file=file))


def extract_all(bodies, awaited=slice(None), size=1):
    """The title or the error detail of each body in the `awaited` slice."""
    results = []

    async def main(pool):
        futures = [pool.extract(make_request(body)) for body in bodies]
        results.extend(await asyncio.gather(*futures[awaited]))

    with ExtractionPool(size) as pool:
        asyncio.run(run_until_first_completes(main(pool), pool.run()))
    assert find_workers() == []
    return [result.title or result.detail for result in results]


def test_document_that_crashes_or_stalls_costs_only_its_own_record(faulty_reader, monkeypatch):
    monkeypatch.setattr(process, "BATCH_TIMEOUT", 1)
    crashed, stalled, good = extract_all([b"%PDF-crash", b"%PDF-stall", GOOD])
    assert crashed == "this document killed the parser"
    assert stalled.startswith("this document stalled the parser")
    assert good == "Tide tables"


def test_purify_reads_a_document_in_a_worker_that_exits_with_the_script(faulty_reader):
    code = f"import crawler\nfor data in b'%PDF-crash', {GOOD!r}: print(crawler.purify(data).error)"
    result = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, timeout=60
    )
    assert (result.stdout.split(), result.stderr) == (["parser_crash", "None"], "")


def test_worker_of_purify_exits_when_idle(monkeypatch):
    monkeypatch.setattr(process, "SHARED_IDLE_TIMEOUT", 0.05)
    for _ in range(2):
        assert purify(GOOD).title == "Tide tables"
        wait_until(lambda: not find_workers())


def test_stalled_documents_do_not_block_pages(faulty_reader):
    assert (
        extract_all([b"%PDF-stall"] * 20 + [PAGE] * 200, slice(20, None)) == ["Tide tables"] * 200
    )


def test_document_over_the_memory_limit_costs_only_its_own_record(faulty_reader, monkeypatch):
    monkeypatch.setattr(process, "MAX_WORKER_BYTES", 150 * 2**20)
    bloated, good = extract_all([b"%PDF-bloat", GOOD])
    assert "memory" in bloated
    assert good == "Tide tables"


@posix_only
def test_workers_killed_at_random_moments_lose_no_result(tmp_path, monkeypatch):
    """Results of 8 MB a batch would hang an executor that returned them through its pipe."""
    (tmp_path / "sitecustomize.py").write_text(LARGE_RESULTS)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    generator, kill_count = random.Random(0), int(os.environ.get("POOL_KILLS", 12))
    requests = [make_request(b"%d" % number) for number in range(8)]

    def kill_soon(pid):
        time.sleep(generator.uniform(0, 0.03))
        os.kill(pid, signal.SIGKILL)

    with closing(process.WorkerProcess()) as worker:
        for _ in range(kill_count):
            worker.extract(requests)
            killer = threading.Thread(target=kill_soon, args=(worker.start().process.pid,))
            killer.start()
            while killer.is_alive():
                assert [result.title for result in worker.extract(requests)] == list("01234567")
    assert find_workers() == []


def test_worker_that_cannot_start_is_reported_with_its_exit_code(tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text(
        "import os, sys\nif '--multiprocessing-fork' in sys.orig_argv: os._exit(7)"
    )
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    with pytest.raises(CrawlerError, match=r"after 5 attempts \(exit code 7"):
        extract_all([PAGE])


def test_further_workers_start_once_a_backlog_is_expected():
    other_count = len(multiprocessing.active_children())
    with ExtractionPool(3) as pool:
        for page_count, process_count in (3, 1), (100, 3), (100, 3):
            pool.expect_pages(page_count)
            assert len(multiprocessing.active_children()) - other_count == process_count


@posix_only
def test_worker_has_lower_priority_than_the_event_loop():
    with closing(process.WorkerProcess()) as worker:
        pid = worker.start().process.pid
        wait_until(lambda: psutil.Process(pid).nice() == min(19, os.nice(0) + 5))
