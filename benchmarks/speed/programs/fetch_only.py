"""The upper bound for aiohttp with our TLS context: no robots.txt and no parsing."""

import asyncio
import json

import aiohttp
import uvloop

from crawler.http.tls import TlsContexts

from .arguments import parse_arguments


async def main() -> None:
    arguments = parse_arguments()
    urls = iter(arguments.urls)

    async def fetch_pages() -> None:
        for url in urls:
            async with session.get(url, allow_redirects=False) as response:
                print(json.dumps({"url": url, "bytes": len(await response.read())}), file=output)

    with arguments.output.open("w", encoding="utf-8") as output:
        async with aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(
                limit=0,
                limit_per_host=arguments.per_host,
                ssl=TlsContexts(insecure=False).boringssl,
            ),
            timeout=aiohttp.ClientTimeout(total=arguments.timeout),
            cookie_jar=aiohttp.DummyCookieJar(),
            auto_decompress=False,
            raise_for_status=True,
        ) as session:
            await asyncio.gather(*(fetch_pages() for _ in range(arguments.concurrency)))


if __name__ == "__main__":
    uvloop.run(main())
