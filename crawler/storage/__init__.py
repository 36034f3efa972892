"""What is kept on disk: results, their summary, and the history of titles."""
