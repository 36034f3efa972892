"""The log lines at the end of a run."""

import logging
from itertools import islice

from crawler.core.formatting import format_count, format_duration
from crawler.storage.alerts import list_alerts
from crawler.storage.statistics import SAMPLE_SIZE, RunStatistics
from crawler.storage.summary import Summary

_MAX_ITEMS = 5
_MAX_WIDTH = 110
_MAX_CAUSE_LENGTH = 500
_ADVICE = {
    "invalid_url": "see `list` and `line` in these records",
    "robots": "robots.txt disallows them, or was unavailable; see `detail`",
    "private_address": "--allow-private, if you trust the list",
    "dns": "check the names, then --retry-failed",
    "connect": "check the network or --proxy, then --retry-failed",
    "tls": "see `detail`; SSL_CERT_FILE adds an authority, --insecure skips the check",
    "timeout": "--retry-failed, with a longer --timeout",
    "protocol": "the response could not be read; see `detail`",
    "too_many_redirects": "the redirects loop; see `final_url`",
    "http_error": "see `status`; --retry-failed redoes the 5xx",
    "rate_limited": "--retry-failed later, with a longer --delay",
    "not_html": "images and other files that are not read; see `detail`",
    "no_title": "the page or document names no title; see `detail`",
    "blocked": "a challenge, consent or login wall; --rules can send a host your cookie",
    "soft_404": "removed, parked or maintenance pages; see `cause`",
    "parser_crash": "these crashed the parser; see `detail`",
}

logger = logging.getLogger(__name__)


def log_run_summary(
    statistics: RunStatistics, new_count: int, seconds: float, *, suggests_render: bool
) -> None:
    for line in _format_sample(statistics):
        logger.info("%s", line)
    rate = f" ({new_count / seconds:,.0f} a second)" if new_count >= 100 else ""
    totals = (
        f"{format_count(statistics.record_count, 'record')} in {format_duration(seconds)}{rate}:"
        f" {format_count(statistics.record_count - statistics.failure_count, 'title')},"
        f" {statistics.failure_count:,} failed"
    )
    counts = {"records": statistics.record_count, "failed": statistics.failure_count}
    logger.info(totals, {"event": "summary", "errors": statistics.errors, **counts})
    width = len(f"{statistics.failure_count:,}")
    for error, count in statistics.errors.most_common():
        logger.info("  %*s %s: %s", width, f"{count:,}", error, _ADVICE[error])
    if statistics.shell_count:
        hint = "; --render runs them in a browser" if suggests_render else ""
        shells = format_count(statistics.shell_count, "empty shell")
        logger.info("Found %s that scripts would fill%s.", shells, hint)
    if statistics.errors["dns"] >= max(10, statistics.record_count / 2):
        logger.info("Most lookups failed: suspect the DNS resolver, or lower --concurrency.")
    if statistics.changes.keys() - {"new", "failed"}:
        changes = (f"{count:,} {kind}" for kind, count in statistics.changes.most_common())
        logger.info("Against the last good titles: %s", ", ".join(changes))


def log_alerts(summary: Summary) -> None:
    """An outage is logged as an error, so that it shows under --quiet."""
    for alert in list_alerts(summary):
        level = logging.ERROR if alert.is_outage else logging.WARNING
        for subject, cause in islice(alert.subjects.items(), _MAX_ITEMS):
            fields = {"event": alert.kind, "subject": subject, "cause": cause[:_MAX_CAUSE_LENGTH]}
            logger.log(level, f"{alert.heading.lower()} %(subject)s: %(cause)s", fields)
        if (omitted_count := len(alert.subjects) - _MAX_ITEMS) > 0:
            logger.info("  and %s more, under %s in the summary", f"{omitted_count:,}", alert.kind)
        if alert.subjects:
            logger.info("  %s", alert.advice)


def _format_sample(statistics: RunStatistics) -> list[str]:
    records = statistics.sample
    if statistics.record_count > SAMPLE_SIZE:
        titled = (record for record in records if record.title)
        records = sorted(titled, key=lambda record: not record.removed)[:_MAX_ITEMS]
    lines = []
    for record in sorted(records, key=lambda record: (record.list or "", record.line)):
        outcome = f"→ {record.title}" if record.title else f"× {record.error}: {record.detail}"
        lines += [
            "  " + _truncate_text(record.raw_title or record.url),
            "    " + _truncate_text(outcome),
        ]
    return [*lines, ""] if lines else []


def _truncate_text(text: str) -> str:
    return text if len(text) <= _MAX_WIDTH else text[: _MAX_WIDTH - 1] + "…"
