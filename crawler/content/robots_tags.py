"""The syntax that the X-Robots-Tag header and the robots meta element share."""

import re
from collections.abc import Iterable

# These directives take a value after a colon, which can be "none" or a date with commas.
_VALUED_DIRECTIVE = re.compile(r"max-[a-z-]+\s*:\s*[\w-]*|unavailable_after\s*:[^,]*")


def forbids_indexing(values: Iterable[str], agent: str) -> bool:
    return has_directive(values, agent, "noindex")


def has_directive(values: Iterable[str], agent: str, expected: str) -> bool:
    """Whether any value, such as "none" or "somebot: noindex", gives `agent` that directive.

    https://developers.google.com/search/docs/crawling-indexing/robots-meta-tag
    """
    for value in values:
        applies = True
        for directive in _VALUED_DIRECTIVE.sub("", value.lower()).split(","):
            name, colon, remainder = map(str.strip, directive.partition(":"))
            if colon and " " not in name:
                applies, directive = name in ("*", agent.lower()), remainder
            if applies and not {expected, "none"}.isdisjoint(directive.replace(";", " ").split()):
                return True
    return False
