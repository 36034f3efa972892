import os
from pathlib import Path

import pytest

from crawler.core.errors import UsageError
from crawler.inputs.paths import find_lists


@pytest.fixture(autouse=True)
def create_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in [
        "in/b.txt",
        "in/a/z.csv.gz",
        "in/README.md",
        "in/.git/x",
        "in/~$c.xlsx",
        "no/.x",
        "no/a.history.sqlite-wal",
    ]:
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).touch()


def test_directory_is_expanded_in_sorted_order():
    assert [Path(name).as_posix() for name in find_lists(["in"])] == ["in/a/z.csv.gz", "in/b.txt"]


def test_names_are_preserved_and_deduplicated():
    arguments = ["./in/b.txt", "-", "in/README.md", "in/b.txt", "-"]
    assert find_lists(arguments) == ["./in/b.txt", "-", "in/README.md"]


@pytest.mark.parametrize(
    ("path", "message"),
    [
        ("missing.txt", "cannot read missing.txt"),
        ("no", "holds no lists"),
        ("example.com/sitemap.xml", "must begin with http"),
        ("ftp://ann:secret@a.example/", "read ftp://ann@a.example/: "),
        ("https://ann:se/cret@a.example/", "^https://ann@a.example/: not a valid"),
    ],
)
def test_invalid_argument_names_cause(path, message):
    with pytest.raises(UsageError, match=message):
        find_lists(["in", path])


def test_unreadable_list(monkeypatch):
    monkeypatch.setattr(os, "access", lambda *_: False)  # Root and Windows ignore chmod.
    with pytest.raises(UsageError, match="Permission denied"):
        find_lists(["in"])
