"""--follow: crawl the site of each listed URL by its links. docs/follow.md has the rules."""
