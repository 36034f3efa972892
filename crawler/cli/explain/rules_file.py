"""Writes a rule as TOML: for the screen, or into the user's file with its comments intact."""

from pathlib import Path

import tomlkit

from crawler.cli.explain.proposals import RuleKeys
from crawler.core.files import prepare_output, write_atomically
from crawler.core.url_patterns import normalize_pattern


def add_rule(toml: str, pattern: str, keys: RuleKeys) -> str:
    """Updates the table for `pattern`, however `toml` spells it, or appends one."""
    document = tomlkit.parse(toml)
    names = [name for name in document if normalize_pattern(name) == pattern]
    if not names:
        document[pattern] = tomlkit.table()
    table = document[names[-1] if names else pattern]
    for key, value in keys.items():
        if key == "strip_regex":  # Literal strings need no doubled backslashes.
            value = [tomlkit.string(each, literal="'" not in each) for each in value]
        table[key if key in table else key.replace("_", "-")] = value
    return tomlkit.dumps(document)


def save_rule(name: str, pattern: str, keys: RuleKeys) -> None:
    path = prepare_output(name, ())
    old = path.read_bytes().decode("utf-8-sig") if path.exists() else ""
    with write_atomically(path) as file:
        if path.exists():  # It may hold cookies, so it must not become readable to others.
            Path(file.name).chmod(path.stat().st_mode)
        file.write(add_rule(old, pattern, keys).encode())
