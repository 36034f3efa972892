"""The sources of entries: URL lists, sitemaps and saved pages."""
