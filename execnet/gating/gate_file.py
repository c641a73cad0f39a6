"""The gate file: execnet.toml, or [tool.execnet] in pyproject.toml."""

import glob
import re
import tomllib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from ..cases.rules import MAX_CASES
from ..results.notices import Notices
from ..settings import GATE_KEYS, SIDE_KEYS, Settings, declaration, doubtful_percentages, is_option, keys_of
from ..sources.locate import SCHEMES
from ..support import files
from ..support.errors import UsageError, suggestion
from . import accepted_entries
from .patterns import is_plain_path, matches, matches_on_disk
from .suite import Against, Entry, Suite

FORMAT = 1
DEFAULT_NAME = "execnet.toml"
_MAX_BYTES = 4 * 2**20
_OWN_KEYS = ("name", "model", "baseline", "baseline-options", "candidate-options", "fetch", "replaces")
NAMES = (DEFAULT_NAME, "pyproject.toml")

Matching = Callable[[str], list[str]]
"""From a path or a pattern to the models that there are."""
_KEYS_OF_A_BASELINE = keys_of("judging") & GATE_KEYS


def find() -> Path:
    found = [path for path in map(Path, NAMES) if path.is_file() and text_of(path) is not None]
    if len(found) > 1:
        raise UsageError(
            f"Both {found[0]} and {found[1]} hold cases, and only one file is run. "
            f"Keep them all in one, or name it, as in: execnet gate {found[0]}"
        )
    if found:
        return found[0]
    raise UsageError(
        f"There is no {DEFAULT_NAME} here, nor [tool.execnet] in pyproject.toml. Start one: execnet gate --init MODEL"
    )


def text_of(path: Path) -> str | None:
    """None for a pyproject.toml that says nothing of execnet."""
    text = files.read_text(path, _MAX_BYTES)
    return text if path.name != "pyproject.toml" or re.search(r"^[^#\n]*tool\.execnet", text, re.MULTILINE) else None


def read_suite(path: Path, overrides: Settings) -> Suite:
    """`overrides`, from the command line, win over the file."""
    suite = parse_suite(path, files.read_text(path, _MAX_BYTES), overrides, partial(matches_on_disk, path.parent))
    other = path.with_name("pyproject.toml")
    if path.name == DEFAULT_NAME and other.is_file() and text_of(other):
        text = f"The cases in {other} were not run, because {path} was named. Keep them all in one file."
        suite.notices.add("unused-gate-file", text)
    return suite


def parse_suite(path: Path, text: str, overrides: Settings, matching: Matching) -> Suite:
    document = _document(path, text)
    if (version := str(document.pop("format", FORMAT))) != str(FORMAT):
        raise UsageError(f"{path} has format {version}, and this execnet reads format {FORMAT}. Upgrade execnet.")
    tables: list[dict[str, Any]] = document.pop("case", [])
    defaults = document.pop("defaults", {})
    accepted = accepted_entries.read(document.pop("accepted", []), path)
    if not isinstance(tables, list) or not all(isinstance(table, dict) for table in (defaults, *tables)):
        raise UsageError(f"{path}: write each case as a [[case]] table, and what they share as [defaults].")
    at_the_top = _checked(document, f"{path}")
    shared = at_the_top | _checked(defaults, f"{path}, [defaults]")
    if not tables and "model" not in shared:
        raise UsageError(f'{path} has no cases, so it checks nothing. Add [[case]] with model = "model.onnx".')
    cases: list[Entry] = []
    notices = Notices()
    tables = [_checked(table, f"{path}, case {number}") for number, table in enumerate(tables, 1)]
    has_unused_model = "model" in at_the_top and all("model" in table for table in tables)
    for number, table in enumerate([*tables, {}] if has_unused_model or not tables else tables, 1):
        place = f"{path}, case {number}"
        options = shared | _pattern_around(table, tables) | table
        listed = options.pop("baseline", None)
        baselines = _baselines(listed, overrides, place)
        for limits in (options, *(listed if isinstance(listed, list) else [listed])):
            for doubt in doubtful_percentages(limits if isinstance(limits, dict) else {}):
                notices.add("doubtful-percentage", f"{path}: {doubt}")
        found = _cases(options, overrides, baselines, matching, place)
        _note_replaced_limits(place, [shared, table], found[0].settings, notices)
        if number > len(tables):  # the model at the top is a case too, unless a table has it
            found = [case for case in found if case.model not in {each.model for each in cases}]
        cases += found
    named = {case.name for case in cases if not case.patterns}
    around = {case.name: case.patterns for case in cases if case.patterns and case.name in named}
    cases = [
        replace(case, patterns=around.get(case.name, case.patterns))
        for case in cases
        if not (case.patterns and case.name in named)
    ]
    names = [case.name for case in cases]
    if len(cases) > MAX_CASES:
        raise UsageError(f"{path} makes {len(cases):,} cases, and the limit is {MAX_CASES:,}.")
    if len(set(names)) < len(names):
        twice = next(name for name in names if names.count(name) > 1)
        raise UsageError(f"{path} has two cases named '{twice}'. Give each its own name = \"...\".")
    return Suite(path, text, overrides, cases, notices, accepted)


def _pattern_around(table: dict[str, Any], tables: list[dict[str, Any]]) -> dict[str, Any]:
    """A table for one model adds to the table whose pattern matches that model."""
    model = table.get("model")
    if "name" in table or not isinstance(model, str) or glob.has_magic(model):
        return {}
    for other in (each for each in tables if "name" not in each):
        patterns = other["model"] if isinstance(other.get("model"), list) else [other.get("model")]
        if any(glob.has_magic(str(each)) and matches(model, str(each)) for each in patterns):
            return other
    return {}


def _note_replaced_limits(place: str, tables: list[dict[str, Any]], settings: Settings, notices: Notices) -> None:
    """A later `require` replaces an earlier one, which is easily taken for adding to it."""
    with _errors_at(place):
        listed = [limit for table in tables for limit in Settings.of(require=table.get("require")).limits.require]
    kept = {limit.metric for limit in settings.limits.require}
    if lost := ", ".join(limit.text for limit in listed if limit.metric not in kept):
        text = f"{place}: {lost} is not checked, because another require replaces it. Repeat it there."
        notices.add("require-replaced", text)


def _document(path: Path, text: str) -> dict[str, Any]:
    try:
        document = tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        hint = " Write paths with / or in 'single quotes'." if "\\" in text else ""
        hint = " Use straight quotes." if re.search("[“”‘’]", text) else hint
        hint = " Replace its no-break spaces." if "\u00a0" in text else hint
        raise UsageError(f"{path} is not valid TOML: {error}.{hint}") from None
    if path.name == "pyproject.toml" or "tool" in document:
        tools = document.get("tool")
        if not isinstance(tools, dict) or not isinstance(tools.get("execnet"), dict):
            raise UsageError(f"{path} has no [tool.execnet] table.")
        if stray := next((key for key in document if key.lower() in ("case", "cases", "defaults", "accepted")), None):
            raise UsageError(f"{path}: '{stray}' is outside [tool.execnet]. Write it as tool.execnet.{stray}.")
        document = tools["execnet"]
    return _merged_spellings(document, path)


def _merged_spellings(document: dict[str, Any], path: Path) -> dict[str, Any]:
    """TOML keeps [[case]], [[Case]] and [[cases]] apart, and none of them may be lost."""
    merged: dict[str, Any] = {}
    for name, value in document.items():
        key = "case" if name.lower() == "cases" else name.lower()
        if key == "case" and isinstance(value, list | dict) and isinstance(merged.get(key, []), list):
            merged[key] = merged.get(key, []) + ([value] if isinstance(value, dict) else value)
        elif key not in merged:
            merged[key] = value
        elif key == "defaults" and isinstance(value, dict) and isinstance(merged[key], dict):
            if twice := merged[key].keys() & value.keys():
                raise UsageError(f"{path}, [defaults]: '{twice.pop()}' is set twice.")
            merged[key] = merged[key] | value
        else:
            raise UsageError(f"{path}: '{key}' is set twice.")
    return merged


def _checked(table: dict[str, Any], place: str) -> dict[str, Any]:
    """With each key in its one spelling."""
    checked = {}
    for name, value in table.items():
        key = name.strip().lower().replace("_", "-")
        if key in ("models", "baselines"):
            key = key.removesuffix("s")
        elif is_option(key):
            key = declaration(key).key
        if key not in GATE_KEYS and key not in _OWN_KEYS:
            known = sorted({*GATE_KEYS, *_OWN_KEYS, "case", "defaults", "accepted", "threads", "workers"})
            cure = "It has no effect on a gate." if is_option(key) else suggestion(key, known)
            raise UsageError(f"{place}: unknown key '{name}'. {cure}")
        if key in checked:
            raise UsageError(f"{place}: '{key}' is set twice.")
        checked[key] = value
    return checked


@contextmanager
def _errors_at(place: str) -> Iterator[None]:
    """In a gate file, an option is a key and not a flag."""
    try:
        yield
    except UsageError as error:
        raise UsageError(f"{place}: {error}".replace(" for --", " for ")) from None


def _baselines(value: object, overrides: Settings, place: str) -> list[Against] | None:
    """None for `baseline = false`."""
    if value is False:
        return None
    if value is None or value == "":
        return []
    entries = value if isinstance(value, list) else [value]
    baselines = [_against(entry, overrides, place) for entry in entries]
    if len({each.baseline for each in baselines}) < len(baselines):
        raise UsageError(f"{place}: one baseline is listed twice. List each once.")
    return baselines


def _against(entry: object, overrides: Settings, place: str) -> Against:
    table = dict(entry) if isinstance(entry, dict) else {"against": entry}
    baseline = table.pop(next((key for key in table if key.lower() == "against"), "against"), None)
    if not baseline or not isinstance(baseline, str):
        raise UsageError(
            f'{place}: a baseline is text in quotes, or a table such as {{ against = "git:v1.0", tolerance = "5%" }}.'
        )
    options = _checked(table, place)
    if other := next((key for key in options if key not in _KEYS_OF_A_BASELINE), None):
        raise UsageError(f"{place}: '{other}' cannot be set for one baseline. Set it for the whole case.")
    with _errors_at(place):
        return Against(baseline, Settings().updated(options).without(*overrides.given))


def _cases(
    table: dict[str, Any], overrides: Settings, baselines: list[Against] | None, matching: Matching, place: str
) -> list[Entry]:
    name, patterns, _, *sides, fetch, replaces = (table.pop(key, None) for key in _OWN_KEYS)
    patterns = [patterns] if isinstance(patterns, str) else patterns
    if not patterns or not isinstance(patterns, list) or not all(isinstance(each, str) and each for each in patterns):
        raise UsageError(f'{place} needs model = "PATH", or a pattern such as "models/*.onnx".')
    if not isinstance(name, str | None):
        raise UsageError(f"{place}: the name is text, in quotes.")
    with _errors_at(place):
        settings = Settings().updated(table).overridden_by(overrides)
        before, after = map(_side_options, sides)
    matched = {each: [each] if each.startswith(SCHEMES) else matching(each) for each in patterns}
    models = {model: not found for each, found in matched.items() for model in found or [each]}
    several = len(models) > 1 or any(glob.has_magic(each) for each in patterns)
    if fetch is not None and not (isinstance(fetch, str) and fetch.strip() and all(map(is_plain_path, patterns))):
        raise UsageError(
            f"{place}: fetch is a command in quotes, and its model is a path inside the repository, without wildcards."
        )
    if replaces is not None and (several or not isinstance(replaces, str | bool) or replaces is True):
        raise UsageError(f"{place}: replaces is an earlier model's path, or false. It needs a [[case]] with one model.")
    return [
        Entry(
            f"{name}: {model}" if name and several else name or model,
            model,
            settings,
            tuple(baselines or ()),
            baselines is None,
            before,
            after,
            missing,
            tuple(each for each in patterns if glob.has_magic(each) and not each.startswith(SCHEMES)),
            fetch or "",
            True if replaces is None else replaces,
        )
        for model, missing in models.items()
    ]


def _side_options(table: object) -> Settings:
    if not isinstance(table, dict | None):
        raise UsageError("baseline-options and candidate-options are tables, as in { threads = 2 }.")
    side = Settings().updated(table or {})
    side.refuse_others(SIDE_KEYS | {"postprocess"}, "one side")
    return side


def side_from_command_line(options: dict[str, object]) -> Settings:
    """Cases run in the gate file's folder, but an environment that the user has typed starts from the current one."""
    side = _side_options(options)
    if (python := side.session.python) and Path(python).exists():
        return side.updated({"python": Path(python).absolute()})
    return side
