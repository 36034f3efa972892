"""The client's side. It keeps the disk queue, and Dask assigns and reruns the batches."""

import asyncio
import logging
import pkgutil
import time
import uuid
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, closing, suppress
from typing import Any

import msgspec

from crawler.core.errors import CrawlerError, UsageError
from crawler.core.options import Options
from crawler.core.rules import Rules
from crawler.core.tasks import run_until_first_completes
from crawler.core.version import __version__
from crawler.engine.cluster import worker
from crawler.engine.cluster.batch import BATCH_SECONDS, Assignment, Batch
from crawler.engine.cluster.planner import Planner
from crawler.engine.downloader import Downloader
from crawler.engine.engine import Deliver, Engine
from crawler.scheduler.disk_queue import DiskQueue
from crawler.scheduler.origin import Origin
from crawler.scheduler.requests import CrawlRequest

try:
    import dask
    import distributed
except ImportError:
    raise UsageError('--cluster needs Dask: run pip install ".[cluster]" in the clone') from None

CONNECT_TIMEOUT = 5
NO_WORKER_TIMEOUT = 60.0
OVERSUBSCRIPTION = 3  # A worker holds more than it can start, to stay busy between batches.
MAX_BATCHES_PER_WORKER = 128  # Each occupies a thread.

logger = logging.getLogger(__name__)


@asynccontextmanager
async def connect_to_cluster(
    options: Options, rules: Rules, downloader: Downloader
) -> AsyncIterator[Engine]:
    open_client: Any = distributed.Client
    try:
        # Otherwise Dask keeps its last thousand messages, which are our batches, for debugging.
        with dask.config.set({"distributed.admin.low-level-log-length": 0}):
            client = await open_client(
                options.cluster, asynchronous=True, timeout=CONNECT_TIMEOUT, set_as_default=False
            )
    except ValueError as error:
        raise UsageError(f"--cluster: expected tcp://host:port ({error})") from None
    except OSError, RuntimeError:
        raise CrawlerError(f"cannot reach a Dask scheduler at {options.cluster}") from None
    with closing(DiskQueue(options, rules)) as disk_queue:
        engine = _ClusterEngine(client, options, rules, disk_queue, downloader)
        try:
            await engine.check_workers()
            if not engine.concurrency:
                logger.info("The cluster at %s has no workers yet; waiting.", options.cluster)
            yield engine
        finally:
            with suppress(Exception):  # The cluster may be gone.
                await asyncio.wait_for(engine.poll_workers(), 2)
                ending = client.run(worker.end_run, engine.run_id, on_error="ignore")
                await asyncio.wait_for(ending, 2)
            with suppress(Exception):
                await client.close(timeout=2)


class _ClusterEngine:
    def __init__(
        self,
        client: Any,
        options: Options,
        rules: Rules,
        disk_queue: DiskQueue,
        downloader: Downloader,
    ) -> None:
        self._client, self._options, self._rules = client, options, rules
        self._disk_queue, self.downloader = disk_queue, downloader
        self.run_id = uuid.uuid4().hex
        self._planner = Planner(disk_queue, options.concurrency / 2)
        self._workers: set[str] = set()
        self._outstanding: dict[asyncio.Task[Batch], tuple[float, float]] = {}  # Load, start time.
        self.unfinished_attempts: dict[str, str] = {}

    @property
    def concurrency(self) -> int:
        return self._options.concurrency * len(self._workers)

    def add(self, requests: Sequence[CrawlRequest]) -> None:
        self._disk_queue.add(requests)

    def get_active_origins(self) -> list[tuple[Origin, int]]:
        return list(self._planner.active_origins.values())

    async def run(self, deliver: Deliver) -> None:
        try:
            await run_until_first_completes(
                self._exchange_batches(deliver), self._monitor_workers(), self.downloader.run()
            )
        finally:
            for task in self._outstanding:
                task.cancel()
            await asyncio.gather(*self._outstanding, return_exceptions=True)

    async def check_workers(self) -> None:
        try:
            workers = set(await asyncio.wait_for(self._client.nthreads(), 30))
            new = list(workers - self._workers)
            # A function of the standard library, since a worker may lack this package.
            call = pkgutil.resolve_name, "crawler:__version__"
            versions = await self._client.run(*call, workers=new, on_error="return") if new else {}
        except OSError, RuntimeError, AttributeError:  # The last: a closed client has no scheduler.
            raise self._make_scheduler_error() from None
        for address, version in versions.items():
            if version != __version__ and not isinstance(version, OSError):
                name = (
                    f"title-crawler {version}" if isinstance(version, str) else "no title-crawler"
                )
                raise CrawlerError(f"the worker {address} has {name}; install {__version__} there")
        self._workers = workers

    async def _monitor_workers(self) -> None:
        lost_at = None
        while True:
            had_workers = bool(self._workers)
            await asyncio.sleep(1)
            await self.check_workers()
            if self._workers:
                lost_at = None
            elif had_workers:
                lost_at = time.monotonic()
                logger.warning("the cluster has no workers left; waiting %.0f s", NO_WORKER_TIMEOUT)
            elif lost_at and time.monotonic() - lost_at > NO_WORKER_TIMEOUT:
                raise CrawlerError(
                    f"the cluster at {self._options.cluster} has had no workers for"
                    f" {NO_WORKER_TIMEOUT:.0f} s; start one, then run the same command"
                )
            with suppress(OSError, RuntimeError):  # The next check reports the cause.
                await self.poll_workers()

    async def poll_workers(self) -> None:
        states = await self._client.run(worker.poll_run, self.run_id, on_error="ignore")
        self.unfinished_attempts = {**attempts for _, attempts in states.values()}
        for address, (log_records, _) in states.items():
            for record in log_records:
                logger.log(record.levelno, "%s: %s", address, record.getMessage())

    async def _exchange_batches(self, deliver: Deliver) -> None:
        while True:
            self._submit_batches()
            if not self._outstanding:
                await asyncio.sleep(0.05)
                continue
            done, _ = await asyncio.wait(
                self._outstanding, timeout=0.1, return_when="FIRST_COMPLETED"
            )
            for task in done:
                del self._outstanding[task]
                self._planner.complete_batch(batch := task.result())
                for request, record, result in batch.records:
                    await deliver(request, record, result)

    def _submit_batches(self) -> None:
        if len(self._outstanding) >= MAX_BATCHES_PER_WORKER * len(self._workers):
            return
        now = time.time()
        # An overdue batch only waits for one or two slow requests.
        loads = (
            load if now - started_at < 2 * BATCH_SECONDS else 1
            for load, started_at in self._outstanding.values()
        )
        capacity = OVERSUBSCRIPTION * self.concurrency - sum(loads)
        if capacity >= self._options.concurrency / 2:
            for batch, load in self._planner.plan_batches(capacity, now):
                self._outstanding[asyncio.create_task(self._run_batch(batch))] = load, now

    async def _run_batch(self, batch: Batch) -> Batch:
        level = logger.getEffectiveLevel()
        assignment = Assignment(self.run_id, self._options, self._rules, level, batch)
        try:
            result = await self._client.submit(
                worker.run_batch, __version__, assignment, pure=False
            )
        except distributed.KilledWorker:  # No page can kill a worker, so it is planned again.
            return batch
        except CrawlerError:
            raise
        except Exception as error:
            if self._client.status != "running":
                raise self._make_scheduler_error() from None
            raise CrawlerError(f"the cluster could not run a batch: {error!r}") from error
        return msgspec.json.decode(result, type=Batch)

    def _make_scheduler_error(self) -> CrawlerError:
        return CrawlerError(f"lost the Dask scheduler at {self._options.cluster}")
