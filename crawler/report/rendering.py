"""Renders the template, and formats the values that it shows."""

import base64
import hashlib
import math
import re
from datetime import timedelta
from importlib.resources import files

import jinja2

from crawler.core.formatting import CONTROL_CHARACTERS
from crawler.core.record import ErrorCode
from crawler.core.version import __version__
from crawler.report import hosts, shared_titles
from crawler.report.data import ReportData
from crawler.report.records import ReportRecord
from crawler.report.title_spans import split_raw_title
from crawler.storage.alerts import list_alerts
from crawler.storage.summary import Summary

ERROR_DESCRIPTIONS: dict[ErrorCode, str] = {
    "invalid_url": "not an HTTP URL",
    "robots": "robots.txt forbids it, or was down",
    "private_address": "leads to a private network",
    "dns": "the name does not resolve",
    "connect": "no connection",
    "tls": "bad certificate or handshake",
    "timeout": "no complete response in time",
    "protocol": "a malformed response",
    "too_many_redirects": "a redirect loop",
    "http_error": "an error status, such as 404",
    "rate_limited": "the server limits requests",
    "not_html": "not a page or a readable document",
    "no_title": "the page has no title",
    "blocked": "a challenge, consent or login wall",
    "soft_404": "an error page sent as a success",
    "parser_crash": "the page crashed the parser",
}
_CONTROLS = re.compile(f"[{CONTROL_CHARACTERS}\r\ud800-\udfff]")  # File names may have surrogates.
_MAX_TEXT_LENGTH = 200
_HTTP_URL = re.compile(r"https?://.{1,2000}", re.IGNORECASE | re.ASCII)


def render_report(name: str, summary: Summary | None, data: ReportData) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("crawler.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        number="{:,}".format,
        percentage=_format_percentage,
        duration=_format_duration,
        round_up=_round_up,
        clip=_truncate_text,
        link=_get_link,
        spans=split_raw_title,
    )
    environment.globals.update(hosts=hosts, shared_titles=shared_titles)  # For their limits.
    script = (files("crawler.report") / "templates" / "search.js").read_text(encoding="utf-8")
    html = environment.get_template("report.html").render(
        name=name,
        summary=summary,
        alerts=[each for each in list_alerts(summary) if each.subjects] if summary else [],
        data=data,
        error_descriptions=ERROR_DESCRIPTIONS,
        version=__version__,
        script=script,
        script_digest=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
    return _CONTROLS.sub("\ufffd", html)


def _truncate_text(text: str | None) -> str:
    """Bounds the report's size, whatever a page contains."""
    return text[:_MAX_TEXT_LENGTH] + "…" if text and len(text) > _MAX_TEXT_LENGTH else text or ""


def _get_link(record: ReportRecord) -> str | None:
    # A schemeless entry has a scheme only in final_url.
    for url in (record.url, record.final_url):
        if url and _HTTP_URL.fullmatch(url) and not _CONTROLS.search(url):
            return url
    return None


def _format_percentage(part: int, total: int) -> str:
    """A percentage that is 0% or 100% only when that is exact."""
    if part in (0, total):
        return "100%" if part else "0%"
    fraction = part / total
    return "<0.1%" if fraction < 0.001 else ">99.9%" if fraction > 0.999 else f"{fraction:.1%}"


def _format_duration(span: timedelta | float) -> str:
    seconds = span.total_seconds() if isinstance(span, timedelta) else span
    if seconds < 60:
        return f"{round(seconds, 2 if seconds < 1 else 1):g} s"
    minutes, seconds = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    days, hours = divmod(hours, 24)
    units = [(days, "d"), (hours, "h"), (minutes, "min"), (seconds, "s")]
    return " ".join([f"{count:,} {unit}" for count, unit in units if count][:2])


def _round_up(value: float) -> float:
    """A round number for the top of an axis."""
    power = 10.0 ** math.floor(math.log10(value))
    return next(step * power for step in (1, 2, 3, 4, 6, 8, 10) if step * power >= value)
