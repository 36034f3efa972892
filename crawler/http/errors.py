"""Maps library exceptions to FetchError. Their text can hold a proxy's password, so is not used."""

import errno
import os
import re
import socket
import ssl

import aiohttp
from aiohttp.http_exceptions import BadStatusLine, HttpProcessingError, LineTooLong

from crawler.core.errors import CrawlerError
from crawler.core.messages import FetchError
from crawler.http.tls import describe_certificate_error

NO_SUCH_NAME = (socket.EAI_NONAME, getattr(socket, "EAI_NODATA", None))
DESCRIPTOR_ERRNOS = (errno.EMFILE, errno.ENFILE)
DISCONNECT_ERRORS = (aiohttp.ServerDisconnectedError, aiohttp.ClientOSError)

_NO_NETWORK_ERRNOS = (errno.ENETUNREACH, errno.ENETDOWN, errno.EADDRNOTAVAIL, errno.ENOBUFS)
_TLS_REASONS = {
    "WRONG_VERSION_NUMBER": "the server does not speak TLS on this port",
    "RECORD_LAYER_FAILURE": "the server does not speak TLS on this port",
    "UNSUPPORTED_PROTOCOL": "the server's TLS is older than version 1.2",
    "TLSV1_ALERT_PROTOCOL_VERSION": "the server's TLS is older than version 1.2",
    "SSLV3_ALERT_HANDSHAKE_FAILURE": "no shared cipher, or a client certificate is required",
}


class FetchFailedError(Exception):
    """Propagates a FetchError through aiohttp."""

    def __init__(self, fetch_error: FetchError) -> None:
        self.fetch_error = fetch_error


def make_timeout_error(seconds: float, status: int | None, local_stage: str | None) -> FetchError:
    """`local_stage` names the resolver or the proxy, if the request was waiting for it."""
    words = ["no complete page" if status else "no answer", local_stage, f"within {seconds:.3g} s"]
    detail = " ".join(filter(None, words))
    return FetchError("timeout", detail, True, not status, status, is_client_side=bool(local_stage))


def map_exception(error: Exception, status: int | None, host: str) -> FetchError:
    """Raises CrawlerError if this process is at fault. `status` is set if headers had arrived."""
    cause: BaseException = error
    while cause.__cause__:
        cause = cause.__cause__
    match error:
        case CrawlerError():
            raise error
        case _ if _is_out_of_memory(cause):
            raise CrawlerError(f"out of memory while fetching from {host}") from error
        case FetchFailedError():
            return error.fetch_error
        case aiohttp.ClientConnectorError():
            is_proxy = is_proxy_error(error, host)
            return _map_handshake_error(error, is_proxy) or _map_connect_error(error, is_proxy)
        case aiohttp.ClientHttpProxyError(status=code):
            detail = f"the proxy answered HTTP {code}"
            return FetchError("connect", detail, code >= 500, True, is_client_side=code == 407)
        case aiohttp.ClientOSError(__cause__=ssl.SSLError() as tls_error):
            detail = f"after the handshake: {_describe_tls_error(tls_error)}"
            return FetchError("tls", detail, status=status)
        case aiohttp.ClientConnectionError() | ConnectionError():
            return FetchError("connect", "the server dropped the connection", True, status=status)
        case aiohttp.InvalidURL() | UnicodeError():
            return FetchError("invalid_url", "not a valid URL")
        case HttpProcessingError() | aiohttp.ClientResponseError():
            detail = f"the response is not valid HTTP: {_describe_parse_error(cause)}"
            return FetchError("protocol", detail, status=status)
    raise CrawlerError(f"internal error while fetching from {host}: {error!r}") from error


def is_proxy_error(error: aiohttp.ClientConnectorError, host: str) -> bool:
    is_other_host = error.host.rstrip(".") != host.strip("[]")
    return is_other_host or isinstance(error, aiohttp.ClientProxyConnectionError)


def _is_out_of_memory(error: BaseException) -> bool:
    if isinstance(error, socket.gaierror):
        return error.errno == socket.EAI_MEMORY
    is_system_error = isinstance(error, OSError) and not isinstance(error, ssl.SSLError)
    return (
        getattr(error, "errno", 0) == errno.ENOMEM
        if is_system_error
        else type(error) is MemoryError
    )


def _map_handshake_error(error: aiohttp.ClientConnectorError, is_proxy: bool) -> FetchError | None:
    prefix = "the proxy's " if is_proxy else ""
    match error:
        case aiohttp.ClientConnectorCertificateError(certificate_error=cause):
            return FetchError("tls", f"{prefix}certificate: {describe_certificate_error(cause)}")
        case aiohttp.ClientConnectorError(os_error=ssl.SSLError() as cause):
            return FetchError("tls", f"{prefix}handshake: {_describe_tls_error(cause)}")
        case aiohttp.ClientConnectorError(os_error=ConnectionResetError(errno=None)):
            # asyncio's exception for an EOF during the handshake, which overload can cause.
            detail = f"{prefix}handshake: the server closed the connection"
            return FetchError("tls", detail, is_transient=True)
    return None


def _map_connect_error(error: aiohttp.ClientConnectorError, is_proxy: bool) -> FetchError:
    code, name = error.os_error.errno, f"the proxy {error.host}" if is_proxy else error.host
    if not isinstance(error, aiohttp.ClientConnectorDNSError):
        reason = os.strerror(code) if code else "no address accepted the connection"
        detail = f"cannot connect to {name}:{error.port}: {reason}"
        is_client_side = is_proxy or code in _NO_NETWORK_ERRNOS
        return FetchError("connect", detail, True, True, is_client_side=is_client_side)
    if code in NO_SUCH_NAME and not is_proxy:
        # An offline resolver on macOS or Windows says this too: `is_unanswered` triggers a check.
        return FetchError("dns", f"no such name: {name}", is_unanswered=True)
    outcome = "found no such name" if code in NO_SUCH_NAME else "failed temporarily"
    return FetchError("dns", f"the lookup of {name} {outcome}", True, True, is_client_side=True)


def _describe_tls_error(error: ssl.SSLError) -> str:
    reason = getattr(error, "reason", None) or "invalid TLS record"
    return _TLS_REASONS.get(reason) or reason.replace("_", " ").lower()


def _describe_parse_error(error: BaseException) -> str:
    match error:
        case BadStatusLine():
            return "it does not begin with a status line"
        case LineTooLong():
            return "a header is too long"
    # The parser's reason comes first. The rest of the message quotes the server's bytes.
    reason = re.findall(r"[\w -]*", getattr(error, "message", ""), re.ASCII)[0].strip()[:100]
    return reason[:1].lower() + reason[1:] or "parse error"
