"""A small bundled site, for trying the crawler without a network."""

from crawler.demo.server import serve_demo

__all__ = ["serve_demo"]
