"""Whole runs in a moment: the real engine on a fake clock, against servers that are functions."""

import asyncio
import logging
import random
import selectors
from collections import Counter
from contextlib import closing, suppress
from dataclasses import dataclass, field
from unittest.mock import patch

from crawler.core.messages import FetchError, Response
from crawler.core.options import Options
from crawler.core.record import InputRow
from crawler.core.rules import Rules
from crawler.core.tasks import run_until_first_completes
from crawler.core.urls import get_origin, parse_input_url
from crawler.engine import connectivity
from crawler.engine.local_engine import LocalEngine
from crawler.scheduler.disk_queue import DiskQueue
from crawler.scheduler.frontier import Frontier
from crawler.scheduler.requests import CrawlRequest
from crawler.titles.result import ExtractionResult

HANG = object()
REFUSED = FetchError("connect", "refused", is_transient=True, is_unanswered=True)
NO_SUCH_NAME = FetchError("dns", "no such name", is_unanswered=True)
NO_RESOLVER = FetchError("dns", "the lookup failed for now", True, True, is_client_side=True)
NO_PROXY = FetchError("connect", "cannot reach the proxy", True, True, is_client_side=True)


class _FakeTimeSelector(selectors.SelectSelector):
    time = 0.0

    def select(self, timeout=None):
        assert timeout is not None, "deadlock: no timer is pending"
        self.time += timeout
        return []


class _FakeTimeLoop(asyncio.SelectorEventLoop):
    def __init__(self):
        self.fake_selector = _FakeTimeSelector()
        super().__init__(self.fake_selector)

    def time(self):
        return self.fake_selector.time


class FakePool:
    capacity, is_full = 256, False

    def expect_pages(self, page_count):
        pass

    async def extract(self, request):
        return ExtractionResult(raw_title="A title", title="A title")

    async def run(self):
        await asyncio.Event().wait()


@dataclass
class SentRequest:
    url: str
    host: str
    sent_at: float
    headers: dict = field(default_factory=dict)
    ended_at: float = float("inf")

    @property
    def path(self):
        return self.url[len(get_origin(self.url)) :]

    @property
    def is_robots(self):
        return self.path == "/robots.txt"


@dataclass
class SimulatedRun:
    """`serve(request)` returns a status, a Response, a FetchError or HANG.

    None means a page, or a missing robots.txt.
    """

    serve: object
    options: Options
    get_latency: object
    log: list = field(default_factory=list)
    records: dict = field(default_factory=dict)  # By listed URL.
    ended_at: dict = field(default_factory=dict)
    messages: list = field(default_factory=list)  # Of the connectivity monitor.
    seconds: float = 0.0

    @property
    def errors(self):
        return Counter(record.error for record in self.records.values())

    def get_page_requests(self, host=None):
        return [each for each in self.log if not each.is_robots and host in (None, each.host)]

    def get_peak_concurrency(self, is_counted=lambda request: True):
        requests = filter(is_counted, self.log)
        events = [event for x in requests for event in ((x.sent_at, 1), (x.ended_at, -1))]
        peak = count = 0
        for _, change in sorted(events):
            peak = max(peak, count := count + change)
        return peak

    async def fetch(self, request):
        self.log.append(sent := SentRequest(request.url, request.host, _now(), request.headers))
        outcome = self._get_outcome(sent)
        if outcome is HANG:
            await asyncio.sleep(request.timeout)
            outcome = FetchError("timeout", "no answer", is_transient=True, is_unanswered=True)
        else:
            await asyncio.sleep(0.001 if isinstance(outcome, FetchError) else self.get_latency())
        sent.ended_at = _now()
        return outcome

    def _get_outcome(self, request):
        outcome = self.serve(request) or (404 if request.is_robots else 200)
        return Response(outcome) if isinstance(outcome, int) else outcome

    async def _check_canary(self, origin, error):
        outcome = self._get_outcome(SentRequest(origin.name + "/robots.txt", origin.host, _now()))
        return error if outcome is HANG else outcome

    async def run(self, requests, rules, main):
        done = asyncio.Event()

        async def deliver(request, record, result):
            assert request.row.url not in self.records
            self.records[request.row.url], self.ended_at[request.row.url] = record, _now()
            if len(self.records) == len(requests):
                done.set()

        with closing(DiskQueue(self.options, rules)) as disk_queue, suppress(TimeoutError):
            frontier = Frontier(disk_queue, self.options.concurrency)
            monitor = connectivity.ConnectivityMonitor(self._check_canary, _now)
            engine = LocalEngine(self.options, rules, frontier, self, monitor, FakePool())
            engine.add(requests)
            async with asyncio.timeout(self.options.deadline):
                ending = main(engine) if main else done.wait()
                await run_until_first_completes(engine.run(deliver), ending)
            assert frontier.connection_count == 0 or main
        self.seconds = _now()


def _now():
    return asyncio.get_running_loop().time()


def simulate_crawl(
    urls,
    serve=lambda _: None,
    *,
    attempt_times=None,
    validators=None,
    rules=None,
    seed=0,
    main=None,
    latency=(0.1, 0.3),
    **options,
):
    """`attempt_times` maps a URL to its last attempt. With `main`, the run ends when that does."""
    random.seed(seed)
    requests = []
    for listed in urls:
        url, row = parse_input_url(listed), InputRow(listed, None, 0)
        request = CrawlRequest(row=row, id=url.id, url=url.href, host=url.host)
        request.last_attempt_at = (attempt_times or {}).get(listed, "")
        request.is_schemeless, request.validators = url.is_schemeless, validators
        requests.append(request)
    run = SimulatedRun(serve, Options(**options), lambda: random.uniform(*latency))
    logger, handler = logging.Logger("monitor"), logging.Handler()
    handler.emit = lambda record: run.messages.append(record.getMessage())
    logger.addHandler(handler)
    with (
        patch.object(connectivity, "logger", logger),
        asyncio.Runner(loop_factory=_FakeTimeLoop) as runner,
    ):
        runner.run(run.run(requests, Rules(rules or {}), main))
    return run


def make_urls(host, count, directory=""):
    return [f"http://{host}/{directory}{number}" for number in range(count)]


def make_hosts(count, urls_per_host=1, name="h{}.test"):
    return [url for index in range(count) for url in make_urls(name.format(index), urls_per_host)]
