"""What the cases share: the options, temporary files, and repeated measurements."""

import json
import math
import shutil
import statistics
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import astuple, dataclass, field
from functools import cached_property
from pathlib import Path

from .crawlers import CONCURRENCY, OURS, Crawler
from .pages import read_pages
from .processes import BenchmarkError, Command, Measurement, measure_command


@dataclass
class Runner:
    pages_directory: Path
    sites_directory: Path | None
    documents_directory: Path | None
    temporary_directory: Path
    size: float
    repeats: int
    selected_names: list[str]
    baselines: list[Crawler]
    deadline: float
    rates_by_case: dict[str, dict[str, float]] = field(default_factory=dict)  # For the chart.
    startup_seconds: dict[Crawler, float] = field(default_factory=dict)

    @cached_property
    def pages(self) -> list[bytes]:
        if pages := read_pages(self.pages_directory):
            return pages
        raise BenchmarkError(f"{self.pages_directory} has no .html or .html.gz files")

    @property
    def output_path(self) -> Path:
        return self.temporary_directory / "output" / "titles.jsonl"

    def scale_count(self, count: int) -> int:
        return math.ceil(count * self.size)

    def get_sizes(self, small_count: int) -> tuple[int, int]:
        """`small_count` times --size, and ten times that."""
        return self.scale_count(small_count), 10 * self.scale_count(small_count)

    def select_crawlers(self, crawlers: Iterable[Crawler]) -> list[Crawler]:
        return [crawler for crawler in crawlers if crawler.name.lower() in self.selected_names]

    def write_list(self, lines: Iterable[str], name: str = "urls.txt") -> Path:
        path = self.temporary_directory / name
        with path.open("w") as file:
            file.writelines(f"{line}\n" for line in lines)
        return path

    def run_command(
        self,
        command: Command,
        *,
        keep_output: bool = False,
        counted_field: str | None = "title",
        exit_codes: Sequence[int] = (0,),
    ) -> Measurement:
        """Measure `command`, and count the records in `output_path` that have `counted_field`.

        Without `keep_output`, the previous results and their history are deleted first.
        """
        if not keep_output:
            shutil.rmtree(self.output_path.parent, ignore_errors=True)
            self.output_path.parent.mkdir()
        measurement = measure_command(command, self.output_path, exit_codes)
        if counted_field and self.output_path.exists():
            measurement.page_count = self.count_records(lambda record: record[counted_field])
        return measurement

    def count_records(self, predicate: Callable[[dict], object]) -> int:
        with self.output_path.open("rb") as lines:
            return sum(bool(predicate(json.loads(line))) for line in lines)

    def run_crawl(
        self,
        list_path: Path,
        *options: object,
        crawler: Crawler = OURS,
        concurrency: int = CONCURRENCY,
        keep_output: bool = False,
    ) -> Measurement:
        arguments = (list_path, "-o", self.output_path, *options)
        result = self.run_command(
            crawler.build_crawl_command(*arguments, concurrency=concurrency),
            keep_output=keep_output,
            counted_field=crawler.counted_field,
        )
        progress = f"  {crawler.name}: {result.page_count:,} pages in {result.seconds:.2f} s"
        print(progress, file=sys.stderr)
        if not result.page_count:
            raise BenchmarkError(f"{crawler.name} fetched no page of {list_path.name}")
        return result

    def measure_medians[Key](
        self, keys: Iterable[Key], measure: Callable[[Key], Measurement]
    ) -> dict[Key, Measurement]:
        """Each field's median. The keys are interleaved, so that load affects all alike."""
        samples: dict[Key, list[tuple[float, ...]]] = {key: [] for key in keys}
        for _ in range(self.repeats):
            for key in samples:
                samples[key].append(astuple(measure(key)))
        return {
            key: Measurement(*map(statistics.median, zip(*rows, strict=True)))
            for key, rows in samples.items()
        }

    def measure_commands[Key](
        self, commands: Mapping[Key, Command], **options: object
    ) -> dict[Key, Measurement]:
        """The medians of `run_command(command, **options)` for each of `commands`."""
        return self.measure_medians(
            commands, lambda key: self.run_command(commands[key], **options)
        )


def check_count(description: str, actual: float, expected: int) -> None:
    if actual != expected:
        raise BenchmarkError(f"{description}: expected {expected:,}, got {actual:,}")
