import os
import sqlite3
from contextlib import suppress

import pytest

from tests.storage.simulated_crawl import SimulatedCrawler


@pytest.fixture
def crawler(tmp_path, monkeypatch):
    """Skips fsync, since these tests simulate no power cut."""
    connect = sqlite3.connect

    def connect_without_syncing(*arguments, **options):
        database = connect(*arguments, **options)
        with suppress(sqlite3.Error, UnicodeDecodeError):  # The history must detect corruption.
            database.execute("PRAGMA synchronous = OFF")
        return database

    monkeypatch.setattr(os, "fsync", lambda _: None)
    monkeypatch.setattr(sqlite3, "connect", connect_without_syncing)
    return SimulatedCrawler(tmp_path)
