"""Finds the rules that matched nothing in a run, such as a mistyped pattern or an old selector."""

from crawler.core.record import Record
from crawler.core.rules import Rules


class RuleUsage:
    def __init__(self, rules: Rules) -> None:
        self._rules = rules
        # The cause for each pattern that has had no effect. None if no page could show one.
        self._causes: dict[str, str | None] = dict.fromkeys(
            rules.tables, "its pattern matches no URL"
        )

    def add_record(self, record: Record, *, is_resumed: bool = False) -> None:
        if not self._causes:
            return
        has_page = bool(record.title) or record.error == "no_title"
        if is_resumed:  # The rules may have been edited since.
            digest = self._rules.get_title_rule_digest(record.final_url, record.url)
            has_page = bool(record.recipe and record.recipe.endswith(digest))
        urls = {record.url, record.final_url, record.list, *(record.redirects or ())}
        patterns = {each for url in urls if url for each in self._rules.patterns.match_url(url)}
        for pattern in patterns & self._causes.keys():
            table = self._rules.tables[pattern]
            key = next((key for key in ("selector", "strip", "strip_regex") if table.get(key)), "")
            # A selector's title has confidence 1. A stripped title keeps the model's.
            is_applied = record.title_source == "rule" and (
                key != "selector" or record.confidence == 1
            )
            if not key or is_applied:
                del self._causes[pattern]
            elif has_page:
                self._causes[pattern] = f"its {key.replace('_', '-')} matches on no page"
            elif self._causes[pattern] == "its pattern matches no URL":
                self._causes[pattern] = None

    def get_unused_rules(self) -> dict[str, str]:
        return {pattern: cause for pattern, cause in self._causes.items() if cause}
