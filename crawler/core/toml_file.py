import tomllib
from pathlib import Path
from typing import Any

from crawler.core.errors import UsageError


def read_toml(path: str) -> dict[str, Any]:
    try:
        return tomllib.loads(Path(path).read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise UsageError(f"{path} is not UTF-8, which TOML requires; save it as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        advice = "; put all its keys under one heading" if " twice" in str(error) else ""
        raise UsageError(f"{path} is not valid TOML: {error}{advice}") from None
