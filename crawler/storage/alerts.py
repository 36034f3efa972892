"""What a summary reports beyond failed URLs, for the log, the metrics and the report alike."""

from typing import NamedTuple

from crawler.storage.summary import Summary


class Alert(NamedTuple):
    kind: str  # Its key in the summary.
    heading: str
    advice: str
    subjects: dict[str, str]  # Each host, URL or pattern, with its cause.
    is_outage: bool = False


def list_alerts(summary: Summary) -> list[Alert]:
    """One alert of each kind, even if it has no subjects."""
    return [
        Alert(
            "failed_hosts",
            "Failed host",
            "Every URL of the host failed. Check the server, then run with --retry-failed.",
            summary.failed_hosts,
            is_outage=True,
        ),
        Alert(
            "failed_sitemaps",
            "Failed sitemap",
            "Its new pages were not crawled. The pages that it listed earlier stay listed.",
            {each.url: each.cause for each in summary.failed_sitemaps},
            is_outage=True,
        ),
        Alert(
            "collapsed_hosts",
            "Collapsed titles",
            "Different URLs return this one page; is it a wall? Exports withhold its title.",
            summary.collapsed_hosts,
        ),
        Alert(
            "cuts",
            "Incomplete crawl",
            "If those are real pages, raise --depth or --max-pages, or list them or their sitemap.",
            {
                f"{each.host} ({each.limit})": (
                    f"the {each.limit} limit cut {each.links:,} links, such as {each.example}"
                )
                for each in summary.cuts or ()
            },
        ),
        Alert(
            "unused_rules",
            "Unused rule",
            "Check it with `explain URL --rules FILE`.",
            summary.unused_rules,
        ),
    ]
