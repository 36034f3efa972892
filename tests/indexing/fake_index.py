"""An in-memory index, and the exports that feed it."""

import io
import json
from itertools import count

from crawler.indexing.export import export_results
from crawler.indexing.options import ExportOptions
from tests.indexing.results_files import write_results


def export_bytes(results, state_output=None, **options):
    output = io.BytesIO()
    if options.get("since"):
        options["since"] = str(options["since"])
    export_options = ExportOptions(**{"format": "bulk", **options})
    export_results(str(results), output, export_options, state_output)
    return output.getvalue()


class FakeIndex:
    def __init__(self):
        self.documents = {}
        self.actions = []  # Of the last body.

    def load_bulk(self, body):
        lines, self.actions = map(json.loads, body.splitlines()), []
        for line in lines:
            [(action, target)] = line.items()
            self.actions.append(action)
            if action == "delete":
                self.documents.pop(target["_id"], None)
            else:
                self.documents[target["_id"]] = next(lines)["doc"]
        return self

    @property
    def titles(self):
        return {document["url"]: document["title"] for document in self.documents.values()}


class IncrementalIndex(FakeIndex):
    """Loads each run's export, with the previous results or the saved state as --since."""

    def __init__(self, directory, uses_state):
        super().__init__()
        self._paths = (directory / f"{number}.jsonl" for number in count())
        self.baseline, self.uses_state = write_results(next(self._paths), []), uses_state

    def load_run(self, records, summary=None, **options):
        """Returns the URLs that are then in the index."""
        results, state = write_results(next(self._paths), records, **summary or {}), io.BytesIO()
        options = {"delete": True, "max_delete": 1, "unfinished": True, **options}
        self.load_bulk(export_bytes(results, state, since=self.baseline, **options))
        self.baseline = results
        if self.uses_state:
            self.baseline = results.with_suffix(".state")
            self.baseline.write_bytes(state.getvalue())
        return set(self.titles)
