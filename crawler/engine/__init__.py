"""Entries in, records out: the one pipeline behind the command, the library and the cluster."""
