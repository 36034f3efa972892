"""Crawlee's Playwright crawler at its fastest, on the Chromium that this crawler uses.

Its pages share one profile and so one cache, it skips images, and it is told which element
to wait for, where this crawler has to find out when a page is stable.
"""

import json
import os
import shutil
from datetime import timedelta

import uvloop
from crawlee import ConcurrencySettings, Request
from crawlee.crawlers import PlaywrightCrawler, PlaywrightCrawlingContext
from crawlee.storage_clients import MemoryStorageClient

from .arguments import parse_arguments

FLAGS = [
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.*",  # Loopback only.
    "--blink-settings=imagesEnabled=false",
    "--disable-gpu",
    "--disable-quic",
    # As in this crawler: parts of the browser's own window, which cost more than a page.
    "--disable-features=WebUIOmniboxPopup,WebUIOmniboxAimPopup,WebUIOmniboxFullPopup,InitialWebUI,"
    "PreloadTopChromeWebUI,RenderDocument,HttpsUpgrades,PaintHolding,MediaRouter,OptimizationHints",
]


async def main() -> None:
    arguments = parse_arguments()
    crawler = PlaywrightCrawler(
        storage_client=MemoryStorageClient(),
        browser_launch_options={
            "executable_path": shutil.which("chromium"),
            "args": FLAGS,
            "chromium_sandbox": os.geteuid() != 0,
        },
        fingerprint_generator=None,
        goto_options={"wait_until": "commit"},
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
    )
    with arguments.output.open("w", encoding="utf-8") as output:

        @crawler.router.default_handler
        async def write_title(context: PlaywrightCrawlingContext) -> None:
            title = await context.page.text_content("article h1")
            print(json.dumps({"url": context.request.url, "title": title}), file=output)

        await crawler.run([Request.from_url(url, keep_url_fragment=True) for url in arguments.urls])


if __name__ == "__main__":
    uvloop.run(main())
