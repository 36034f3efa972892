"""`purify_pages()` or `purify()` on a directory of HOST/INDEX.html.gz, as a script calls them."""

import argparse
import gzip
import json
from pathlib import Path

import crawler


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("directory", type=Path)
    parser.add_argument("-o", "--output", type=Path, required=True)
    parser.add_argument("--separately", action="store_true", help="call purify() for each page")
    arguments = parser.parse_args()
    pages = (
        {"html": gzip.decompress(path.read_bytes()), "url": f"http://{path.parent.name}/{index}"}
        for index, path in enumerate(sorted(arguments.directory.glob("*/*.html.gz")))
    )
    if arguments.separately:
        results = (crawler.purify(**page) for page in pages)
    else:
        results = crawler.purify_pages(pages)
    with arguments.output.open("w", encoding="utf-8") as output:
        for result in results:
            print(json.dumps({"title": result.title}), file=output)


if __name__ == "__main__":
    main()
