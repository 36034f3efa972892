"""Formats of response bodies: content encodings, media types and robots.txt. No I/O."""
