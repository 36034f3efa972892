"""Starting, measuring and stopping processes together with their descendants."""

import ctypes
import math
import os
import resource
import signal
import subprocess
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import psutil

type Command = Sequence[object]

REPOSITORY = Path(__file__).parents[2]
RUN_TIMEOUT_SECONDS = 3600
SAMPLE_INTERVAL = 0.25  # Reading PSS walks the page tables, on the cores that are being measured.
POLL_INTERVAL = 0.02
STOP_TIMEOUT_SECONDS = 5
PR_SET_CHILD_SUBREAPER = 36


class BenchmarkError(Exception):
    """A case cannot be measured."""


@dataclass
class Measurement:
    seconds: float = 0
    cpu_seconds: float = 0
    main_cpu_seconds: float = 0
    rss_mb: float = 0
    pss_mb: float = 0
    first_record_seconds: float = math.nan
    page_count: float = 0  # Records with a title, unless the case counts another field.

    @property
    def pages_per_second(self) -> float:
        return self.page_count / self.seconds


@contextmanager
def start_process(
    command: Command, stdout: IO[bytes] | None = None, stderr: IO[bytes] | None = None
) -> Iterator[int]:
    """Run `command` in a new process group, and yield its PID, which is also the group id."""
    environment = {k: v for k, v in os.environ.items() if not k.lower().endswith("_proxy")}
    environment["PYTHONPATH"] = str(REPOSITORY)  # Takes precedence over an installed copy.
    # Adopt orphans, such as a pool's helper processes, so that they can be counted and awaited.
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    process = subprocess.Popen(
        [str(argument) for argument in command],
        cwd=REPOSITORY,
        env=environment,
        stdin=subprocess.DEVNULL,
        stdout=stdout,
        stderr=stderr,
        start_new_session=True,
    )
    try:
        yield process.pid
    finally:
        with suppress(ProcessLookupError, subprocess.TimeoutExpired):
            os.killpg(process.pid, signal.SIGTERM)
            process.wait(STOP_TIMEOUT_SECONDS)
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
        with suppress(ChildProcessError):
            while True:
                os.waitpid(-process.pid, 0)


def measure_command(
    command: Command, output_path: Path, exit_codes: Sequence[int] = (0,)
) -> Measurement:
    """Run a command that writes records to `output_path`, or to standard output if it has a `-`."""
    log_path = output_path.with_name("log")
    with (
        log_path.open("wb") as stderr,
        (output_path if "-" in command else log_path).open("ab") as stdout,
    ):
        cpu_before = _get_children_cpu_seconds()
        with start_process(command, stdout, stderr) as pid:
            result, exit_code = _monitor_process(psutil.Process(pid), output_path)
        result.cpu_seconds = _get_children_cpu_seconds() - cpu_before
    if exit_code not in exit_codes:
        command_line = " ".join(map(str, command))
        log_tail = log_path.read_text(errors="replace")[-2000:]
        raise BenchmarkError(f"`{command_line}` exited with code {exit_code}:\n{log_tail}")
    return result


def _monitor_process(process: psutil.Process, output_path: Path) -> tuple[Measurement, int]:
    result = Measurement()
    start_time = sample_time = time.perf_counter()
    stale_lines = {b"", _read_first_line(output_path)}  # From the previous run, if any.
    # WNOWAIT leaves the process a zombie, so that its CPU times can still be read.
    wait_arguments = (os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)
    waiter = threading.Thread(target=os.waitid, args=wait_arguments, daemon=True)
    waiter.start()
    has_exited = False
    while not has_exited:
        waiter.join(POLL_INTERVAL)
        has_exited, now = not waiter.is_alive(), time.perf_counter()
        result.seconds = now - start_time
        if result.seconds > RUN_TIMEOUT_SECONDS:
            raise BenchmarkError(f"a run exceeded its timeout of {RUN_TIMEOUT_SECONDS} seconds")
        is_first_record_pending = math.isnan(result.first_record_seconds)
        if is_first_record_pending and _read_first_line(output_path) not in stale_lines:
            result.first_record_seconds = result.seconds
        if now - sample_time >= SAMPLE_INTERVAL:
            sample_time = now
            _sample_memory(process, result)
    result.main_cpu_seconds = sum(process.cpu_times()[:2])
    status = os.waitid(*wait_arguments)
    return result, status.si_status if status.si_code == os.CLD_EXITED else -status.si_status


def _sample_memory(process: psutil.Process, result: Measurement) -> None:
    with suppress(psutil.Error):  # A process may exit between being listed and being read.
        tree = [process, *process.children(recursive=True)]
        sizes = [each.memory_full_info() for each in tree if each.status() != psutil.STATUS_ZOMBIE]
        result.rss_mb = max(result.rss_mb, sum(size.rss for size in sizes) / 1e6)
        result.pss_mb = max(result.pss_mb, sum(size.pss for size in sizes) / 1e6)


def _read_first_line(path: Path) -> bytes:
    with suppress(FileNotFoundError), path.open("rb") as file:
        return file.readline()
    return b""


def _get_children_cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime
