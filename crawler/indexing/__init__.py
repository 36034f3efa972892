"""Results as a spreadsheet, as changes in a file, or as changes sent to a search server."""
