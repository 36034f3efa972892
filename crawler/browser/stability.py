"""When a page's title is final. No event signals that, so the DOM is polled."""

import math
import re
from typing import NamedTuple

import msgspec

from crawler.titles.result import ExtractionResult

_DIGITS = re.compile(r"\d+")


class DomState(msgspec.Struct):
    """A page at one moment, as page_monitor.js reports it."""

    url: str
    outline: str  # What a title is made from: the URL, title, headings and amount of text.
    html: str | None  # None if the page is unchanged since the last poll.
    is_loading: bool
    timer_seconds: float  # Until the page's next timer fires.


class Timeouts(NamedTuple):
    """For how many seconds a page must be unchanged, by what it is waiting for."""

    idle: float
    timer: float
    request: float


TITLED = Timeouts(idle=0.03, timer=2, request=3)
UNCERTAIN = Timeouts(idle=0.5, timer=5, request=10)  # The shell's title, or a soft error.
EMPTY = Timeouts(idle=1, timer=10, request=math.inf)


def has_own_title(result: ExtractionResult, shell: ExtractionResult) -> bool:
    """Whether scripts have given the page a title that its shell lacked."""
    return result.title is not None and result.title not in f"{shell.raw_title}\n{shell.title}"


def get_timeouts(result: ExtractionResult, shell: ExtractionResult) -> Timeouts:
    if has_own_title(result, shell):
        return TITLED
    return EMPTY if result.error == "no_title" else UNCERTAIN


class DomStabilityDetector:
    def __init__(self) -> None:
        self._seen_outlines: set[int] = set()
        self._changed_at = 0.0
        self._idle_since = math.inf

    def is_stable(self, state: DomState, timeouts: Timeouts, now: float) -> bool:
        # A clock, a countdown or a blinking title does not count as a change.
        outline = hash(_DIGITS.sub("", state.outline))
        if outline not in self._seen_outlines:
            self._seen_outlines.add(outline)
            self._changed_at, self._idle_since = now, math.inf
        unchanged_seconds = now - self._changed_at
        if state.is_loading or unchanged_seconds + max(state.timer_seconds, 0) <= timeouts.timer:
            self._idle_since = math.inf
            return unchanged_seconds >= timeouts.request
        self._idle_since = min(self._idle_since, now)
        return now - self._idle_since >= timeouts.idle
