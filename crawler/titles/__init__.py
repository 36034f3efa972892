"""From a page's bytes to its title. This package is pure: no network and no asyncio.

purifier         the entry point, for one page
  decoding, html_document              bytes to text, to a tree and its text nodes
  soft_errors, redirects               pages that have no title to give
  directives, fields, dates, languages the other fields of a record
  segments, declarations, headlines    the sources of candidates
  candidates, features, scoring        the candidates, and their scores by the `model`
selection        from scored candidates and the `site_profile` to a title

Nothing is imported here, so that the main process loads no parser.
"""
