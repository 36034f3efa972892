import asyncio
import threading

from crawler.core import tasks
from crawler.core.tasks import run_in_daemon_thread
from tests.running import wait_until


def test_threads_are_reused_and_end_when_idle(monkeypatch):
    monkeypatch.setattr(tasks, "_idle_threads", [])
    monkeypatch.setattr(tasks, "_IDLE_SECONDS", 0.2)

    async def run_sequentially():
        return {await run_in_daemon_thread(threading.current_thread) for _ in range(50)}

    threads = asyncio.run(run_sequentially())
    assert len(threads) < 25
    assert all(thread.daemon for thread in threads)
    wait_until(lambda: not any(thread.is_alive() for thread in threads))


def test_calls_run_concurrently():
    barrier = threading.Barrier(40, timeout=10)

    async def run_concurrently():
        return await asyncio.gather(*(run_in_daemon_thread(barrier.wait) for _ in range(40)))

    for _ in range(2):
        assert sorted(asyncio.run(run_concurrently())) == list(range(40))
