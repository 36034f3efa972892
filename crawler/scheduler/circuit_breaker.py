"""Whether a server may be requested, and how soon. docs/scheduling.md draws the state machine."""

from enum import IntEnum

import msgspec
from msgspec.structs import replace

from crawler.core.messages import FetchError
from crawler.core.options import MAX_WAIT
from crawler.core.retry import get_retry_delay

DEGRADED_SCORE = 10
OPEN_SCORE = 200
COOLDOWN_SECONDS = (5.0, 30.0, 120.0)  # Before each trial request of a half-open breaker.
OPEN_SECONDS = 600.0

RATE_LIMITED = FetchError(
    "rate_limited",
    f"not requested: the host keeps refusing, or asks for a pause of over {MAX_WAIT:.0f} s",
)


class State(IntEnum):
    CLOSED = 0  # Healthy.
    DEGRADED = 1  # Slowed, and probed with a sample of its URLs.
    UNREACHABLE = 2  # Reconnected after a pause, without using its URLs' retries.
    HALF_OPEN = 3  # Its URLs wait for the next trial request.
    OPEN = 4  # Its URLs fail without a request.


class FailureWeight(IntEnum):
    """What one URL's failure adds to `failure_score`. Costlier failures weigh more."""

    REFUSAL = 1  # 403, or an interstitial.
    OVERLOAD = 4  # 503.
    TIMEOUT = 10
    LONG_PAUSE = 25  # 503 with a Retry-After above MAX_WAIT.
    THROTTLE = 30  # 429.


class CircuitBreaker(msgspec.Struct, array_like=True, gc=False):
    state: State = State.CLOSED
    changed_at: float = 0.0
    ready_at: float = 0.0  # No request starts before this time.
    error: FetchError | None = None  # Why the state is not CLOSED.
    has_responded: bool = False
    success_rate: float = 1.0  # A moving average over URLs.
    failure_count: int = 0  # URLs that failed since the last success.
    failure_score: float = 0.0
    reconnect_count: int = 0  # Since the last response.
    reconnect_failed_at: float = 0.0
    cooldown_count: int = 0

    @property
    def request_interval(self) -> float:
        """A server that times out already gets few requests, so it needs no interval."""
        if self.state is State.DEGRADED and not (self.error and self.error.is_unanswered):
            return min(1.0, 0.02 * (self.failure_score - DEGRADED_SCORE)) * self.success_rate
        return 0.0

    def get_refusal(self, now: float) -> FetchError | None:
        return self.error if self.state is State.OPEN and now < self.ready_at else None

    def pause_until(self, time: float) -> None:
        self.ready_at = max(self.ready_at, time)

    def record_response(self, now: float) -> None:
        """Any response, which shows that the server is reachable."""
        self.has_responded = True
        if self.reconnect_count:
            self.reconnect_count = self.cooldown_count = 0
            self.ready_at = min(self.ready_at, now)
            self._set_state(State.CLOSED, now)

    def record_success(self, now: float) -> None:
        """A final response for a URL: a page, or a status such as 404."""
        self.success_rate += 0.3 * (max(0.1, 1 / (1 + self.failure_count)) - self.success_rate)
        if self.failure_count and not self.get_refusal(now):
            if self.state is State.HALF_OPEN:
                self.ready_at = now
            self.failure_count, self.failure_score, self.cooldown_count = 0, 0.0, 0
            self._set_state(State.CLOSED, now)

    def record_failure(
        self, weight: FailureWeight, error: FetchError, sent_at: float, now: float
    ) -> None:
        """A URL's first attempt failed, because of either the page or the server.

        The weight is scaled by `success_rate`, so a section that always fails adds little.
        """
        if self.state is not State.CLOSED and sent_at < self.changed_at:
            return  # Sent before the state changed, so it is not part of the sample.
        self.failure_count += 1
        self.failure_score += weight * self.success_rate
        if self.failure_score >= OPEN_SCORE and error.is_unanswered:
            detail = f"not requested: the host stopped answering ({error.detail})"
            self._start_cooldown(replace(error, detail=detail), sent_at, now)
        elif self.failure_score >= OPEN_SCORE:
            self.open(now, RATE_LIMITED, OPEN_SECONDS)
        elif self.failure_score > DEGRADED_SCORE and self.state is not State.DEGRADED:
            self._set_state(State.DEGRADED, now, error)

    def record_unreachable(
        self, error: FetchError, sent_at: float, now: float, *, retries: int, url_count: int
    ) -> None:
        """No connection or no robots.txt. No page causes that, so the origin takes the retries."""
        if not self.reconnect_count:
            self._set_state(State.UNREACHABLE, now)
        elif sent_at < self.reconnect_failed_at:
            return  # Concurrent requests count once.
        self.reconnect_count += 1
        self.error, self.reconnect_failed_at = error, now
        # The server or our resolver may be restarting. More waiting URLs justify a longer wait.
        may_restart = self.has_responded or (error.is_client_side and url_count >= 10)
        recovery_timeout = min(120.0, 10 + url_count / 50) if may_restart else 0.0
        may_retry = self.reconnect_count <= retries or now < self.changed_at + recovery_timeout
        if not error.is_transient:
            self.open(now, error, COOLDOWN_SECONDS[-1])
        elif may_retry and not self.cooldown_count:
            self.pause_until(now + min(4.0, get_retry_delay(self.reconnect_count - 1)))
        else:
            self._start_cooldown(error, sent_at, now)

    def open(self, now: float, error: FetchError | None = None, seconds: float = 0.0) -> None:
        """By default, with the current error and until the current cooldown ends."""
        self._set_state(State.OPEN, now, error or self.error)
        self.pause_until(now + seconds)

    def _start_cooldown(self, error: FetchError, sent_at: float, now: float) -> None:
        has_trials = self.cooldown_count < len(COOLDOWN_SECONDS)
        seconds = COOLDOWN_SECONDS[self.cooldown_count if has_trials else -1]
        self.cooldown_count += 1
        self._set_state(State.HALF_OPEN if has_trials else State.OPEN, now, error)
        self.pause_until(now + max(seconds, 10 * (now - sent_at)))

    def _set_state(self, state: State, now: float, error: FetchError | None = None) -> None:
        self.state, self.changed_at, self.error = state, now, error
