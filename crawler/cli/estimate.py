"""Tells the user when one host's limit determines the length of the run."""

from crawler.core.formatting import format_duration
from crawler.core.options import MAX_WAIT
from crawler.scheduler.origin import Origin

_DEFAULT_LATENCY = 1.0
_MIN_SECONDS = 3.0


def describe_bottleneck(
    origins: list[tuple[Origin, int]], request_count: int, concurrency: int
) -> str | None:
    origins = [(origin, count) for origin, count in origins if origin.crawl_delay <= MAX_WAIT]
    if not origins:
        return None
    latencies = [origin.latency for origin, _ in origins if origin.latency]
    latency = sum(latencies) / len(latencies) if latencies else _DEFAULT_LATENCY
    origin, count = max(origins, key=lambda it: it[1] * it[0].estimate_seconds_per_url(latency))
    interval = origin.estimate_seconds_per_url(latency)
    if count * interval < max(_MIN_SECONDS, 1.5 * request_count * latency / concurrency):
        return None
    if interval == origin.crawl_delay > origin.delay:
        cause = f"its robots.txt has Crawl-delay: {interval:g}, which only --ignore-robots lifts"
    elif interval == origin.delay:
        cause = f"a shorter --delay (now {interval:g}) changes that"
    elif interval == origin.request_interval:
        cause = "it rejects requests, so the crawler has slowed down"
    else:
        option = "--per-site" if origin.per_site < origin.per_host else "--per-host"
        cause = f"a higher {option} (now {origin.max_connections}) changes that"
    return (
        f"One host is the bottleneck: {origin.host} has {count:,} URLs left,"
        f" about {format_duration(count * interval)}; {cause}."
    )
