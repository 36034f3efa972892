"""Crawls in this process, with the real pipeline, storage and export, and a fake engine."""

import asyncio
import json
import time
from dataclasses import dataclass

from msgspec.structs import replace

from crawler.cli.arguments import parse_arguments
from crawler.cli.commands import export
from crawler.core.options import make_options
from crawler.core.record import InputRow, Record, format_timestamp
from crawler.core.rules import load_rules
from crawler.core.tasks import iterate_async
from crawler.core.urls import compute_digest
from crawler.engine.change_detector import compute_recipe
from crawler.engine.pipeline import Pipeline
from crawler.storage.output import Output
from crawler.storage.results import encode_record, read_records
from crawler.storage.summary import read_summary


def make_page(title, text=None, length=3000, **fields):
    """By default its text is unique to its title."""
    content = title + text if text is not None else compute_digest(title)
    fields = {"status": 200, "confidence": 0.95, "noindex": False, "raw_title": title, **fields}
    fingerprint = compute_digest(content)[:16]
    return Record(title=title, fingerprint=fingerprint, text_length=length, **fields)


def make_wall(title="Members only", text="", length=120, **fields):
    """One that soft-error detection misses."""
    return make_page(title, text, length, **fields)


def make_error(error="timeout", **fields):
    return Record(error=error, **fields)


def make_redirect(target, record):
    return replace(record, final_url=target, redirects=[target])


NOT_FOUND = make_error("http_error", status=404)


def make_word(url):
    return "".join(chr(97 + int(digit, 16)) for digit in compute_digest(url)[:8])


def make_article(url):
    return make_page("The story of " + make_word(url))


def make_urls(prefix, count):
    return [f"http://{prefix}/{number}" for number in range(count)]


def get_titles(urls):
    return {url: make_article(url).title for url in urls}


@dataclass
class FakeLists:
    urls: list
    names: list
    has_unread_pipe = False

    def compute_digest(self):
        return compute_digest(repr(self.urls))


class FakeEngine:
    """Delivers the oldest request first, and stops the run after `max_requests` listed ones."""

    def __init__(self, respond, max_requests):
        self._respond, self._max_requests = respond, max_requests
        self._queue = asyncio.Queue()
        self.requests, self.probe_urls, self.unfinished_attempts = {}, [], {}

    def add(self, requests):
        for request in sorted(requests, key=lambda request: request.last_attempt_at):
            if request.row.list:
                self.requests[request.url] = request
            else:
                self.probe_urls.append(request.url)
            self._queue.put_nowait(request)

    async def run(self, deliver):
        while request := await self._queue.get():
            if request.row.list and self._max_requests is not None:
                if self._max_requests == 0:
                    continue
                self._max_requests -= 1
            record = replace(self._respond(request.url), elapsed_ms=1)
            record.final_url = record.final_url or request.url
            record.fetched_at = record.fetched_at or format_timestamp(time.time())
            await deliver(request, record, None)

    async def wait_until_idle(self):
        while not self.requests or not self._queue.empty():
            await asyncio.sleep(0)


class SimulatedCrawler:
    def __init__(self, directory):
        self.results = directory / "urls.jsonl"
        self.index = {}  # Documents by id, as `sync_index` leaves them.
        self._state = directory / "loaded.state"
        self._state.touch()

    def crawl(self, urls, respond=make_article, unknown=NOT_FOUND, stop_after=None, **options):
        """`respond` is a function of the URL, or a dict of exceptions to `make_article`.

        `unknown`, a record or a function, is the response to every URL that is not listed.
        """
        listed_urls = set(urls)
        row_fields = options.pop("meta", None), options.pop("source_host", None)

        def get_response(url):
            response = respond if url in listed_urls else unknown
            if isinstance(response, dict):
                return response.get(url) or make_article(url)
            return response(url) if callable(response) else response

        self.engine = FakeEngine(get_response, stop_after)
        rows = [InputRow(url, "urls.txt", line, *row_fields) for line, url in enumerate(urls, 1)]
        options, lists = make_options(options), FakeLists(list(urls), ["urls.txt"])
        with Output(self.results, lists, options, compute_recipe(options)) as output:
            asyncio.run(self._run_pipeline(rows, options, output, stop_after))
            finished = output.statistics.record_count == len(rows)
            output.end_run(0 if finished else 4, 1, finished=finished)
        return {record.url: record for record in read_records(self.results)}

    async def _run_pipeline(self, rows, options, output, stop_after):
        async def write_record(record):
            file.write(encode_record(record))
            output.statistics.add_record(record)

        with self.results.open("ab") as file:
            rules = load_rules(options.rules)
            pipeline = Pipeline(self.engine, options, rules, write_record, output)
            task = asyncio.create_task(pipeline.run(iterate_async([rows])))
            if stop_after is None:
                await task
                return
            await self.engine.wait_until_idle()
            task.cancel()
            await asyncio.wait([task])

    @property
    def summary(self):
        return read_summary(self.results)

    def sync_index(self, *arguments):
        """Loads an export with deletions into `index`, and returns its titles by URL."""
        state, next_state = str(self._state), self._state.with_suffix(".next")
        options = "--since", state, "--save-state", str(next_state), "--delete", "--max-delete", "1"
        load_export(self.index, self.results, *options, "--unfinished", *arguments)
        next_state.replace(state)
        return {document["url"]: document["title"] for document in self.index.values()}


def load_export(index, results, *arguments):
    """Applies a bulk export to `index`, as a search server would, and returns its titles by URL."""
    path = results.with_name("bulk.ndjson")
    command = ["export", str(results), "--format", "bulk", "-o", str(path), *arguments]
    assert export.run(parse_arguments(command)[1]) == 0
    lines = map(json.loads, path.read_bytes().splitlines())
    for line in lines:
        [(action, target)] = line.items()
        if action == "delete":
            index.pop(target["_id"], None)
        else:
            index[target["_id"]] = next(lines)["doc"]
    return {document["url"]: document["title"] for document in index.values()}
