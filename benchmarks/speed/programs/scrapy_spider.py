"""Scrapy, set up as https://docs.scrapy.org/en/latest/topics/optimize.html advises."""

from collections.abc import Iterator

from scrapy import Spider
from scrapy.crawler import AsyncCrawlerProcess
from scrapy.http import Response

from .arguments import parse_arguments


class TitleSpider(Spider):
    name = "titles"

    def parse(self, response: Response) -> Iterator[dict[str, str]]:
        yield {"url": response.url, "title": response.xpath("normalize-space(//title)").get("")}


def main() -> None:
    arguments = parse_arguments()
    process = AsyncCrawlerProcess(
        {
            "FEEDS": {arguments.output: {"format": "jsonlines", "encoding": "utf-8"}},
            "CONCURRENT_REQUESTS": arguments.concurrency,
            "CONCURRENT_REQUESTS_PER_DOMAIN": arguments.per_host,
            "DOWNLOAD_TIMEOUT": arguments.timeout,
            "DOWNLOAD_VERIFY_CERTIFICATES": True,
            "ROBOTSTXT_OBEY": True,  # As in every project that Scrapy generates.
            # The advice for broad crawls.
            "ASYNCIO_EVENT_LOOP": "uvloop.Loop",
            "SCHEDULER_PRIORITY_QUEUE": "scrapy.pqueues.DownloaderAwarePriorityQueue",
            "RESPONSE_MAX_ACTIVE_SIZE": 50_000_000,  # The default would hold requests back.
            "LOG_LEVEL": "INFO",
            "COOKIES_ENABLED": False,  # Cookies would also download the public suffix list.
            "RETRY_ENABLED": False,
            "REDIRECT_ENABLED": False,
            # Nothing may leave loopback, and nothing needs to listen.
            "METAREFRESH_ENABLED": False,
            "TELNETCONSOLE_ENABLED": False,
            "REMOTE_CONTROL_ENABLED": False,
        }
    )
    process.crawl(TitleSpider, start_urls=arguments.urls)
    process.start()


if __name__ == "__main__":
    main()
