"""The HTTP client, on aiohttp and utls."""
