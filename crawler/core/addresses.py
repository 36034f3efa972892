"""Which hosts and addresses a crawl may reach without --allow-private."""

from functools import cache, lru_cache
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from typing import Any

lazy from publicsuffixlist import PublicSuffixList  # type: ignore[import-untyped,unused-ignore]

# Fake-IP proxies, common in China, answer every name from this range.
_FAKE_IP = ip_network("198.18.0.0/15")
_NAT64 = ip_network("64:ff9b::/96")


@lru_cache(maxsize=4096)
def parse_ip_address(host: str) -> IPv4Address | IPv6Address | None:
    """Return None for a host name. An IPv4 address embedded in IPv6 is extracted."""
    try:
        address = ip_address(host.strip("[]"))
    except ValueError:
        return None
    if isinstance(address, IPv4Address):
        return address
    if address in _NAT64:
        return IPv4Address(address.packed[-4:])
    return address.ipv4_mapped or address.sixtofour or address


def is_loopback(host: str) -> bool:
    address = parse_ip_address(host)
    return address.is_loopback if address else host.rpartition(".")[2] == "localhost"


def is_link_local(host: str) -> bool:
    address = parse_ip_address(host)
    return address is not None and address.is_link_local


def is_local(host: str) -> bool:
    """Whether `host` is local without a lookup: a private address, or no public suffix."""
    if address := parse_ip_address(host):
        return address.is_multicast or not (address.is_global or address in _FAKE_IP)
    if "." not in host or host.endswith(".home.arpa"):
        return True
    return _load_suffix_list().publicsuffix(host) is None


def may_reach(source: str, target: str) -> bool:
    """Whether the host `source` may lead to `target`, by resolving or by redirecting to it."""
    if is_link_local(target):
        return False
    return target == source or not is_local(target) or is_local(source)


@lru_cache(maxsize=4096)
def get_registered_domain(host: str) -> str:
    """The registered domain of `host`; an address, or a name too short to have one, is its own.

    Only ICANN's suffixes count, since the customers of one platform share its servers.
    """
    if host.count(".") < 2 or host[-1].isdigit() or host[0] == "[":
        return host
    return _load_suffix_list().privatesuffix(host, accept_unknown=True) or host


@cache
def _load_suffix_list() -> Any:
    return PublicSuffixList(accept_unknown=False, only_icann=True)
