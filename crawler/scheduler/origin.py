"""An origin is a scheme, a host and a port. It has its own robots.txt, breaker and queue."""

import msgspec

from crawler.core.addresses import get_registered_domain, is_loopback
from crawler.core.options import Options
from crawler.core.rules import Rules
from crawler.scheduler.circuit_breaker import CircuitBreaker
from crawler.scheduler.rate_limiter import RateLimiter

DEFAULT_DELAY = 0.1
DEFAULT_PER_SITE = 16


class Origin(msgspec.Struct, array_like=True, gc=False):
    """Serializable, for the disk queue and for cluster workers."""

    name: str
    host: str
    site: str
    per_host: int
    per_site: int
    delay: float
    breaker: CircuitBreaker = msgspec.field(default_factory=CircuitBreaker)
    rate_limiter: RateLimiter = msgspec.field(default_factory=RateLimiter)
    robots: bytes = b""  # Compressed, since thousands of origins are in memory at once.
    robots_expires_at: float = 0.0
    crawl_delay: float = 0.0
    latency: float | None = None
    lacks_https: bool = False  # Further schemeless URLs skip the https attempt.

    @property
    def site_key(self) -> str:
        """Differs from every host name."""
        return "*." + self.site

    @property
    def request_interval(self) -> float:
        backoff = max(self.breaker.request_interval, self.rate_limiter.request_interval)
        return max(self.delay, self.crawl_delay, backoff)

    @property
    def max_connections(self) -> int:
        return min(self.per_host, self.per_site)

    def estimate_seconds_per_url(self, default_latency: float) -> float:
        return max(self.request_interval, (self.latency or default_latency) / self.max_connections)

    def record_latency(self, seconds: float) -> None:
        self.latency = seconds if self.latency is None else 0.8 * self.latency + 0.2 * seconds


def create_origin(name: str, host: str, options: Options, rules: Rules) -> Origin:
    site, rule = get_registered_domain(host), rules.get_host_rule(host)
    delay = options.delay if rule.delay is None else rule.delay
    if delay is None:
        delay = 0.0 if is_loopback(host) else DEFAULT_DELAY
    per_host = rule.per_host or options.per_host
    per_site = rule.per_site or rules.get_host_rule(site).per_site or options.per_site
    # The default must not override a --per-host that the user raised above it.
    return Origin(name, host, site, per_host, per_site or max(DEFAULT_PER_SITE, per_host), delay)
