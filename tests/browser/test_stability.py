import math

import pytest

from crawler.browser.stability import (
    EMPTY,
    TITLED,
    UNCERTAIN,
    DomStabilityDetector,
    DomState,
    get_timeouts,
)
from crawler.titles.result import ExtractionResult

STEP = 0.05


def get_stable_time(
    timeouts, outline=lambda _: "Tides", loading=lambda _: False, timer=lambda _: 1000
):
    detector = DomStabilityDetector()
    for step in range(600):
        now = step * STEP
        state = DomState("http://127.0.0.1/", outline(now), None, loading(now), timer(now))
        if detector.is_stable(state, timeouts, now):
            return pytest.approx(now, abs=2.1 * STEP)
    return math.inf


def test_idle_page_is_stable_at_second_poll():
    detector, state = (
        DomStabilityDetector(),
        DomState("http://127.0.0.1/", "Tides", None, False, 1000),
    )
    assert not detector.is_stable(state, TITLED, 7.0)
    assert detector.is_stable(state, TITLED, 7.04)


@pytest.mark.parametrize(("timeouts", "seconds"), [(TITLED, 3), (UNCERTAIN, 10), (EMPTY, math.inf)])
def test_pending_request_timeout_depends_on_page_state(timeouts, seconds):
    assert get_stable_time(timeouts, loading=lambda _: True) == seconds


def test_timer_is_awaited_only_within_timeout():
    assert get_stable_time(TITLED, timer=lambda now: 1.5 - now if now < 1.5 else 1000) == 1.5
    assert get_stable_time(TITLED, timer=lambda now: 6 - now) == 0
    assert get_stable_time(EMPTY, timer=lambda now: 6 - now if now < 6 else 1000) == 7


def test_title_change_resets_timeout():
    assert get_stable_time(TITLED, lambda now: "Tides" if now < 2 else "Ebb", lambda _: True) == 5


@pytest.mark.parametrize(
    "outline",
    [lambda now: f"Tides at {now:.2f}", lambda now: ("Tides", "New!")[round(now / STEP) % 2]],
    ids=["clock", "blinking"],
)
def test_animated_title_becomes_stable(outline):
    assert get_stable_time(TITLED, outline, timer=lambda _: STEP) == 2


def test_only_new_title_selects_short_timeouts():
    shell = ExtractionResult(
        raw_title="Harbour Gazette - local news", error="no_title", cause="shell"
    )
    assert get_timeouts(ExtractionResult(title="Tides"), shell) is TITLED
    assert get_timeouts(ExtractionResult(title="Harbour Gazette"), shell) is UNCERTAIN
    assert get_timeouts(ExtractionResult(error="soft_404"), shell) is UNCERTAIN
    assert get_timeouts(shell, shell) is EMPTY
