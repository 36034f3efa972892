"""Pages that return status 200 without content: interstitials, error pages, shells and redirects.

structure      exits early for pages with content, and parses the others
interstitials  structures that identify a page by themselves
lexicon        how much of a text is in the vocabulary of error messages
messages       a page's error messages, the remainder, and the vote on the cause
features       the classifier's inputs
classifier     the entry point
"""
