"""PDF, Word and PowerPoint files. A reader returns a `Document`, and `ranking` finds its title."""
