"""Crawlee's Parsel crawler at its fastest: storage in memory, full concurrency from the start.

It has no per-host concurrency limit; lists that are round-robin over the hosts keep it within
ours. It downloads the public suffix list only to follow links to named hosts, so never here.
"""

import json
from datetime import timedelta

import uvloop
from crawlee import ConcurrencySettings
from crawlee.crawlers import ParselCrawler, ParselCrawlingContext
from crawlee.storage_clients import MemoryStorageClient

from .arguments import parse_arguments


async def main() -> None:
    arguments = parse_arguments()
    crawler = ParselCrawler(
        storage_client=MemoryStorageClient(),
        concurrency_settings=ConcurrencySettings(
            # The autoscaler would back off when the cores are busy, which they always are here.
            min_concurrency=arguments.concurrency,
            desired_concurrency=arguments.concurrency,
            max_concurrency=arguments.concurrency,
        ),
        navigation_timeout=timedelta(seconds=arguments.timeout),
        max_request_retries=0,
        use_session_pool=False,
        retry_on_blocked=False,
        # Its default. Otherwise it fetches every robots.txt, one at a time, before any page.
        respect_robots_txt_file=False,
    )
    with arguments.output.open("w", encoding="utf-8") as output:

        @crawler.router.default_handler
        async def write_title(context: ParselCrawlingContext) -> None:
            title = context.selector.xpath("normalize-space(//title)").get()
            print(json.dumps({"url": context.request.url, "title": title}), file=output)
            if arguments.follow:
                await context.enqueue_links(strategy="same-hostname")

        await crawler.run(arguments.urls)


if __name__ == "__main__":
    uvloop.run(main())
