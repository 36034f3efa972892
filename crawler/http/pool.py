"""Idle keep-alive connections, and the file descriptor budget that limits them."""

import sys
import time
from collections import OrderedDict
from contextlib import suppress

from cachetools import LRUCache

from crawler.http.aiohttp_compat import Connection

MAX_CACHED_HOSTS = 4096

_RESERVED_DESCRIPTORS = 64  # For lists, databases and the pipes to worker processes.
_DOCUMENT_DESCRIPTORS = 128  # For downloaded documents that wait for a worker.
_MIN_IDLE_CONNECTIONS = 256  # A TLS handshake costs as much as several requests.
_IDLE_TIMEOUT = 15.0


def compute_connection_limits(concurrency: int) -> tuple[int, int]:
    """Return the maximum active and idle connections. Raises the soft RLIMIT_NOFILE as needed."""
    max_idle = max(concurrency, _MIN_IDLE_CONNECTIONS)
    # A request may try two addresses at once or write a file, and sockets close asynchronously.
    available = 2 * concurrency + 2 * max_idle + _DOCUMENT_DESCRIPTORS
    if sys.platform != "win32":
        import resource

        required = available + _RESERVED_DESCRIPTORS
        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        if soft != resource.RLIM_INFINITY and soft < required:
            limit = required if hard == resource.RLIM_INFINITY else min(required, hard)
            with suppress(ValueError, OSError):
                resource.setrlimit(resource.RLIMIT_NOFILE, (limit, hard))
            available = resource.getrlimit(resource.RLIMIT_NOFILE)[0] - _RESERVED_DESCRIPTORS
    max_active = max(1, min(concurrency, available * 2 // 3))
    return max_active, max(0, min(max_idle, (available - max_active) // 2))


class ConnectionPool:
    """Reuses and evicts the oldest connection first."""

    def __init__(self, max_idle: int) -> None:
        self._max_idle = max_idle
        self._idle: OrderedDict[Connection, tuple[str, float]] = OrderedDict()  # Origin, expiry.
        self._by_origin: dict[str, list[Connection]] = {}
        # A stray response that arrives after the next request is indistinguishable from the real
        # one, so an origin that has sent one gets a new connection for each request.
        self._no_reuse_origins: LRUCache[str, bool] = LRUCache(MAX_CACHED_HOSTS)

    def acquire(self, origin: str) -> Connection | None:
        while origin in self._by_origin:
            connection, expiry = self._pop_oldest(origin)
            is_fresh = time.monotonic() < expiry and self._can_reuse(origin, connection)
            if is_fresh and not connection.has_unread_data():
                return connection
            connection.abort()
        return None

    def release(self, origin: str, connection: Connection) -> None:
        if not self._can_reuse(origin, connection):
            connection.abort()  # A graceful TLS shutdown can hold the socket for 30 s.
            return
        self._idle[connection] = origin, time.monotonic() + _IDLE_TIMEOUT
        self._by_origin.setdefault(origin, []).append(connection)
        self.evict(self._max_idle)

    def evict(self, max_idle: int) -> None:
        """Close the expired connections, and the oldest ones above `max_idle`."""
        while self._idle:
            origin, expiry = next(iter(self._idle.values()))
            if len(self._idle) <= max_idle and time.monotonic() < expiry:
                break
            self._pop_oldest(origin)[0].abort()

    def _can_reuse(self, origin: str, connection: Connection) -> bool:
        if connection.has_stray_response:
            self._no_reuse_origins[origin] = True
        return connection.is_reusable and origin not in self._no_reuse_origins

    def _pop_oldest(self, origin: str) -> tuple[Connection, float]:
        connection = self._by_origin[origin].pop(0)
        if not self._by_origin[origin]:
            del self._by_origin[origin]
        return connection, self._idle.pop(connection)[1]
