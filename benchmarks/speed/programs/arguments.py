"""The part of this crawler's command line that the other programs take too."""

import argparse
from pathlib import Path


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser()
    parser.add_argument("urls", metavar="LIST", type=lambda path: Path(path).read_text().split())
    parser.add_argument("-o", "--output", type=Path, required=True)
    parser.add_argument("--concurrency", type=int, required=True)
    parser.add_argument("--per-host", type=int, required=True)
    parser.add_argument("--timeout", type=float, default=30)
    parser.add_argument("--follow", action="store_true")
    return parser.parse_args()
