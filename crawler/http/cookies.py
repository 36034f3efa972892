"""Cookies last for one redirect chain, so they do not accumulate in a long run."""

from collections.abc import Iterable
from email.message import Message
from http.cookiejar import CookieJar, DefaultCookiePolicy
from io import BytesIO
from urllib.request import Request
from urllib.response import addinfourl


def build_cookie_header(received: Iterable[tuple[str, str]], url: str) -> str | None:
    """The Cookie header for `url`. `received` has the chain's (URL, Set-Cookie value) pairs."""
    # Unlike aiohttp's jar, this one sends a value back exactly as it came, quotes and all.
    host_only = DefaultCookiePolicy.DomainStrictNonDomain
    jar = CookieJar(DefaultCookiePolicy(strict_domain=True, strict_ns_domain=host_only))
    for sender, line in received:
        headers = Message()
        headers["Set-Cookie"] = line
        jar.extract_cookies(addinfourl(BytesIO(), headers, sender), Request(sender))  # type: ignore[arg-type]
    request = Request(url)
    jar.add_cookie_header(request)
    return request.get_header("Cookie")
