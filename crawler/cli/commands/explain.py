import sys
from argparse import Namespace
from collections.abc import Iterable, Iterator
from contextlib import closing, nullcontext
from itertools import islice
from pathlib import Path

from crawler.cli.arguments import load_options
from crawler.cli.explain.fetching import PageFetcher, format_hops
from crawler.cli.explain.rules_file import add_rule, save_rule
from crawler.cli.explain.suggestion import RuleDeriver, Suggestion
from crawler.cli.explanation import SiteEvidence, explain_page
from crawler.cli.logs import escape_controls
from crawler.cli.supervisor import run_command
from crawler.core.errors import CrawlerError, UsageError
from crawler.core.formatting import format_count
from crawler.core.messages import ExtractionRequest
from crawler.core.options import Options
from crawler.core.rules import Rules, load_rules
from crawler.core.urls import InvalidUrl, get_host, get_origin, parse_input_url, redact_password
from crawler.engine.records import make_extraction_request
from crawler.extraction.process import WorkerProcess, load_body
from crawler.inputs.saved import read_saved
from crawler.storage.history import read_profile
from crawler.storage.results import read_records
from crawler.titles.site_profile import SiteProfile, get_profile_name
from crawler.titles.text import collapse_whitespace

_FILE_SUFFIXES = (".html", ".htm", ".xhtml", ".gz", ".pdf", ".docx", ".pptx")
_MAX_CHANGES = 5
_MAX_KNOWN_URLS = 100_000


def run(arguments: Namespace) -> int:
    options, name, title = load_options(arguments), arguments.page, arguments.title
    results = Path(arguments.results) if arguments.results else None
    if title is not None and not (title := collapse_whitespace(title)):
        raise UsageError("--title must not be empty")
    if arguments.save and not (title and options.rules):
        raise UsageError("--save needs --title TEXT and --rules FILE")
    is_new_file = title and options.rules and not Path(options.rules).exists()
    rules = load_rules(None if is_new_file else options.rules)
    fetcher = PageFetcher(options, rules)
    if is_file := "://" not in name and Path(name).is_file():
        page = _read_file(name, arguments.url, options, rules)
    elif get_host(name) and not get_host(name).endswith(_FILE_SUFFIXES):
        record, fetched = run_command(fetcher.fetch_page(name, includes_links=bool(title)))
        has_headers = bool(record.error) or options.verbose
        if has_headers or record.redirects:
            _print_lines([*format_hops(fetcher.hops, has_headers=has_headers), ""])
        if not fetched:
            raise CrawlerError(f"{record.url}: {record.error}: {record.detail}")
        page = fetched
    else:
        raise UsageError(f"{redact_password(name)} is neither a file nor a URL")
    if options.verbose or not title:
        evidence = _read_site_evidence(results, page) if results else None
        _print_lines(explain_page(page, evidence, verbose=options.verbose).split("\n"))
    if title:
        if not (url := page.url or "").startswith("http"):
            raise UsageError("a rule is for a URL: give the page's with --url")
        known_urls, siblings = _list_known_urls(results, url) if results else None, []
        if known_urls or fetcher.links:
            siblings = run_command(
                fetcher.fetch_siblings(url, url if is_file else name, known_urls)
            )
        if not (suggestion := RuleDeriver(title, [page, *siblings], rules).derive_rule()):
            raise CrawlerError(f"no rule gives {url} this title without affecting other routes")
        _print_lines(_format_suggestion(suggestion, verbose=options.verbose))
        if arguments.save and options.rules:
            save_rule(options.rules, suggestion.pattern, suggestion.keys)
            _print_lines([f"# Saved in {options.rules}"])
        else:
            _print_lines(["# --save adds this to the --rules file."])
    return 0


def _read_file(name: str, url: str | None, options: Options, rules: Rules) -> ExtractionRequest:
    saved = next(read_saved([name]), None)
    if saved is None or saved.problem:
        raise UsageError(f"cannot read {name}: {saved.problem if saved else 'it has no page'}")
    try:
        url = parse_input_url(url).href if url else saved.entry.url
    except InvalidUrl as error:
        raise UsageError(f"--url: {error}") from None
    page = make_extraction_request(saved, url, options, rules)
    # This process reads the page only after a worker has, within its time and memory limits.
    with closing(WorkerProcess()) as worker, saved.file or nullcontext():
        if (result := worker.extract([page])[0]).error == "parser_crash":
            raise CrawlerError(f"{name}: {result.error}: {result.detail}")
        return load_body(page)


def _read_site_evidence(results: Path, page: ExtractionRequest) -> SiteEvidence:
    records = (each for each in read_records(results) if page.url in (each.final_url, each.url))
    record = next(records, None)
    name = get_profile_name((record.final_url or record.canonical) if record else page.url)
    return SiteEvidence(SiteProfile.deserialize(read_profile(results, name)), record)


def _list_known_urls(results: Path, url: str) -> set[str]:
    """The results' HTML pages on the origin of `url`."""
    prefix = get_origin(url) + "/"
    urls = (each.final_url or "" for each in read_records(results) if each.encoding)
    return set(islice((each for each in urls if each.startswith(prefix)), _MAX_KNOWN_URLS))


def _format_suggestion(suggestion: Suggestion, *, verbose: bool) -> Iterator[str]:
    """All is valid TOML."""
    changes = suggestion.changes
    if "*" in suggestion.pattern:
        siblings = format_count(suggestion.sibling_count, "sibling page")
        titles = format_count(len(changes), "title")
        yield f"# Tried on this page and {siblings}: {titles} would change."
    else:
        reason = suggestion.rejection or "no sibling page supports a wider one"
        yield f"# This rule is for one URL: {reason}."
    for change in changes[: None if verbose else _MAX_CHANGES]:
        yield f"#   {change.url}"
        yield f"#     - {change.old_title or '(no title)'}"
        yield f"#     + {change.new_title}"
    if not verbose and len(changes) > _MAX_CHANGES:
        yield f"#   and {len(changes) - _MAX_CHANGES} more, which --verbose lists"
    yield from add_rule("", suggestion.pattern, suggestion.keys).splitlines()


def _print_lines(lines: Iterable[str]) -> None:
    encoding = sys.stdout.encoding if sys.stdout.isatty() else "utf-8"
    text = "".join(f"{escape_controls(line)}\n" for line in lines)
    sys.stdout.buffer.write(text.encode(encoding, "replace"))
    sys.stdout.buffer.flush()
