"""A socket to a host through a SOCKS proxy, which also resolves the host's name."""

import os
import socket

import python_socks
from python_socks.async_.asyncio import Proxy as SocksClient

from crawler.core.messages import FetchError
from crawler.http.errors import DESCRIPTOR_ERRNOS, FetchFailedError
from crawler.http.proxies import Proxy

_NO_TIMEOUT = 10**9  # The request has its own.


class _Latin1Text(str):
    """python-socks encodes credentials as ASCII, though the protocol takes any bytes."""

    def encode(self, encoding: str = "", errors: str = "") -> bytes:
        return super().encode("latin-1")


async def open_socks_tunnel(proxy: Proxy, host: str, port: int) -> socket.socket:
    proxy_types = python_socks.ProxyType
    proxy_type = proxy_types.SOCKS4 if proxy.url.scheme.startswith("socks4") else proxy_types.SOCKS5
    user, password = (_Latin1Text(part, "latin-1") for part in proxy.credentials or (b"", b""))
    client = SocksClient(proxy_type, *proxy.endpoint, user, password, rdns=True)
    name = "the proxy {}:{}".format(*proxy.endpoint)
    try:
        return await client.connect(host, port, timeout=_NO_TIMEOUT)
    except python_socks.ProxyError as error:
        detail = f"{name} did not connect to {host}:{port}: {str(error).lower()}"
        # A reply code describes the host. Without one, the proxy itself failed or refused us.
        is_client_side = error.error_code is None
        raise FetchFailedError(
            FetchError("connect", detail, True, is_unanswered=True, is_client_side=is_client_side)
        ) from None
    except OSError as error:
        if error.errno in DESCRIPTOR_ERRNOS:
            raise
        is_dns_error = isinstance(error.__cause__, socket.gaierror) or not error.errno
        reason = "its name did not resolve" if is_dns_error else os.strerror(error.errno or 0)
        detail = f"cannot connect to {name}: {reason}"
        raise FetchFailedError(
            FetchError("connect", detail, True, is_unanswered=True, is_client_side=True)
        ) from None
