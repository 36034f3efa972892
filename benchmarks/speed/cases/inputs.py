"""Documents and list formats, each at a small size and at ten times that."""

import gzip
import json
from collections.abc import Iterable
from itertools import batched
from pathlib import Path

import xlsxwriter

from ..crawlers import OURS
from ..runner import Runner, check_count
from ..server import HOST_COUNT, Site, find_free_port, get_address, serve_site
from ..tables import Row, format_cost

EXIT_MOSTLY_FAILED = 3
URLS_PER_SITEMAP = 5_000
SITEMAP_NAMESPACE = 'xmlns="http://www.sitemaps.org/schemas/sitemap/0.9"'
# For each format: the file name, the header, the template for one URL, and the footer.
TEXT_FORMATS = {
    "plain text": ("urls.txt", "", "{}\n", ""),
    "words around URLs": ("notes.txt", "", "- [Read this]({}) by Friday\n", ""),
    "bookmarks": (
        "bookmarks.html",
        "<!DOCTYPE NETSCAPE-Bookmark-file-1>\n<DL><p>\n",
        '<DT><A HREF="{}" ADD_DATE="1700000000">A page</A>\n',
        "</DL><p>\n",
    ),
    "RSS": (
        "feed.rss",
        '<?xml version="1.0"?><rss version="2.0"><channel><title>News</title>\n',
        "<item><title>A page</title><link>{}</link></item>\n",
        "</channel></rss>",
    ),
    "Atom": (
        "feed.atom",
        '<?xml version="1.0"?><feed xmlns="http://www.w3.org/2005/Atom"><title>News</title>\n',
        '<entry><title>A page</title><link href="{}"/></entry>\n',
        "</feed>",
    ),
}


def measure_documents(runner: Runner) -> list[Row]:
    """PDF, Word and PowerPoint files from 200 hosts. A repeated file is parsed again."""
    if not runner.documents_directory:
        return []
    paths = sorted(runner.documents_directory.iterdir())
    bodies = [gzip.compress(path.read_bytes(), compresslevel=1) for path in paths]
    with serve_site(Site(bodies, content_type="application/octet-stream")) as site:
        results = runner.measure_medians(
            runner.get_sizes(70),
            lambda count: runner.run_crawl(runner.write_list(site.generate_urls(count))),
        )
    return [format_cost("documents", count, result) for count, result in results.items()]


def measure_lists(runner: Runner) -> list[Row]:
    """Each list format, to its last record. robots.txt disallows every URL, so none is fetched."""
    rows = []
    with serve_site(Site([])) as site:
        for count in runner.get_sizes(5_000):
            urls = [
                f"http://{get_address(index % HOST_COUNT)}:{site.port}/private/{index}"
                for index in range(count)
            ]
            with serve_site(_create_sitemap_site(urls)) as sitemap_site:
                sources = _write_lists(runner.temporary_directory, urls)
                sources["a sitemap index's URL"] = sitemap_site.build_url(0, 0)
                commands = {
                    name: OURS.build_crawl_command(source, "-o", runner.output_path)
                    for name, source in sources.items()
                }
                results = runner.measure_commands(
                    commands, counted_field="url", exit_codes=(EXIT_MOSTLY_FAILED,)
                )
            for name, result in results.items():
                check_count(f"records from {name}", result.page_count, count)
                rows.append(format_cost(name, count, result))
    return rows


def _write_lists(directory: Path, urls: list[str]) -> dict[str, object]:
    paths: dict[str, object] = {}
    for format_name, (file_name, header, template, footer) in TEXT_FORMATS.items():
        (directory / file_name).write_text(header + "".join(map(template.format, urls)) + footer)
        paths[format_name] = directory / file_name
    (directory / "urls.json").write_text(json.dumps([{"url": url, "tag": "news"} for url in urls]))
    with xlsxwriter.Workbook(directory / "urls.xlsx", {"strings_to_urls": False}) as workbook:
        workbook.add_worksheet().write_column(0, 0, ["url", *urls])
    return paths | {"a JSON array": directory / "urls.json", "Excel": directory / "urls.xlsx"}


def _create_sitemap_site(urls: list[str]) -> Site:
    """Page 0 is the sitemap index, and the other pages are its sitemaps."""

    def build_xml(root: str, tag: str, locations: Iterable[str]) -> bytes:
        items = "".join(f"<{tag}><loc>{location}</loc></{tag}>" for location in locations)
        xml = f'<?xml version="1.0"?><{root} {SITEMAP_NAMESPACE}>{items}</{root}>'
        return gzip.compress(xml.encode())

    batches = batched(urls, URLS_PER_SITEMAP, strict=False)
    pages = [b"", *(build_xml("urlset", "url", batch) for batch in batches)]
    port = find_free_port(get_address(0))
    site = Site(pages, host_count=1, content_type="application/xml", port=port)
    sitemap_urls = (site.build_url(index, 0) for index in range(1, len(pages)))
    pages[0] = build_xml("sitemapindex", "sitemap", sitemap_urls)
    return site
