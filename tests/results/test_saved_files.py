"""Saved results, and the two promises: what a release stored still opens, and its names still work."""

import inspect
import json
from pathlib import Path

import jsonschema
import needs
import pytest
from hypothesis import given
from hypothesis import strategies as st

import execnet_bench as execnet
from execnet_bench.armnn.command_line import FLAGS
from execnet_bench.cli.main import COMMANDS
from execnet_bench.cli.main import execnet as group
from execnet_bench.gating.gate_file import read_suite
from execnet_bench.results import records

FIXTURES = needs.ROOT / "tests/fixtures"
SAVED = sorted(FIXTURES.glob("format-1/*.json"))
SCHEMA = json.loads((needs.ROOT / "docs/result.schema.json").read_text("utf-8"))


def holds(new, old):
    """Whether all of `old` is still there."""
    if isinstance(old, dict):
        return all(key in new and holds(new[key], value) for key, value in old.items())
    return len(new) == len(old) and all(map(holds, new, old)) if isinstance(old, list) else new == old


@pytest.mark.parametrize("path", SAVED, ids=lambda path: path.stem)
def test_a_format_1_result_opens_whole_and_converts(cli, path):
    saved = json.loads(path.read_text("utf-8"))
    jsonschema.validate(saved, SCHEMA)
    done = cli("report", path, "--json - --markdown r.md --junit r.xml --bencher b.json --github-benchmark g.json")
    assert done.code == int(path.stem == "gate")
    assert holds(done.json, saved)
    assert all(cli("report", path, "--format", form).out for form in ("plain", "markdown", "csv"))


def test_a_format_1_gate_file_opens_whole():
    first, second = read_suite(FIXTURES / "format-1/execnet.toml", {}).cases
    assert (first.name, first.baseline, first.candidate_options) == ("encoder", "git:main", {"threads": 2})
    assert first.settings.changed() == {
        "dim": ["sequence=16:70%,64:30%"],
        "seed": 7,
        "tolerance": "3%",
        "max-undetected": "10%",
        "min-cosine": 0.99,
    }
    assert second.name == "example:digits"
    assert second.baseline is False
    assert second.settings.limits.require == ("p99<20ms", "memory<1GB")


def test_the_published_schema_is_the_codes():
    def fields(schema):
        """Not the whole, whose spelling changes with msgspec's version."""
        return {name: (list(each["properties"]), each["required"]) for name, each in schema["$defs"].items()}

    assert len(SAVED) >= 6
    assert fields(records.json_schema()) == fields(SCHEMA), "Run scripts/write_references.py"


def public_names():
    for name in COMMANDS:
        yield from (
            f"execnet {name} {flag}"
            for each in group.get_command(None, name).params
            for flag in (*each.opts, *each.secondary_opts)
            if flag[0] == "-"
        )
    yield from (f"execnet armnn --{flag.long} {flag.short}".strip() for flag in FLAGS.values())
    for name in execnet.__all__:
        found = getattr(execnet, name)
        members = inspect.signature(found).parameters if inspect.isfunction(found) else vars(found)
        yield from (name, *(f"{name}.{each}" for each in members if not each.startswith("_")))


def test_no_public_flag_or_name_has_gone():
    pinned = set((FIXTURES / "public-names.txt").read_text().splitlines())
    assert pinned - set(public_names()) == set(), "A released name must keep working."
    assert set(public_names()) - pinned == set(), "Add new names to public-names.txt."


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
