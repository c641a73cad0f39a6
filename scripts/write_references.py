"""Rewrites what follows from the declarations: the options' types and page, the schema and the picture.

python scripts/write_references.py [--picture]
"""

import io
import json
import re
import shlex
import sys
from pathlib import Path

import click

import execnet_bench
from execnet_bench import settings
from execnet_bench.api.pool_model import POOL_KEYS
from execnet_bench.cli.main import COMMANDS
from execnet_bench.cli.main import execnet as group
from execnet_bench.results.file_format import json_schema

DOCS = Path(__file__).parents[1] / "docs"


_TYPES_HEAD = '''"""The options of each function of the API, for editors and type checkers.

scripts/write_references.py writes this file from the declarations in settings.py.
"""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, TypedDict

File = str | os.PathLike[str]
Several = File | float | Sequence[File | float] | Mapping[str, object]
'''
_SPECIAL_TYPES = {
    "input-tensor-data": "Any",
    "expect": "Any",
    "inputs": "str | Callable[[], Any]",
    "postprocess": "str | Callable[[Any, Any], Any]",
}
_KEYS_BY_FUNCTION = {
    "Run": settings.RUN_KEYS,
    "Measure": settings.BENCH_KEYS,
    "Compare": settings.COMPARE_KEYS,
    "Gate": settings.GATE_KEYS,
    "Sweep": settings.SWEEP_KEYS,
    "Optimize": settings.OPTIMIZE_KEYS,
    "Profile": settings.PROFILE_KEYS,
    "Inspect": settings.INSPECT_KEYS,
    "Pool": POOL_KEYS,
}


def _type_of(declared: settings.Declaration) -> str:
    metavar = declared.option.metavar
    if declared.key in _SPECIAL_TYPES:
        return _SPECIAL_TYPES[declared.key]
    if declared.is_switch:
        return "bool"
    if declared.repeats:
        return "Several"
    if "|" in metavar and metavar.islower():
        return f"Literal[{json.dumps(metavar.split('|'))[1:-1]}]"
    by_metavar = {"N": "int", "K": "int", "TIME": "str", "TEXT": "str", "DIM": "str", "SIZE": "int | str"}
    return "File" if metavar in ("FILE", "DIR", "PATH") else by_metavar.get(metavar, "float | str")


def option_types() -> str:
    """Options that the same functions take share a class, so that each is written once."""
    groups: dict[tuple[str, ...], list[str]] = {}
    for key, declared in settings.DECLARATIONS.items():
        users = tuple(name for name, keys in _KEYS_BY_FUNCTION.items() if key in keys)
        names = filter(None, (declared.field, declared.option.alias))
        groups.setdefault(users, []).extend(f"    {name}: {_type_of(declared)} | None\n" for name in names)
    text = _TYPES_HEAD
    for users, fields in groups.items():
        text += f"\n\nclass _{''.join(users)}(TypedDict, total=False):\n{''.join(fields)}"
    for name in _KEYS_BY_FUNCTION:
        bases = "".join(f"    _{''.join(users)},\n" for users in groups if name in users)
        text += f"\n\nclass {name}Options(\n{bases}):\n    pass\n"
    return text


_OPTIONS_HEAD = """# Options

This page lists every option, with the commands that take it. `execnet COMMAND --help-all` prints the same for one
command. `execnet armnn --help` lists those of `armnn`. A time needs a unit, such as `500ms`, `10s` or `2min`.

<!-- scripts/write_references.py writes this page. -->
"""


def options_page() -> str:
    topics: dict[str, dict[tuple[str, str], list[str]]] = {}
    for name in COMMANDS:
        if name == "armnn":
            continue
        command = group.get_command(None, name)
        for title, records in command.sections(click.Context(command)).items():
            for record in records:
                if not record[0].startswith(("--help", "-h,")):
                    topics.setdefault(title, {}).setdefault(record, []).append(name)
    text = _OPTIONS_HEAD
    for title, options in sorted(topics.items(), key=lambda topic: topic[0] == "Reports"):
        text += f"\n## {title}\n\n| Option | Meaning | Commands |\n|---|---|---|\n"
        for (spelling, meaning), users in options.items():
            cells = (f"`{spelling}`", meaning.replace("*", r"\*"), ", ".join(users))
            text += "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |\n"
    return text


def write_picture() -> None:
    from rich.console import Console

    from execnet_bench.report import document, terminal

    console = Console(record=True, width=104, file=io.StringIO(), force_terminal=True, highlight=False, markup=False)
    command = ["execnet", "run", "example:encoder", "-P", "2", "-I", "6", "-N"]
    result = execnet_bench.run("example:encoder", workers=2, iterations=6, do_not_print_output=True)
    console.print(f"$ {shlex.join(command)}", style="bold")
    terminal.show(document.blocks(result, short=True), console)
    # Without the web fonts that rich would fetch.
    (DOCS / "run.svg").write_text(re.sub(r"@font-face \{.*?\}", "", console.export_svg(title=""), flags=re.S), "utf-8")


if __name__ == "__main__":
    (DOCS / "result.schema.json").write_text(json.dumps(json_schema(), indent=1) + "\n", "utf-8")
    (DOCS.parent / "execnet/api/option_types.pyi").write_text(option_types(), "utf-8")
    (DOCS / "options.md").write_text(options_page(), "utf-8")
    if "--picture" in sys.argv:
        write_picture()
