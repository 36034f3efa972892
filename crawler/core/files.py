"""Output paths, atomic writes and rotation."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from itertools import count
from pathlib import Path
from typing import BinaryIO

from crawler.core.errors import UsageError


def is_stream(output: str) -> bool:
    """Standard output, a pipe or a device: written to as it is, with no state beside it."""
    path = Path(output)
    if output in ("-", "/dev/stdout") or output.startswith("/dev/fd/"):
        return True
    return path.exists() and not (path.is_file() or path.is_dir())


def prepare_output(output: str, inputs: Iterable[str]) -> Path:
    """The output's real path, in a directory that exists."""
    path = Path(output)
    if path.is_dir() or output.endswith(("/", os.sep)):
        raise UsageError(f"the output {output} is a directory; name a file in it")
    for name in inputs:
        with suppress(OSError):
            if os.path.samestat(os.fstat(0) if name == "-" else Path(name).stat(), path.stat()):
                raise UsageError(f"{output} is also an input; choose another output with -o")
    path = path.resolve() if path.is_symlink() else path
    if not path.parent.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
    return path


def get_sidecar_path(results: Path, suffix: str) -> Path:
    """NAME.jsonl gives NAME`suffix`, in the same directory."""
    return results.with_name(results.name.removesuffix(".jsonl") + suffix)


@contextmanager
def write_atomically(path: Path) -> Iterator[BinaryIO]:
    temporary_path = path.with_name(f".{path.name}.part")
    try:
        with temporary_path.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        rename_durably(temporary_path, path)
    finally:
        temporary_path.unlink(missing_ok=True)


def rename_durably(source: Path, target: Path) -> Path:
    """A rename survives a power failure only once its directory is synced."""
    source.replace(target)
    with suppress(OSError):  # Windows and some network file systems cannot sync a directory.
        descriptor = os.open(target.parent, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
    return target


def get_rotated_path(path: Path) -> Path:
    """An unused name for `path` that tells when it was last written, in local time."""
    timestamp = datetime.fromtimestamp(path.stat().st_mtime).strftime("%Y-%m-%d_%H%M%S")
    suffixes = (f"_{number}" if number > 1 else "" for number in count(1))
    names = (path.with_stem(f"{path.stem}.{timestamp}{suffix}") for suffix in suffixes)
    return next(name for name in names if not name.exists())


def find_rotated_files(path: Path) -> list[Path]:
    """The files that were named by `get_rotated_path`, oldest first."""
    timestamp = r"\.\d{4}-\d\d-\d\d_\d{6}(_\d+)?"
    name = re.compile(re.escape(path.stem) + timestamp + re.escape(path.suffix))
    copies = (each for each in path.parent.iterdir() if name.fullmatch(each.name))
    return sorted(copies, key=lambda each: each.stem)


def rotate_file(path: Path) -> Path | None:
    """Rename whatever is at `path`; returns its new name."""
    return rename_durably(path, get_rotated_path(path)) if path.exists() else None
