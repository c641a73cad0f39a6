"""The schema of saved results, and files that are damaged."""

import json
from pathlib import Path

import needs
import pytest
from hypothesis import given
from hypothesis import strategies as st

from execnet_bench.results import file_format

SAVED = sorted(needs.ROOT.glob("tests/fixtures/format-1/*.json"))
SCHEMA = json.loads((needs.ROOT / "docs/result.schema.json").read_text("utf-8"))


def test_the_published_schema_is_the_codes():
    def fields(schema):
        """Not the whole, whose spelling changes with msgspec's version."""
        return {name: (list(each["properties"]), each["required"]) for name, each in schema["$defs"].items()}

    assert fields(file_format.json_schema()) == fields(SCHEMA), "Run scripts/write_references.py"


@pytest.mark.parametrize(
    ("text", "phrase"),
    [
        ("", "damaged"),
        ('{"format": 1, "runs": [{"na', "damaged"),
        ('{"format": 1, "runs": 3}', "damaged"),
        ('{"format": 2}', "Upgrade execnet"),
    ],
)
def test_a_damaged_or_newer_file_gets_a_clear_message(cli, text, phrase):
    Path("r.json").write_text(text)
    cli("report r.json").refused(2, phrase)


def places(value):
    for key in value if isinstance(value, dict) else range(min(2, len(value))) if isinstance(value, list) else ():
        yield value, key
        yield from places(value[key])


@given(st.sampled_from(SAVED), st.integers(0, 10**6), st.sampled_from([None, 0, -1, 1e308, 2**70, "", "x", [], {}]))
def test_a_result_with_any_one_value_changed_is_shown_or_refused(cli, path, choice, value):
    saved = json.loads(path.read_text("utf-8"))
    found = list(places(saved))
    holder, key = found[choice % len(found)]
    holder[key] = value
    Path("r.json").write_text(json.dumps(saved))
    done = cli("report r.json --markdown r.md --junit r.xml --bencher b.json")
    assert done.out or "Error: " in done.err
