"""What `import crawler` offers. docs/library.md describes it."""

import logging

logging.getLogger("crawler").addHandler(logging.NullHandler())  # Silent unless the caller logs.
