"""Proxy selection. Not aiohttp's trust_env, which is slow and sends .netrc passwords."""

import re
from base64 import b64encode
from dataclasses import dataclass, field
from ipaddress import IPv4Network, IPv6Network, ip_network
from urllib.parse import unquote_to_bytes
from urllib.request import getproxies_environment

from yarl import URL

from crawler.core.addresses import parse_ip_address
from crawler.core.errors import UsageError

DIRECT = "direct"  # As --proxy: use none, whatever the variables say.

_SOCKS_SCHEMES = ("socks", "socks4", "socks4a", "socks5", "socks5h")
_SOCKS_PORT = 1080
# The credentials extend to the last "@", so a password needs no escapes.
_PROXY_URL = re.compile(r"(?:(?P<scheme>\w+)://)?(?:(?P<credentials>.*)@)?(?P<address>[^@\s]+)")


@dataclass(frozen=True)
class Proxy:
    url: URL  # Without the credentials.
    credentials: tuple[bytes, bytes] | None = field(repr=False)

    @property
    def is_socks(self) -> bool:
        return self.url.scheme in _SOCKS_SCHEMES

    @property
    def endpoint(self) -> tuple[str, int]:
        return self.url.raw_host or "", self.url.port or _SOCKS_PORT

    @property
    def headers(self) -> dict[str, str]:
        if self.credentials is None:
            return {}
        return {"Proxy-Authorization": "Basic " + b64encode(b":".join(self.credentials)).decode()}


class Proxies:
    def __init__(self, option: str | None) -> None:
        # As typed on the command line, a proxy serves every URL.
        variables = {} if option else getproxies_environment()
        self._by_scheme: dict[str, Proxy] = {}
        for scheme in ("http", "https"):
            if option and option != DIRECT:
                self._by_scheme[scheme] = _parse_proxy(option, "--proxy")
            elif variable := next((key for key in (scheme, "all") if key in variables), None):
                self._by_scheme[scheme] = _parse_proxy(variables[variable], f"{variable}_proxy")
        self._networks: list[IPv4Network | IPv6Network] = []
        names = []
        for pattern in re.findall(r"[^\s,;]+", variables.get("no", "")):
            if parse_ip_address(pattern.partition("/")[0]):
                self._networks.append(_parse_network(pattern))
            else:
                names.append(_translate_host_pattern(pattern))
        self._names = re.compile("|".join(names), re.I)

    @property
    def endpoints(self) -> set[tuple[str, int]]:
        return {proxy.endpoint for proxy in self._by_scheme.values()}

    def select_proxy(self, origin: str, host: str) -> Proxy | None:
        if not self._by_scheme:
            return None
        scheme, _, authority = origin.partition("://")
        address = parse_ip_address(host)
        if address and any(address in network for network in self._networks):
            return None
        if self._names.fullmatch(host) or self._names.fullmatch(authority):
            return None
        return self._by_scheme.get(scheme)


def _parse_proxy(text: str, source: str) -> Proxy:
    try:
        parts = _PROXY_URL.fullmatch(text.strip())
        url = URL(f"{parts['scheme'] or 'http'}://{parts['address']}").origin() if parts else URL()
    except ValueError:
        url = URL()
    if not (parts and url.host and url.scheme in ("http", "https", *_SOCKS_SCHEMES)):
        # The value is not shown, as it may hold a password.
        form = "http://[user:password@]host:port or socks5://[user:password@]host:port"
        raise UsageError(f"{source}: expected an HTTP proxy or a SOCKS one, as {form}")
    if not parts["credentials"]:
        return Proxy(url, None)
    user, _, password = parts["credentials"].encode(errors="surrogateescape").partition(b":")
    return Proxy(url, (unquote_to_bytes(user), unquote_to_bytes(password)))


def _parse_network(pattern: str) -> IPv4Network | IPv6Network:
    try:
        return ip_network(pattern.strip("[]"), strict=False)
    except ValueError:
        raise UsageError(f"no_proxy: {pattern!r} is not a valid network") from None


def _translate_host_pattern(pattern: str) -> str:
    """A name also matches its subdomains. Any other "*" matches any text."""
    name = pattern.removeprefix("*.").strip(".")
    regex = re.escape(name).replace(r"\*", ".*")
    return regex if "*" in name else rf"(?:.*\.)?{regex}"
