"""What all other packages share: records, requests and responses, options, rules and URLs."""
