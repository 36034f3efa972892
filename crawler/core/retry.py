"""Which HTTP statuses are retried, and after how long. Every kind of request uses these."""

import random
from datetime import UTC
lazy from email.utils import parsedate_to_datetime
lazy from http.client import responses

from crawler.core.messages import FetchError


def is_retryable_status(status: int) -> bool:
    return status in (408, 429) or (500 <= status < 600 and status not in (501, 505))


def make_status_error(status: int) -> FetchError:
    return FetchError(
        "rate_limited" if status == 429 else "http_error",
        f"HTTP {status} {responses.get(status, '')}".rstrip(),
        is_transient=is_retryable_status(status),
        status=status,
    )


def get_retry_delay(retry_count: int) -> float:
    """Exponential backoff with jitter, in seconds."""
    return min(30.0, 0.5 * 2.0 ** min(retry_count, 6)) * random.uniform(0.75, 1.25)


def parse_retry_after(header: str | None, now: float) -> float:
    """Seconds, as in RFC 9110, section 10.2.3; 0 if `header` is absent or malformed."""
    text = (header or "").strip()
    try:
        if text.replace(".", "", 1).isdecimal():
            return min(float(text), 1e9)
        date = parsedate_to_datetime(text)
        return max(0.0, date.replace(tzinfo=date.tzinfo or UTC).timestamp() - now)
    except ValueError, OverflowError:
        return 0.0
