"""One worker process in a ProcessPoolExecutor of its own, so that it can be replaced alone.

An executor hangs if its worker dies halfway through writing a large result. So batches and results
travel in a temporary file, and the executor's pipes carry only messages that fit one atomic write.
"""

import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Iterator
from concurrent.futures import BrokenExecutor, Future, ProcessPoolExecutor, wait
from contextlib import contextmanager, suppress
from functools import cache
from io import BytesIO
from multiprocessing.context import SpawnContext, SpawnProcess
from tempfile import TemporaryFile
from types import ModuleType
from typing import Any

from msgspec.structs import replace
lazy import psutil

from crawler.core.errors import CrawlerError
from crawler.core.messages import ExtractionRequest
from crawler.extraction import worker
from crawler.titles.result import ExtractionResult

BATCH_TIMEOUT = 10.0  # A batch or a document normally takes some hundredths of a second.
START_TIMEOUT = 60.0
START_ATTEMPTS = 5
SHARED_IDLE_TIMEOUT = 2.0
MAX_WORKER_BYTES = 512 * 2**20
_POLL_INTERVAL = 0.1

_spawn_lock = threading.Lock()


class WorkerError(Exception):
    """The process died, stalled or exceeded its memory limit."""


class WorkerProcess:
    """`extract` blocks, and serves one thread at a time. Any thread may call `close`."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._executor: _SingleWorkerExecutor | None = None
        self._is_closed = False

    def start(self) -> _SingleWorkerExecutor:
        """Does not wait for the process to be ready."""
        with self._lock:
            if self._is_closed:
                raise CrawlerError("the extraction worker is closed")
            self._executor = self._executor or _SingleWorkerExecutor()
            return self._executor

    def close(self) -> None:
        self._is_closed = True
        self.kill()

    def extract(self, requests: list[ExtractionRequest]) -> list[ExtractionResult]:
        """If the batch fails, its requests are tried alone, so that only the culprit fails."""
        if len(requests) > 1:
            with suppress(WorkerError):
                return self._run_batch(requests)
        return [self._extract_alone(request) for request in requests]

    def _extract_alone(self, request: ExtractionRequest) -> ExtractionResult:
        # The first failure may come from an outside kill, or from what the process read earlier.
        with suppress(WorkerError):
            return self._run_batch([request])[0]
        try:
            return self._run_batch([request])[0]
        except WorkerError as error:
            kind = "document" if request.response.file else "page"
            return ExtractionResult(error="parser_crash", detail=f"this {kind} {error}")

    def _run_batch(self, requests: list[ExtractionRequest]) -> list[ExtractionResult]:
        executor = self._wait_until_started()
        try:
            return executor.run_batch([load_body(request) for request in requests])
        except WorkerError:
            self.kill()
            raise
        except OSError as error:
            raise CrawlerError(f"cannot write to TMPDIR: {error.strerror}") from None

    def _wait_until_started(self) -> _SingleWorkerExecutor:
        for _ in range(START_ATTEMPTS):
            executor = self.start()
            with suppress(WorkerError):
                executor.wait_for_result(executor.started, START_TIMEOUT)
                return executor
            self.kill()
        raise CrawlerError(
            f"parser worker failed to start after {START_ATTEMPTS} attempts"
            f" (exit code {executor.process.exitcode}, executable {sys.executable})"
        )

    def kill(self) -> None:
        """The next batch starts a new process."""
        with self._lock:
            executor, self._executor = self._executor, None
            if executor:
                executor.kill()


class _SharedWorker:
    """Serves callers that have no pool. Its process exits after SHARED_IDLE_TIMEOUT."""

    def __init__(self) -> None:
        self._worker, self._lock = WorkerProcess(), threading.Lock()
        self._timer: threading.Timer | None = None

    def extract(self, request: ExtractionRequest) -> ExtractionResult:
        with self._lock:
            if self._timer:
                self._timer.cancel()
            try:
                return self._worker.extract([request])[0]
            finally:
                self._timer = threading.Timer(SHARED_IDLE_TIMEOUT, self._stop_process)
                self._timer.daemon = True
                self._timer.start()

    def _stop_process(self) -> None:
        with self._lock:
            self._worker.kill()


def extract_document(request: ExtractionRequest) -> ExtractionResult:
    """For callers that have no pool."""
    response = replace(request.response, body=b"", file=BytesIO(request.response.body))
    return _get_shared_worker(os.getpid()).extract(replace(request, response=response))


@cache
def _get_shared_worker(_pid: int) -> _SharedWorker:
    """By process id, since a forked child cannot use its parent's worker."""
    return _SharedWorker()


def load_body(request: ExtractionRequest) -> ExtractionRequest:
    if not (file := request.response.file):
        return request
    file.seek(0)
    return replace(request, response=replace(request.response, body=file.read(), file=None))


class _SingleWorkerExecutor:
    def __init__(self) -> None:
        self._file, context = TemporaryFile(), _RecordingContext()  # noqa: SIM115
        with _spawn_lock, _isolate_spawn():
            descriptor: Any = worker.InheritedFile(self._file)
            self._executor = ProcessPoolExecutor(
                1, context, worker.initialize_worker, (descriptor,)
            )
            self.started = self._executor.submit(int)
        self.process = context.process

    def run_batch(self, requests: list[ExtractionRequest]) -> list[ExtractionResult]:
        worker.write_message(self._file.fileno(), requests)
        try:
            future = self._executor.submit(worker.process_batch)
        except BrokenExecutor:
            raise WorkerError("killed the parser") from None
        self.wait_for_result(future, BATCH_TIMEOUT)
        return list(worker.read_message(self._file.fileno()))

    def wait_for_result(self, future: Future[Any], timeout: float) -> None:
        # Polls are counted, not timed, so that a suspended run does not blame the page.
        for _ in range(round(timeout / _POLL_INTERVAL)):
            if wait([future], _POLL_INTERVAL).done:
                if isinstance(future.exception(), BrokenExecutor):
                    raise WorkerError("killed the parser")
                future.result()
                return
            if future is not self.started and self._get_memory_bytes() > MAX_WORKER_BYTES:
                limit = f"{MAX_WORKER_BYTES >> 20} MiB"
                raise WorkerError(f"made the parser take over {limit} of memory")
        raise WorkerError(f"stalled the parser for {timeout:.0f} s")

    def kill(self) -> None:
        self.process.kill()
        self._executor.shutdown()  # Joins the process, which kill_workers() does not.
        self._file.close()

    def _get_memory_bytes(self) -> int:
        with suppress(psutil.Error):
            return int(psutil.Process(self.process.pid).memory_info().rss)
        return 0


class _RecordingContext(SpawnContext):
    """Exposes the process that the executor starts."""

    def Process(self, **arguments: Any) -> SpawnProcess:  # type: ignore[override]
        self.process = SpawnProcess(daemon=True, **arguments)
        return self.process


@contextmanager
def _isolate_spawn() -> Iterator[None]:
    """Lets a child start from any parent: an unguarded script, a notebook or a Dask worker."""
    main, parent = sys.modules["__main__"], multiprocessing.current_process()
    was_daemon = parent.daemon
    sys.modules["__main__"] = ModuleType("__main__")  # The child must not run the caller's script.
    parent.daemon = False  # Daemons may have no children, but ours exit with their parent.
    # After a kill, the resource tracker removes the executor's semaphores, and would warn of it.
    sys.warnoptions.append("ignore:resource_tracker")
    if sys.platform != "win32":  # The child inherits the mask, so Ctrl-C cannot hit its start-up.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        sys.modules["__main__"], parent.daemon = main, was_daemon
        sys.warnoptions.pop()
        if sys.platform != "win32":
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
