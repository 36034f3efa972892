"""What becomes of each record, and the totals that `export` and `sync` report."""

from collections import Counter
from enum import IntEnum

from crawler.core.formatting import format_count


class Outcome(IntEnum):
    """`url_state.Reason`, plus those that depend on the options or on other records."""

    UPSERT = 0
    # The index keeps its document.
    FAILED = 1
    STAND_IN = 2
    UNCONFIRMED = 3
    LOW_CONFIDENCE = 4
    NO_ID = 5
    # The document is deleted, with --delete.
    DUPLICATE = 6
    NOINDEX = 7
    DISALLOWED = 8
    EXPIRED = 9
    GONE = 10
    UNLISTED = 11


_SKIP_LABELS = {
    Outcome.UPSERT: "unchanged",
    Outcome.STAND_IN: "from hosts whose titles collapsed",
    Outcome.LOW_CONFIDENCE: "under the confidence limit",
    Outcome.NO_ID: "with no id for --id-from",
    Outcome.DUPLICATE: "as duplicates",
    Outcome.NOINDEX: "marked noindex (see --include-noindex)",
}


class ChangeCounts:
    def __init__(self) -> None:
        self.upserted = self.held = self.rejected = 0
        self.retained = 0  # Documents with no record that may still be listed.
        self.gap: str | None = None  # Why they may.
        self.skipped: Counter[Outcome] = Counter()
        self.deleted: Counter[Outcome] = Counter()

    def format_summary(self, verb: str) -> str:
        parts = [f"{verb} {format_count(self.upserted, 'record')}"]
        for group, counts in ("left out", +self.skipped), ("deleted", +self.deleted):
            labels = _SKIP_LABELS if group == "left out" else {}
            items = [f"{n:,} {labels.get(x, x.name.lower())}" for x, n in counts.most_common()]
            parts += [f"{group} {', '.join(items)}"] if items else []
        extras = [
            (self.held, f"held {self.held:,} deletions"),
            (self.rejected, f"{self.rejected:,} rejected by the server"),
            (self.retained, f"kept {self.retained:,} that have no record, since {self.gap}"),
        ]
        return "; ".join(parts + [text for count, text in extras if count])
