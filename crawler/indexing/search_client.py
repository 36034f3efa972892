"""A blocking JSON client for one search server, with retries and credential redaction."""

import logging
import os
import time
from collections.abc import Container, Iterator
from contextlib import closing, suppress
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from typing import Any, NoReturn
from urllib.parse import quote

import msgspec

from crawler.core.errors import CrawlerError, UsageError
from crawler.core.options import MAX_WAIT
from crawler.core.retry import parse_retry_after
from crawler.core.urls import InvalidUrl, format_basic_auth, get_origin, parse_input_url

logger = logging.getLogger(__name__)

RETRY_STATUSES = (429, 502, 503, 504)
MAX_ATTEMPTS = 10
_MAX_CONNECTION_ATTEMPTS = 4
_INITIAL_BACKOFF_SECONDS = 0.25
_TIMEOUT_SECONDS = 120


class ServerError(CrawlerError):
    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


class _Response(dict[str, Any]):
    def __missing__(self, key: str) -> NoReturn:
        raise ServerError(f"unexpected response from the search server: no JSON key {key!r}")


def iter_backoff_delays() -> Iterator[float]:
    """The delay in seconds after each of MAX_ATTEMPTS attempts; 0 after the last."""
    yield from (_INITIAL_BACKOFF_SECONDS * 2**attempt for attempt in range(MAX_ATTEMPTS - 1))
    yield 0


class SearchClient:
    """Follows no redirect and uses no proxy, so that credentials reach `base_url` only."""

    def __init__(self, base_url: str) -> None:
        if any(character in base_url for character in "@?#"):
            raise UsageError("--to takes no credentials or query; see sync --help for API keys")
        try:
            self.base_url = parse_input_url(base_url).href.rstrip("/")
        except InvalidUrl as error:
            raise UsageError(f"--to: {error}") from None
        self._headers: dict[str, str] = {}
        self._secrets: list[str] = []

    def load_credentials(self, scheme: str, *key_variables: str) -> None:
        """Authorize with the first of `key_variables` that is set, else with Basic auth."""
        for name in key_variables:
            if key := os.environ.get(name, "").strip():
                if not (key.isascii() and key.isprintable()):
                    raise UsageError(f"{name} must be one line of printable ASCII")
                self._headers["Authorization"] = f"{scheme} {key}"
                self._secrets.append(key)
                return
        if password := os.environ.get("SEARCH_PASSWORD"):
            username = os.environ.get("SEARCH_USERNAME", "")
            header = format_basic_auth(f"{quote(username)}:{quote(password)}")
            self._headers["Authorization"] = header
            self._secrets += [header.removeprefix("Basic "), password]

    def redact_secrets(self, server_message: object) -> str:
        text = str(server_message)
        for secret in self._secrets:
            text = text.replace(secret, "***")
        return text[:500]

    def send_request(
        self, method: str, path: str, body: object = None, ignored_statuses: Container[int] = ()
    ) -> Any:
        """The JSON object of the response, or None for `ignored_statuses`.

        A `body` of bytes is sent as NDJSON. Every request must be idempotent, as it may be retried.
        """
        url, status, content = self.base_url + path, None, b""
        for attempt, delay in enumerate(iter_backoff_delays(), 1):
            try:
                status, retry_after, content = self._send_once(method, url, body)
            except (OSError, HTTPException) as error:
                problem, retry_after = self.redact_secrets(error), 0
                if attempt >= _MAX_CONNECTION_ATTEMPTS:
                    raise ServerError(f"{method} {url} failed: {problem}") from None
            else:
                problem = f"HTTP {status}"
                logger.debug("%s %s: %s (attempt %d)", method, url, problem, attempt)
                if status not in RETRY_STATUSES or not delay:
                    break
            delay = min(max(delay, retry_after), MAX_WAIT)
            logger.info("%s %s: %s; retrying in %g s", method, url, problem, delay)
            time.sleep(delay)
        if status in ignored_statuses:
            return None
        if status not in range(200, 300):
            hint = " (sync --help names the credential variables)" if status in (401, 403) else ""
            detail = self.redact_secrets(content.decode(errors="replace"))
            raise ServerError(f"{method} {url} returned HTTP {status}{hint}: {detail}", status)
        response = _Response()
        with suppress(ValueError):
            response.update(msgspec.json.decode(content, type=dict))
        return response

    def _send_once(self, method: str, url: str, body: object) -> tuple[int, float, bytes]:
        """The status, Retry-After in seconds, and the response body."""
        origin = get_origin(url)
        scheme, _, authority = origin.partition("://")
        headers = dict(self._headers)
        if isinstance(body, bytes):
            headers["Content-Type"] = "application/x-ndjson"
        elif body is not None:
            headers["Content-Type"], body = "application/json", msgspec.json.encode(body)
        connection_type = HTTPSConnection if scheme == "https" else HTTPConnection
        with closing(connection_type(authority, timeout=_TIMEOUT_SECONDS)) as connection:
            with suppress(BrokenPipeError, ConnectionResetError):  # A 413 precedes the close.
                connection.request(method, url.removeprefix(origin), body, headers)
            response = connection.getresponse()
            retry_after = parse_retry_after(response.getheader("Retry-After"), time.time())
            return response.status, retry_after, response.read()
