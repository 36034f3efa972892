"""Generates URLs whose credentials are mistyped or not percent-encoded."""

import random
import re

HOSTS = ["wiki.test", "news.example.com", "127.0.0.1"]
SECRET_PATTERN = re.compile("xq[a-z]zj", re.I)

_SCHEMES = ["http://", "HTTPS://", "", "//", "http:/", "http:", "http//", "http:\\\\", "htp://"]
_SCHEMES += ["http：//", "http://http://", "ftp://"]
_USERS = ["bo", "", "bo.lee", "OFFICE\\bo", "OFFICE/bo", "bo@example.org", "小安"]
_PASSWORD_PARTS = [*"/\\?#@:%; &=,[", "123", "%40", "密", "xqazj", "xqbzj"]


def generate_mistyped_urls(count):
    generator = random.Random(0)
    choose = generator.choice
    for _ in range(count):
        before, after = (
            "".join(generator.choices(_PASSWORD_PARTS, k=generator.randrange(4))) for _ in range(2)
        )
        credentials = f"{choose(_USERS)}{choose('::：')}{before}xqczj{after}{choose('@@＠')}"
        yield choose(_SCHEMES) + credentials + choose(HOSTS) + choose(["", "/a/b?c=d", ":8080/a"])
