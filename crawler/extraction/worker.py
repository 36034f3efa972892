"""What runs inside a worker process."""

import gc
import multiprocessing
import os
import pickle
import signal
import sys
import threading
from contextlib import suppress
from multiprocessing import reduction
from typing import IO, Any

from crawler.core.messages import ExtractionRequest, Response
lazy from crawler.extraction.read import read_batch

_WARM_UP = ExtractionRequest(Response(body=b"<title>A title</title><h1>A title</h1>"))

_exchange_file: int


class InheritedFile:
    """Unpickles, in a process that is being spawned, as a descriptor of the same unnamed file."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file

    def __reduce__(self) -> tuple[Any, ...]:
        if sys.platform == "win32":
            return _open_inherited_file, (self._file.name,)
        return _open_inherited_file, (reduction.DupFd(self._file.fileno()),)


def _open_inherited_file(handle: Any) -> int:
    if sys.platform == "win32":
        return os.open(handle, os.O_RDWR | os.O_BINARY | os.O_TEMPORARY)
    return int(handle.detach())


def initialize_worker(exchange_file: int) -> None:
    global _exchange_file
    _exchange_file = exchange_file
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent decides when to stop.
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    gc.set_threshold(20_000)
    read_batch([_WARM_UP])  # Loads the model before the first batch.
    gc.freeze()
    if sys.platform != "win32":
        with suppress(OSError):
            os.nice(5)  # One event loop feeds every worker, so it has priority on a busy core.


def process_batch() -> None:
    """Replaces the requests in the exchange file by their results."""
    write_message(_exchange_file, read_batch(read_message(_exchange_file)))


def write_message(descriptor: int, message: object) -> None:
    with _open_at_start(descriptor, "wb") as file:
        pickle.dump(message, file, pickle.HIGHEST_PROTOCOL)


def read_message(descriptor: int) -> Any:
    with _open_at_start(descriptor, "rb") as file:
        return pickle.load(file)


def _open_at_start(descriptor: int, mode: str) -> IO[bytes]:
    """With a new buffer, since the other process changes both the content and the offset."""
    os.lseek(descriptor, 0, os.SEEK_SET)
    return open(descriptor, mode, closefd=False)


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
