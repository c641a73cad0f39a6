"""One self-contained page: no script, and nothing fetched."""

import importlib.util
import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from msgspec.structs import asdict

from ..results.result import Result
from ..support.errors import missing_extra
from . import document
from .blocks import Block, Lines, Picture, Table, printable, tone_of, unfolded

_MAX_ROWS = 500
_MAX_LINE = 2000
_FOLDED_ABOVE = 20


def require_libraries() -> None:
    if not all(importlib.util.find_spec(name) for name in ("jinja2", "matplotlib")):
        raise missing_extra("--html", "html", "jinja2 matplotlib")


def html(result: Result) -> Iterator[str]:
    require_libraries()
    import jinja2

    def text(value: Any) -> Any:
        return value if hasattr(value, "__html__") or not isinstance(value, str) else printable(value)

    templates = jinja2.Environment(autoescape=True, finalize=text, trim_blocks=True, lstrip_blocks=True)
    page = templates.from_string(Path(__file__).with_name("page.html.jinja").read_text("utf-8"))
    blocks = [_prepared(block) for block in unfolded(document.blocks(result, is_page=True))]
    names = ", ".join(run.name for run in result.runs[:3]) if not (result.cases or result.sweep) else ""
    return page.generate(
        blocks=blocks, title=f"execnet {result.kind}", names=names, tone_of=tone_of, folded_above=_FOLDED_ABOVE
    )


def _prepared(block: Block) -> dict[str, Any]:
    fields = {"type": type(block).__name__} | asdict(block)
    if isinstance(block, Table | Lines):
        kept = list(itertools.islice(block.rows if isinstance(block, Table) else block.lines, _MAX_ROWS + 1))
        shown = [each[:_MAX_LINE] for each in kept[:_MAX_ROWS]]
        return fields | {"rows": shown, "cut": len(kept) > _MAX_ROWS}
    if isinstance(block, Picture):
        from .charts import charts

        return fields | {"charts": charts(block)}
    return fields
