"""Where results go by default, and when that is refused."""

from pathlib import Path

import pytest

from crawler.cli.destination import choose_output
from crawler.core.errors import UsageError
from tests.indexing.results_files import write_results

SITEMAP = "https://example.com/news/sitemap.xml"


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("a/news.txt", "b/news.txt", "a/news.csv", "news/1.txt", "output/.keep"):
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).touch()


@pytest.mark.parametrize(
    ("argument", "name"),
    [
        ("lists/news.csv.gz", "news"),
        ("-", "stdin"),
        (SITEMAP + ".gz", "example.com-news-sitemap"),
        ("http://ann:secret@example.com:8080/../a?b=新", "example.com-8080-..-a-b-新"),
    ],
)
def test_default_output_is_named_after_the_first_list(argument, name):
    assert Path(choose_output(argument)) == Path("output", name + ".jsonl")


def test_long_urls_get_short_and_distinct_names():
    names = {Path(choose_output(f"{SITEMAP}?{'新' * 300}{n}")).name for n in range(2)}
    assert [len(name.encode()) < 120 for name in names] == [True, True]


@pytest.mark.parametrize(
    ("owner", "argument"),
    [
        ("a/news.txt", "b/news.txt"),
        ("a/news.txt", "a/news.csv"),
        ("news/1.txt", "a/news.txt"),
        (SITEMAP, "https://example.com/news-sitemap.xml"),
    ],
)
def test_output_of_another_list_is_refused(owner, argument):
    write_results(Path(choose_output(argument)), [], lists=[owner])
    with pytest.raises(UsageError, match=f"holds the results of {owner}; .* with -o"):
        choose_output(argument)


@pytest.mark.parametrize(
    ("owner", "argument"),
    [
        ("a/news.txt", "./b/../a/news.txt"),
        ("news/1.txt", "news"),
        ("moved/news.txt", "a/news.txt"),
        ("-", "-"),
        (SITEMAP, SITEMAP),
    ],
)
def test_equivalent_list_paths_share_the_default_output(owner, argument):
    output = write_results(Path(choose_output(argument)), [], lists=[owner])
    assert Path(choose_output(argument)) == output
