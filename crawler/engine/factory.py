"""Opens the engine that the options select."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace

from crawler.core.options import Options
from crawler.core.rules import Rules
from crawler.engine.engine import Engine
from crawler.engine.local_engine import open_local_engine
from crawler.extraction.pool import ExtractionPool
lazy from crawler.engine.cluster.coordinator import connect_to_cluster


@asynccontextmanager
async def open_engine(
    options: Options, rules: Rules, pool: ExtractionPool | None = None
) -> AsyncIterator[Engine]:
    if options.cluster:  # This machine fetches only sitemaps.
        async with (
            open_local_engine(replace(options, render=False), rules) as local,
            connect_to_cluster(options, rules, local.downloader) as engine,
        ):
            yield engine
    else:
        pool = pool or ExtractionPool(options.workers)
        pool.expect_pages(1)  # Its first process starts while aiohttp is imported.
        async with open_local_engine(options, rules, pool) as local:
            yield local
