"""From a response to its extraction result: the reader for its media type, and the worker pool."""
