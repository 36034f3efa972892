"""Fetches the intermediate certificates that a server omits, from their AIA URLs (RFC 5280)."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from itertools import islice

from cachetools import TTLCache
lazy from cryptography import x509
lazy from cryptography.exceptions import UnsupportedAlgorithm
lazy from cryptography.hazmat.primitives.serialization import Encoding, pkcs7

from crawler.core.addresses import may_reach
from crawler.core.messages import FetchError, Request, Response
from crawler.core.urls import InvalidUrl, Url, resolve_url
from crawler.http.errors import FetchFailedError

MAX_ISSUER_DEPTH = 3  # Consecutive missing intermediates.
_MAX_URLS = 3  # For one depth.
_MAX_REDIRECTS = 2
_MAX_ISSUER_BYTES = 32 * 1024
_TIMEOUT = 10.0
_HEADERS = {"Accept": "*/*", "Accept-Encoding": "identity"}


class IssuerFetcher:
    def __init__(
        self, fetch: Callable[[Request], Awaitable[Response | FetchError]], *, allow_private: bool
    ) -> None:
        self._fetch, self._allow_private = fetch, allow_private
        self._downloads: TTLCache[str, asyncio.Future[Response | FetchError]] = TTLCache(256, 3600)

    async def fetch_issuers(self, certificates: Iterable[bytes], host: str) -> list[bytes]:
        """Return the unverified DER issuers that `certificates`, sent by `host`, point to."""
        urls = dict.fromkeys(filter(None, map(_get_issuer_url, certificates)))
        return [issuer for url in islice(urls, _MAX_URLS) for issuer in await self._load(url, host)]

    def close(self) -> None:
        for download in self._downloads.values():
            download.cancel()

    async def _load(self, location: str, host: str) -> list[bytes]:
        base = location
        for _ in range(1 + _MAX_REDIRECTS):
            try:
                url = resolve_url(base, location)
            except InvalidUrl:
                break
            is_allowed = self._allow_private or may_reach(host, url.host)
            # Only http, as in browsers: an https URL could lack an issuer in turn.
            if not (is_allowed and url.href.startswith("http:")):
                break
            if not (response := await self._download(url)) or not response.location:
                return _parse_certificates(response.body) if response else []
            base, host, location = url.href, url.host, response.location
        return []

    async def _download(self, url: Url) -> Response | None:
        if not (download := self._downloads.get(url.href)):
            request = Request(url.href, url.host, _TIMEOUT, _HEADERS, max_bytes=_MAX_ISSUER_BYTES)
            download = self._downloads[url.href] = asyncio.ensure_future(self._fetch(request))
        result = await asyncio.shield(download)
        if isinstance(result, FetchError):
            reason = result.detail if result.is_transient else None
        elif result.is_incomplete:
            reason = "incomplete response"
        else:
            reason = (
                f"HTTP {result.status}" if result.status >= 500 or result.status == 429 else None
            )
        if reason:
            self._downloads.pop(url.href, None)
            detail = f"certificate: cannot fetch the missing intermediate from {url.host}: {reason}"
            raise FetchFailedError(FetchError("tls", detail, is_transient=True))
        return result if isinstance(result, Response) else None


def _get_issuer_url(certificate: bytes) -> str | None:
    with suppress(
        ValueError,
        TypeError,
        x509.InvalidVersion,
        x509.ExtensionNotFound,
        x509.DuplicateExtension,
        x509.UnsupportedGeneralNameType,
    ):
        extensions = x509.load_der_x509_certificate(certificate).extensions
        for access in extensions.get_extension_for_class(x509.AuthorityInformationAccess).value:
            url = str(access.access_location.value)
            is_issuer = access.access_method == x509.oid.AuthorityInformationAccessOID.CA_ISSUERS
            if is_issuer and url.startswith("http:"):
                return url
    return None


def _parse_certificates(body: bytes) -> list[bytes]:
    """Authorities publish DER, PKCS #7 or PEM."""
    for load in (
        lambda data: [x509.load_der_x509_certificate(data)],
        pkcs7.load_der_pkcs7_certificates,
        x509.load_pem_x509_certificates,
    ):
        with suppress(ValueError, UnsupportedAlgorithm, x509.InvalidVersion):
            return [certificate.public_bytes(Encoding.DER) for certificate in load(body)]
    return []
