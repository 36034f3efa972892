import json
import re
from datetime import date

import duckdb
import jsonschema
import msgspec
import pytest

from crawler import Record
from crawler.core.record import format_timestamp
from tests.running import ROOT


def test_schema_describes_every_field_and_validates_the_demo_records(cli_runner):
    schema = json.loads(cli_runner.run("schema").stdout)
    jsonschema.Draft202012Validator.check_schema(schema)
    assert schema["required"] == list(Record.__struct_fields__)
    assert [
        name for name, field in schema["properties"].items() if "description" not in field
    ] == []

    records = [*map(json.loads, cli_runner.run("demo", "-o", "-").stdout.splitlines())]
    assert {record["error"] for record in records} >= {None, "blocked", "http_error"}
    for record in records:
        jsonschema.validate(record, schema)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(records[0] | {"error": "unknown_code"}, schema)


def test_documented_duckdb_table_loads_an_error_after_the_sampled_records(tmp_path, monkeypatch):
    sql = re.search(r"```sql\n(.*?)```", (ROOT / "docs/output.md").read_text("utf-8"), re.S)[1]
    success = Record(
        title="A", removed=[], published_at="2026-05-14", fetched_at=format_timestamp(0)
    )
    failure = Record(error="dns", meta={"a": 1}, published_at="2026-05-14T09:30:00+08:00")
    (tmp_path / "output").mkdir()
    lines = msgspec.json.Encoder().encode_lines([success] * 21_000 + [failure])
    (tmp_path / "output/urls.jsonl").write_bytes(lines)
    monkeypatch.chdir(tmp_path)

    with duckdb.connect(config={"autoinstall_known_extensions": False}) as database:
        assert database.execute(sql).fetchall() == [("dns", 1), (None, 21_000)]
        assert set(database.table("records").columns) == set(Record.__struct_fields__)
        query = "SELECT DISTINCT published_at[:10]::DATE FROM records"
        assert database.execute(query).fetchall() == [(date(2026, 5, 14),)]


def test_text_option_fills_text_and_changes_the_recipe(cli_runner):
    without_text, with_text = (
        next(record for record in map(json.loads, output.splitlines()) if record["title"])
        for output in (cli_runner.run("demo", "-o", "-", *x).stdout for x in ([], ["--text"]))
    )
    assert without_text["text"] is None
    assert with_text["text"]
    assert with_text["recipe"] != without_text["recipe"]
