import sqlite3


def open_temporary_database() -> sqlite3.Connection:
    """Tables that may outgrow memory, in a file that SQLite removes even after a crash."""
    database = sqlite3.connect("", isolation_level=None)
    # One endless transaction: pages reach the disk only when the cache overflows.
    database.executescript("PRAGMA journal_mode = OFF; PRAGMA cache_size = -4000; BEGIN")
    return database
