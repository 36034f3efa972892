"""The parts of `explain`: fetching a page and its siblings, and deriving a rule."""
