"""Standard error: the package's log records, as lines of text or as JSON objects."""

import logging
import os
import re
import sys
import threading
import time
from typing import TextIO
lazy import json

lazy from tqdm import tqdm

from crawler.core.formatting import CONTROL_CHARACTERS

_CONTROLS = re.compile(f"[{CONTROL_CHARACTERS}\t\n\r\u2028\u2029]")
_PREFIXES = {logging.WARNING: "Warning: ", logging.ERROR: "error: "}


class _StderrHandler(logging.Handler):
    is_json = False
    has_progress_bar = False
    original_stderr: TextIO | None = None  # Set while descriptor 2 is redirected.

    def emit(self, record: logging.LogRecord) -> None:
        line = _format_json(record) if self.is_json else _format_text(record)
        try:
            if self.has_progress_bar:
                tqdm.write(line, file=sys.stderr)
            elif record.getMessage() or not self.is_json:
                print(line, file=self.original_stderr or sys.stderr, flush=True)
        except OSError:  # A full or closed log must not end the run.
            return


handler = _StderrHandler()


def configure_logging(settings: object) -> None:
    """From the attributes `verbose`, `quiet` and `log_format`, where `settings` has them."""
    handler.is_json = getattr(settings, "log_format", None) == "json"
    level = logging.DEBUG if getattr(settings, "verbose", None) else logging.INFO
    logging.getLogger("crawler").setLevel(logging.ERROR if getattr(settings, "quiet", 0) else level)
    logging.basicConfig(level=logging.ERROR, handlers=[handler], force=True)
    logging.captureWarnings(True)
    for name in ("distributed", "tornado"):  # They log tracebacks for what we report in one line.
        logging.getLogger(name).setLevel(logging.CRITICAL + 1)
    if handler.is_json and not handler.original_stderr and sys.stderr is sys.__stderr__:
        _redirect_stderr()


def _redirect_stderr() -> None:
    """Turns what child processes and C libraries write to descriptor 2 into log records."""

    def forward_lines() -> None:
        with os.fdopen(reader, encoding="utf-8", errors="replace") as lines:
            for line in lines:
                logging.getLogger("crawler.stderr").warning("%s", line.strip())

    handler.original_stderr = os.fdopen(os.dup(2), "w", encoding="utf-8", errors="replace")
    reader, writer = os.pipe()
    os.dup2(writer, 2)
    os.close(writer)
    threading.Thread(target=forward_lines, daemon=True).start()


def can_show_progress_bar() -> bool:
    is_quiet = not logging.getLogger("crawler").isEnabledFor(logging.INFO)
    return sys.stderr.isatty() and not (handler.is_json or is_quiet)


def escape_controls(text: str) -> str:
    """Text from a page or a list must not move the cursor, set colors or reorder a line."""
    return _CONTROLS.sub("\ufffd", text)


def _format_text(record: logging.LogRecord) -> str:
    line = _PREFIXES.get(record.levelno, "") + escape_controls(record.getMessage())
    return f"{line}\n{_format_traceback(record)}" if record.exc_info else line


def _format_json(record: logging.LogRecord) -> str:
    """A record whose arguments are a mapping gets its keys as fields."""
    seconds = time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(record.created))
    entry: dict[str, object] = {
        "time": f"{seconds}.{int(record.msecs):03}Z",
        "level": record.levelname.lower(),
        "logger": record.name,
        "message": record.getMessage().strip(),
    }
    if isinstance(record.args, dict):
        entry = entry | record.args | entry
    if record.exc_info:
        entry["traceback"] = _format_traceback(record)
    line = json.dumps(entry, ensure_ascii=False, default=str)
    return _CONTROLS.sub(lambda control: f"\\u{ord(control[0]):04x}", line)


def _format_traceback(record: logging.LogRecord) -> str:
    assert record.exc_info
    return logging.Formatter().formatException(record.exc_info)
