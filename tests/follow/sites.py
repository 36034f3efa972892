"""Linked sites on loopback."""

from hashlib import sha256

from tests.loopback import html, make_response


def make_page(title, *hrefs, markup="", **headers):
    links = "".join(f'<a href="{href}">more</a> ' for href in hrefs)
    return make_response(html(title) + links + markup, **headers)


def make_unique_words(seed):
    """Text that differs between seeds in more than its digits."""
    return (
        sha256(repr(seed).encode()).hexdigest().translate(str.maketrans("0123456789", "ghijklmnop"))
    )


def serve_site(http_server, links_by_path, **routes):
    """Any other path gives 404."""
    pages = {path: make_page(get_title(path), *hrefs) for path, hrefs in links_by_path.items()}
    return http_server.site(pages | routes, default=make_response(status=404))


def get_title(path):
    return f"Notes on {make_unique_words(path)[:12]}"


def get_paths(site, records):
    urls = (record["url"] if isinstance(record, dict) else record.url for record in records)
    return sorted(url.removeprefix(site.origin) for url in urls)


def make_sitemap(site, *paths):
    entries = "".join(f"<url><loc>{site.url(path)}</loc></url>" for path in paths)
    return make_response(f"<urlset>{entries}</urlset>", content_type="application/xml")
