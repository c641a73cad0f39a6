"""Rewrites what the docs take from the code: the result schema, the armnn table and the README's picture.

python scripts/write_references.py [--picture]
"""

import io
import json
import re
import shlex
import sys
from pathlib import Path

import execnet_bench
from execnet_bench.armnn.command_line import FLAGS
from execnet_bench.results import json_schema

DOCS = Path(__file__).parents[1] / "docs"


def write_armnn_table() -> None:
    rows = "".join(
        f"| `{f'-{flag.short} ' if flag.short else ''}--{flag.long}` | {flag.treatment} | {flag.meaning} |\n"
        for flag in FLAGS.values()
    )
    page = DOCS / "armnn.md"
    page.write_text(re.sub(r"(^\| `-.*\n)+", lambda _: rows, page.read_text("utf-8"), flags=re.M), "utf-8")


def write_picture() -> None:
    from rich.console import Console

    from execnet_bench.report import document, terminal

    console = Console(record=True, width=104, file=io.StringIO(), force_terminal=True, highlight=False, markup=False)
    command = ["execnet", "run", "example:encoder", "-P", "2", "-I", "6", "-N"]
    result = execnet_bench.run("example:encoder", workers=2, iterations=6, do_not_print_output=True)
    console.print(f"$ {shlex.join(command)}", style="bold")
    terminal.show(document.blocks(result), console)
    # Without the web fonts that rich would fetch.
    (DOCS / "run.svg").write_text(re.sub(r"@font-face \{.*?\}", "", console.export_svg(title=""), flags=re.S), "utf-8")


if __name__ == "__main__":
    (DOCS / "result.schema.json").write_text(json.dumps(json_schema(), indent=1) + "\n", "utf-8")
    write_armnn_table()
    if "--picture" in sys.argv:
        write_picture()
