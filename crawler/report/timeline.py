"""Throughput over time, in a bounded number of columns however long the run took."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from itertools import accumulate, cycle, islice
from operator import mul
from typing import NamedTuple

MAX_COLUMNS = 150
# A gap beyond both of these is a pause, as before a resumed run, and occupies only one column.
_MIN_PAUSE_COLUMNS = 5
_MIN_PAUSE = timedelta(minutes=1)
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
# From 10 ms through 1 s, 1 min and 1 h to a day. Each width is a multiple of the one before,
# so columns merge exactly.
_WIDTH_FACTORS = (2, 5, 2, 5, 2, 5, 3, 2, 2, 5, 3, 2, 2, 3, 4)


class Column(NamedTuple):
    start: datetime
    width: timedelta
    record_count: int
    failure_count: int
    is_pause: bool = False


class Timeline:
    def __init__(self) -> None:
        self._widths = accumulate(cycle(_WIDTH_FACTORS), mul, initial=timedelta(milliseconds=10))
        self._width: timedelta = next(self._widths)
        self._record_counts: Counter[int] = Counter()
        self._failure_counts: Counter[int] = Counter()

    def add_times(self, times: list[datetime], *, is_failed: bool) -> None:
        """`times` must be sorted."""
        start = 0
        while start < len(times):
            slot = self._get_slot(times[start])
            end = bisect_right(times, slot, start, key=self._get_slot)
            self._record_counts[slot] += end - start
            if is_failed:
                self._failure_counts[slot] += end - start
            while len(self._record_counts) > MAX_COLUMNS:
                self._widen_columns()
            start = end

    def get_columns(self) -> list[Column]:
        while len(columns := list(islice(self._iterate_columns(), MAX_COLUMNS + 1))) > MAX_COLUMNS:
            self._widen_columns()
        return columns

    def _get_slot(self, time: datetime) -> int:
        return (time - _EPOCH) // self._width

    def _iterate_columns(self) -> Iterator[Column]:
        slots = sorted(self._record_counts)
        for slot, next_slot in zip(slots, slots[1:] + slots[-1:], strict=True):
            yield self._make_column(slot)
            empty = range(slot + 1, next_slot)
            gap = len(empty) * self._width
            if len(empty) > _MIN_PAUSE_COLUMNS and gap > _MIN_PAUSE:
                yield self._make_column(empty.start)._replace(width=gap, is_pause=True)
            else:
                yield from map(self._make_column, empty)

    def _make_column(self, slot: int) -> Column:
        start = _EPOCH + slot * self._width
        return Column(start, self._width, self._record_counts[slot], self._failure_counts[slot])

    def _widen_columns(self) -> None:
        old_width, self._width = self._width, next(self._widths)
        self._record_counts = _merge_counts(self._record_counts, self._width // old_width)
        self._failure_counts = _merge_counts(self._failure_counts, self._width // old_width)


def _merge_counts(counts: Counter[int], factor: int) -> Counter[int]:
    merged: Counter[int] = Counter()
    for slot, count in counts.items():
        merged[slot // factor] += count
    return merged
