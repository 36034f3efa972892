"""This crawler through `crawl()`, as a user's script would call it."""

import asyncio
import json

from crawler import crawl

from .arguments import parse_arguments


async def main() -> None:
    options = vars(parse_arguments())
    with options.pop("output").open("w", encoding="utf-8") as output:
        async for record in crawl(options.pop("urls"), **options):
            print(json.dumps({"url": record.url, "title": record.title}), file=output)


if __name__ == "__main__":
    asyncio.run(main())
