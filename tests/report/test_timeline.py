import random
from datetime import UTC, datetime, timedelta

from hypothesis import given, settings
from hypothesis import strategies as st

from crawler.report.timeline import MAX_COLUMNS, Timeline

START = datetime(2027, 1, 2, tzinfo=UTC)


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.integers(0, 9), st.integers(1, 500), st.integers())
def test_each_record_is_counted_in_the_column_of_its_time(magnitude, count, seed):
    generator = random.Random(seed)
    times = [START + timedelta(seconds=generator.random() * 10**magnitude) for _ in range(count)]
    timeline = Timeline()
    for number, time in enumerate(times):
        timeline.add_times([time], is_failed=number % 2 == 1)
    columns = [column for column in timeline.get_columns() if column.record_count]
    assert len(timeline.get_columns()) <= MAX_COLUMNS
    assert sum(column.record_count for column in columns) == count
    assert sum(column.failure_count for column in columns) == count // 2
    for column in columns:
        end = column.start + column.width
        assert column.record_count == sum(column.start <= time < end for time in times)


def test_long_pause_does_not_widen_columns():
    timeline = Timeline()
    seconds = [*range(60), *range(86_400, 86_460)]
    timeline.add_times([START + timedelta(seconds=each) for each in seconds], is_failed=False)
    minute = [(1, 1)] * 60
    columns = [
        (column.width.total_seconds(), column.record_count) for column in timeline.get_columns()
    ]
    assert columns == [*minute, (86_340, 0), *minute]
