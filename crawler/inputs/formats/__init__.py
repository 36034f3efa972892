"""Format detection and parsers for URL lists. docs/lists.md describes the formats."""
