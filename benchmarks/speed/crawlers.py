"""The crawlers that are timed, and their command lines."""

import compileall
import shutil
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from .processes import BenchmarkError, Command

CONCURRENCY = 128
PER_HOST = 4
PROGRAMS = f"{__package__}.programs"


@dataclass(frozen=True)
class Crawler:
    name: str
    module: str
    counted_field: str = "title"
    checkout: Path | None = None  # Where `module` is imported from, if not this repository.

    def build_command(self, *arguments: object) -> Command:
        prefix = ["env", "-C", self.checkout, f"PYTHONPATH={self.checkout}"]
        return [*(prefix if self.checkout else []), sys.executable, "-m", self.module, *arguments]

    def build_crawl_command(self, *arguments: object, concurrency: int = CONCURRENCY) -> Command:
        return self.build_command(*arguments, "--concurrency", concurrency, "--per-host", PER_HOST)


OURS = Crawler("title-crawler", "crawler")
SCRAPY = Crawler("Scrapy", f"{PROGRAMS}.scrapy_spider")
CRAWLEE = Crawler("Crawlee", f"{PROGRAMS}.crawlee_parsel")
FETCH_ONLY = Crawler("fetch-only", f"{PROGRAMS}.fetch_only", counted_field="bytes")
COMPARED_CRAWLERS = (OURS, SCRAPY, CRAWLEE, FETCH_ONLY)


def compile_package(checkout: Path) -> None:
    """Write the bytecode, as pip did for the peers, even if PYTHONDONTWRITEBYTECODE is set."""
    compileall.compile_dir(checkout / "crawler", quiet=1)


def load_baseline(checkout: Path, temporary_directory: Path) -> Crawler:
    """Use a compiled copy of the package, so that nothing is written to `checkout`."""
    if not (checkout / "crawler" / "__main__.py").is_file():
        raise BenchmarkError(f"--baseline {checkout} does not contain crawler/__main__.py")
    copy = Path(tempfile.mkdtemp(prefix="baseline-", dir=temporary_directory))
    shutil.copytree(checkout / "crawler", copy / "crawler")
    compile_package(copy)
    return Crawler(checkout.resolve().name, "crawler", checkout=copy)
