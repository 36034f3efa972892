"""DNS lookups through the system's resolver, filtered by the address rules."""

import asyncio
import socket
import time
from collections.abc import Collection
from typing import Any

from aiohttp.abc import AbstractResolver, ResolveResult

from crawler.core.addresses import may_reach
from crawler.core.messages import FetchError
from crawler.core.tasks import run_in_daemon_thread
from crawler.http.errors import FetchFailedError

MAX_LOOKUPS = 256
_MAX_ATTEMPTS = 3
_NUMERIC_FLAGS = socket.AI_NUMERICHOST | socket.AI_NUMERICSERV


class Resolver(AbstractResolver):
    """aiohttp connects to exactly what this returns, so a name cannot change after the check."""

    def __init__(self, proxies: Collection[tuple[str, int]], *, allow_private: bool) -> None:
        self._allow_private, self._proxies = allow_private, proxies
        self._lookup_slots = asyncio.Semaphore(MAX_LOOKUPS)
        self._throttle_lock = asyncio.Lock()
        self._lookup_interval = 0.0
        self._last_success_time = float("-inf")
        self._pending_hosts: list[str] = []

    def is_resolving(self, host: str) -> bool:
        return host in self._pending_hosts

    async def resolve(
        self, host: str, port: int = 0, family: socket.AddressFamily = socket.AF_UNSPEC
    ) -> list[ResolveResult]:
        self._pending_hosts.append(name := host.rstrip("."))
        try:
            addresses = await self._get_addresses(host, port, family)
        finally:
            self._pending_hosts.remove(name)
        if not (self._allow_private or (host, port) in self._proxies):
            allowed = [info for info in addresses if may_reach(name, info[4][0])]
            if not allowed:
                detail = f"{host} resolves to {addresses[0][4][0]}, a private address"
                raise FetchFailedError(FetchError("private_address", detail))
            addresses = allowed
        return [
            ResolveResult(
                hostname=host,
                host=address[0],
                port=port,
                family=family,
                proto=proto,
                flags=_NUMERIC_FLAGS,
            )
            for family, _, proto, _, address in addresses
        ]

    async def close(self) -> None:
        """Lookups run on daemon threads, so there is nothing to release."""

    async def _get_addresses(
        self, host: str, port: int, family: int, attempts: int = _MAX_ATTEMPTS
    ) -> list[Any]:
        """EAI_AGAIN among successful lookups means an overloaded resolver: throttle and retry."""
        if self._lookup_interval > 0.001 and self._has_recent_success():
            async with self._throttle_lock:
                await asyncio.sleep(self._lookup_interval)
        try:
            async with self._lookup_slots:
                addresses = await run_in_daemon_thread(
                    lambda: socket.getaddrinfo(host, port, family, socket.SOCK_STREAM)
                )
        except socket.gaierror as error:
            if error.errno != socket.EAI_AGAIN or attempts == 1 or not self._has_recent_success():
                raise
            self._lookup_interval = min(0.05, self._lookup_interval * 1.5 + 0.001)
            return await self._get_addresses(host, port, family, attempts - 1)
        self._lookup_interval *= 0.9
        self._last_success_time = time.monotonic()
        return addresses

    def _has_recent_success(self) -> bool:
        return time.monotonic() - self._last_success_time < 5
