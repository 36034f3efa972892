"""TLS contexts. docs/network.md gives the reasons.

BoringSSL, through utls, makes every first handshake, and accepts only chains that OpenSSL would
accept too. OpenSSL decides on every other server. pyproject.toml caps utls for its private names.
"""

import re
import ssl
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property, lru_cache
from typing import Any

import utls

from crawler.http.roots import load_system_roots, load_user_roots

# A server that prefers P-384 would cost a second ClientHello and several times the CPU.
_KEY_EXCHANGE_GROUPS = "X25519:P-256"
_OPENSSL_CIPHERS = "HIGH:!aNULL:!PSK:!SRP:@SECLEVEL=2"
_MAX_RECORD_BYTES = 16 * 1024
_MAX_OPENSSL_CONTEXTS = 16  # Each holds all roots.

# What BoringSSL accepts and OpenSSL's security level 2 may refuse, as DER object identifiers.
# A false positive costs only a second handshake.
_WEAK_SIGNATURE = re.compile(
    rb"\x06(?:\x09\x2a\x86\x48\x86\xf7\x0d\x01\x01[\x02-\x05\x0a]"  # RSA: MD2 to SHA-1, and PSS.
    rb"|\x05\x2b\x0e\x03\x02\x1d|\x07\x2a\x86\x48\xce\x3d\x04\x01)"  # SHA-1 with RSA or ECDSA.
)
_WEAK_KEY = re.compile(
    rb"\x06\x09\x2a\x86\x48\x86\xf7\x0d\x01\x01\x01"  # rsaEncryption,
    rb"(?!\x05\x00\x03\x82..\x00\x30\x82..\x02\x82(?:\x01[^\x00]|[\x02-\x08]))",  # under 2048 bits.
    re.S,
)

_MISSING_ISSUER_CODES = (2, 20)  # X509_V_ERR_UNABLE_TO_GET_ISSUER_CERT and its _LOCALLY variant.
_VERIFY_MESSAGES = {
    9: "not yet valid",
    10: "it has expired",
    18: "self-signed",
    19: "unknown authority: its root is not trusted",
}


class MissingIssuerError(ssl.SSLCertVerificationError):
    """The issuer of a certificate in `chain`, which the server sent, is unknown."""

    def __init__(self, chain: list[bytes]) -> None:
        super().__init__("unable to get issuer certificate")
        self.chain = chain


def describe_certificate_error(error: Exception) -> str:
    if not isinstance(error, MissingIssuerError):
        message = _VERIFY_MESSAGES.get(getattr(error, "verify_code", 0))
        return message or getattr(error, "verify_message", "not accepted")
    if len(error.chain) > 1:
        return "unknown authority: its chain leads to no trusted root"
    return "the intermediate certificate is missing, or the issuer is an unknown authority"


class TlsContexts:
    """Builds each context on first use, because loading the roots takes tens of milliseconds."""

    def __init__(self, *, insecure: bool) -> None:
        self._insecure = insecure
        self._user_roots = [] if insecure else load_user_roots()
        self.get_openssl = lru_cache(_MAX_OPENSSL_CONTEXTS)(self._create_openssl)

    @cached_property
    def _roots(self) -> frozenset[bytes]:
        return frozenset([] if self._insecure else load_system_roots() + self._user_roots)

    @cached_property
    def boringssl(self) -> ssl.SSLContext:
        context = _BoringSslContext(ssl.PROTOCOL_TLS_CLIENT)
        context.roots = frozenset(root for root in self._roots if not _WEAK_KEY.search(root))
        context.set_ecdh_curve(_KEY_EXCHANGE_GROUPS)
        context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
        return self._configure(context, context.roots)

    def _create_openssl(self, intermediates: tuple[bytes, ...]) -> ssl.SSLContext:
        """`intermediates` help to build a chain, and are not trusted."""
        # Not create_default_context(), whose strict mode refuses roots that browsers accept.
        context = _OpenSslContext(ssl.PROTOCOL_TLS_CLIENT)
        context.set_ciphers(_OPENSSL_CIPHERS)
        context.roots = self._roots
        if not intermediates:  # The flag makes every certificate in the store a trust anchor.
            context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
        return self._configure(context, [*self._roots, *intermediates])

    def _configure(self, context: ssl.SSLContext, certificates: Iterable[bytes]) -> ssl.SSLContext:
        context.minimum_version = ssl.TLSVersion.TLSv1_2
        context.set_alpn_protocols(["http/1.1"])
        if self._insecure:
            context.check_hostname = False
            context.verify_mode = ssl.CERT_NONE
        for certificate in certificates:
            with suppress(ssl.SSLError, ValueError):  # A malformed one adds no trust.
                context.load_verify_locations(cadata=certificate)
        return context


class _OpenSslConnection(ssl.SSLObject):
    def do_handshake(self) -> None:
        try:
            super().do_handshake()
        except ssl.SSLCertVerificationError as error:
            if error.verify_code in _MISSING_ISSUER_CODES:
                raise MissingIssuerError(self.get_unverified_chain()) from None
            raise
        # ssl has no API for untrusted certificates, so fetched intermediates are in the store,
        # where a self-signed one would pass for a root.
        assert isinstance(self.context, _OpenSslContext)
        if self.context.verify_mode and self.get_verified_chain()[-1] not in self.context.roots:
            raise MissingIssuerError(self.get_verified_chain())


class _OpenSslContext(ssl.SSLContext):
    sslobject_class = _OpenSslConnection
    roots: frozenset[bytes]


class _BoringSslContext(utls.SSLContext):  # type: ignore[misc,unused-ignore]
    roots: frozenset[bytes]

    def wrap_bio(self, incoming: Any, outgoing: Any, *arguments: Any, **keywords: Any) -> Any:
        return _BoringSslConnection(self, incoming, outgoing, keywords["server_hostname"])


class _BoringSslConnection:
    """The part of ssl.SSLObject that event loops use, on utls's native connection.

    utls.SSLObject raises two chained exceptions for each wait, which form a reference cycle, and
    does not count buffered records in pending().
    """

    def __init__(
        self,
        context: _BoringSslContext,
        incoming: ssl.MemoryBIO,
        outgoing: ssl.MemoryBIO,
        host: str,
    ) -> None:
        self._context, self._incoming, self._outgoing = context, incoming, outgoing
        self._input, self._output = utls._utls.MemoryBio(), utls._utls.MemoryBio()
        self._connection = context._ctx.wrap_bio(self._input, self._output, host, None)
        self._may_have_input = True

    def _call(self, operation: Any, *arguments: Any) -> Any:
        if self._incoming.pending:
            self._input.write(self._incoming.read())
        try:
            return operation(*arguments)
        except utls._utls.CoreError as error:
            kind = error.args[0]
        finally:
            if self._output.pending:
                self._outgoing.write(self._output.read())
        if kind == "WantRead":
            raise ssl.SSLWantReadError(ssl.SSL_ERROR_WANT_READ, kind)
        if kind != "ZeroReturn" or operation.__name__ != "read":
            raise ssl.SSLError(ssl.SSL_ERROR_SSL, kind)
        return b""

    def do_handshake(self) -> None:
        self._call(self._connection.do_handshake)
        for certificate in self._connection.peer_chain_der() if self._context.verify_mode else ():
            is_weak = _WEAK_SIGNATURE.search(certificate) or _WEAK_KEY.search(certificate)
            if is_weak and certificate not in self._context.roots:
                raise ssl.SSLError(ssl.SSL_ERROR_SSL, "weak key or signature in the chain")

    def read(self, size: int, buffer: Any = None) -> Any:
        self._may_have_input = False
        # utls zero-fills `size` bytes, and event loops ask for 256 KiB.
        data = self._call(self._connection.read, min(size, _MAX_RECORD_BYTES))
        self._may_have_input = bool(data)
        if buffer is None:
            return data
        buffer[: len(data)] = data
        return len(data)

    def write(self, data: bytes) -> int:
        return int(self._call(self._connection.write, bytes(data)))

    def unwrap(self) -> None:
        self._call(self._connection.shutdown)

    def pending(self) -> int:
        return int(self._may_have_input)

    def getpeercert(self) -> None:
        """Event loops store these three after each handshake, and nothing reads them."""

    cipher = compression = getpeercert
