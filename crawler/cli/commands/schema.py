import json
from argparse import Namespace

from crawler.core.schema import build_record_schema


def run(arguments: Namespace) -> int:
    print(json.dumps(build_record_schema(), indent=2))
    return 0
