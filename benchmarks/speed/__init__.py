"""The speed benchmark. README.md in this directory describes each case."""
