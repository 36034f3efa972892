import itertools
import subprocess
import sys

import pytest

from crawler import UsageError, purify, purify_pages
from crawler.api import purifying
from tests.loopback import make_response
from tests.titles.sites import CHINESE, HEADLINES, build_constant_title_page

SCRAPY_PROGRAM = """
import sys

import scrapy
from scrapy.crawler import CrawlerProcess

from crawler import purify_pages


class TitlePipeline:
    def open_spider(self):
        self.pages = []

    def process_item(self, item):
        self.pages.append(item)
        return item

    def close_spider(self):
        for page, result in zip(self.pages, purify_pages(self.pages)):
            print(page["url"], result.title)


class Spider(scrapy.Spider):
    name = "pages"
    start_urls = sys.argv[1:]

    def parse(self, response):
        content_type = response.headers.get("Content-Type")
        yield {"url": response.url, "html": response.body, "content_type": content_type}


settings = {"ITEM_PIPELINES": {TitlePipeline: 1}, "TELNETCONSOLE_ENABLED": False}
process = CrawlerProcess(settings | {"LOG_LEVEL": "ERROR", "DOWNLOAD_DELAY": 0})
process.crawl(Spider)
process.start()
"""


def test_interleaved_sites_are_yielded_in_input_order():
    pages = []
    for number, (english, chinese) in enumerate(zip(HEADLINES, CHINESE, strict=False)):
        pages.append({"url": f"http://a.test/{number}", "html": build_constant_title_page(english)})
        pages.append({"url": f"http://b.test/{number}", "raw_title": f"青芦一中-{chinese}"})
    titles = [result.title for result in purify_pages(pages)]
    assert (titles[::2], titles[1::2]) == (HEADLINES[:12], CHINESE)


@pytest.mark.parametrize(
    "template", ["{} | Little Marlow", "Little Marlow: {}", "{} Photos and Local Reports - Marlow"]
)
def test_bare_titles_lose_their_template(template):
    pages = [
        {"raw_title": template.format(text), "url": f"https://a.test/{number}"}
        for number, text in enumerate(HEADLINES)
    ]
    assert [result.title for result in purify_pages(pages)] == HEADLINES


def test_bare_title_is_text_and_may_be_missing():
    pages = [{"raw_title": text} for text in ("The </title> tag & you", None, float("nan"), "")]
    results = [result.title or result.error for result in purify_pages(pages)]
    assert results == ["The </title> tag & you", "no_title", "no_title", "no_title"]


def test_endless_input_is_read_a_bounded_distance_ahead(monkeypatch):
    monkeypatch.setattr(purifying, "LOOKAHEAD_PAGES", 20)
    numbers = itertools.count()
    results = purify_pages({"raw_title": f"Chapter {number}"} for number in numbers)
    assert (next(results).title, next(numbers)) == ("Chapter 0", 21)


def test_invalid_item_raises_after_earlier_results():
    results = purify_pages([{"raw_title": "Tides"}, {"title": "Tides"}])
    assert next(results).title == "Tides"
    with pytest.raises(UsageError, match=r"pages\[1\]"):
        next(results)


def test_content_type_may_be_bytes():
    result = purify("<title>潮汐</title>".encode("big5"), None, b"text/html; charset=big5")
    assert result.title == "潮汐"


def test_scrapy_pipeline(http_server):
    routes = {
        f"/{n}": make_response(build_constant_title_page(text)) for n, text in enumerate(HEADLINES)
    }
    urls = list(map(http_server.site(routes).url, routes))
    command = [sys.executable, "-c", SCRAPY_PROGRAM, *urls]
    lines = subprocess.check_output(command, text=True, timeout=100).splitlines()
    assert dict(line.split(" ", 1) for line in lines) == dict(zip(urls, HEADLINES, strict=True))
