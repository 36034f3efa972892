"""How often the purifier is right, and the fit of its weights."""
