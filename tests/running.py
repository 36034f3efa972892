"""The product as its users run it: the library in this process, the command in another."""

import asyncio
import json
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

from crawler import crawl

ROOT = Path(__file__).resolve().parent.parent
posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals or limits")


def fetch(urls, **options):
    """The records, in the order of the URLs."""

    async def collect():
        return [record async for record in crawl(urls, **options)]

    return sorted(asyncio.run(collect()), key=lambda record: record.line)


def fetch_one(url, **options):
    [record] = fetch([url], **options)
    return record


def wait_until(condition, timeout=30):
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition did not hold within the timeout"
        time.sleep(0.02)
    return result


def find_workers(pid=None):
    workers = []
    for child in psutil.Process(pid).children(recursive=True):
        try:
            if "spawn_main" in " ".join(child.cmdline()):
                workers.append(child)
        except psutil.Error:
            continue
    return workers


def has_exited(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


class CliRunner:
    """A working directory with `urls.txt`, whose results go to the default path."""

    def __init__(self, directory):
        self.directory = directory
        self.output = directory / "output" / "urls.jsonl"
        self.started = []

    def write(self, name, text):
        (self.directory / name).write_text(text, encoding="utf-8")
        return name

    def list(self, urls):
        return self.write("urls.txt", "".join(f"{url}\n" for url in urls))

    def start(self, *arguments, **settings):
        command = [sys.executable, "-m", "crawler", *map(str, arguments)]
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        process = subprocess.Popen(
            command, cwd=self.directory, encoding="utf-8", **pipes | settings
        )
        self.started.append(process)
        return process

    def run(self, *arguments, code=0, input=None, **settings):
        process = self.start(*arguments, **settings)
        stdout, stderr = process.communicate(input, timeout=90)
        assert "Traceback" not in stderr
        assert process.returncode == code, stderr
        return subprocess.CompletedProcess(arguments, code, stdout, stderr)

    def crawl(self, *options, **settings):
        self.run("urls.txt", *options, **settings)
        return self.records()

    def records(self, path=None):
        lines = (path or self.output).read_text("utf-8").splitlines()
        return sorted(map(json.loads, lines), key=lambda record: (record["list"], record["line"]))

    def count_records(self):
        return self.output.read_bytes().count(b"\n") if self.output.exists() else 0

    def summary(self):
        return json.loads(self.output.with_suffix(".summary.json").read_bytes())

    def list_rotated_outputs(self):
        return sorted(self.output.parent.glob("urls.2*.jsonl"))
