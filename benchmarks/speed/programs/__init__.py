"""The programs that the cases start: peer crawlers, users of the library, and a server."""
