"""Bounded selections from a stream of records."""

import math
import random
from collections.abc import Iterable, Sequence
from operator import itemgetter

from crawler.report.records import ReportRecord


class Sample:
    """The `size` records with the lowest keys, lowest first. The earlier record wins a tie."""

    def __init__(self, size: int) -> None:
        self.total_count = 0
        self._size, self._max_key = size, math.inf
        self._entries: list[tuple[float, ReportRecord]] = []
        self._random = random.Random(0)  # The same results give the same report.

    @property
    def records(self) -> list[ReportRecord]:
        self._truncate_entries()
        return [record for _, record in self._entries]

    def add_records(self, records: Sequence[ReportRecord], keys: Iterable[float] = ()) -> None:
        """Without `keys`, the sample is uniformly random."""
        self.total_count += len(records)
        pairs = zip(records, keys or iter(self._random.random, None), strict=False)
        max_key = self._max_key
        self._entries += [(key, record) for record, key in pairs if key < max_key]
        if len(self._entries) > 2 * self._size:
            self._truncate_entries()
            self._max_key = self._entries[-1][0]

    def _truncate_entries(self) -> None:
        self._entries = sorted(self._entries, key=itemgetter(0))[: self._size]
