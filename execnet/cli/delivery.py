"""From a command's work to its files, its printed report and its exit code."""

import os
import sys
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ..report.exports import EXPORTS, refuse_replacing
from ..support import files, interrupts, startup, system
from ..support.errors import EXIT_CANNOT_RUN, ModelError, UsageError
from . import streams
from .report_files import ReportFiles

if TYPE_CHECKING:
    from ..report.blocks import Block
    from ..results.records import Run
    from ..results.result import Result


@startup.importing()
def api() -> Any:
    """The heavy imports, made only once there is work to do."""
    system.import_numpy_without_threads()
    from ..api import commands

    return commands


def show(blocks: Iterable["Block"], form: str | None) -> None:
    if form == "markdown":
        from ..report import markdown

        streams.write_lines(markdown.lines(blocks))
    elif form is None and sys.stdout.isatty():
        from ..report import terminal

        with streams.writing():
            terminal.show(blocks)
    else:
        from ..report import plain

        streams.write_lines(plain.lines(blocks))


class Delivery:
    """Made before the work, so that a path that cannot be written is refused at once."""

    def __init__(self, flags: dict[str, Any], sources: Sequence[str] = (), *, lists_rows: bool = False) -> None:
        """With `lists_rows`, the work prints its own rows, and nothing else goes to stdout."""
        self._flags, self._lists_rows = flags, lists_rows
        self._reports: ReportFiles = click.get_current_context().obj
        targets = {name: flags.get(name.replace("-", "_")) for name in EXPORTS}
        self._files = {name: Path(path) for name, path in targets.items() if path not in (None, "-")}
        on_stdout = [f"--{name} -" for name, path in targets.items() if path == "-"]
        self._export_on_stdout = on_stdout[0][2:-2] if on_stdout else "json" if flags["format"] == "json" else None
        if flags["format"] and not (flags["format"] == "json" and targets["json"] == "-"):
            on_stdout.append(f"--format {flags['format']}")
        if flags.get("print"):
            on_stdout.append(f"--print {flags['print'][0]}")
        if len(on_stdout) > 1:
            raise UsageError(f"{on_stdout[0]} and {on_stdout[1]} both want stdout. Leave one out.")
        for path in self._files.values():
            files.check_writable(path)
        self._outputs = [(f"--{name}", path) for name, path in self._files.items()]
        files.refuse_overwriting(self._outputs, (Path(source) for source in sources if os.path.isfile(source)))
        for name, path in self._files.items():
            refuse_replacing(name, path)
        if targets["html"]:
            from ..report.html import require_libraries

            require_libraries()

    @property
    def writes_files(self) -> bool:
        return bool(self._files)

    def carry_out(self, work: Callable[[], "Result"]) -> int:
        # Rows that reach a terminal, also through jq, would be mixed up with the bar.
        has_bar = not self._lists_rows or streams.goes_to_a_file()
        try:
            with streams.progress_bar(wanted=has_bar), files.announcing(self._outputs):
                result = work()
        except KeyboardInterrupt as interruption:
            if (result := getattr(interruption, "result", None)) is None:  # type: ignore[assignment]
                raise
        except ModelError as error:
            interrupts.check()
            result = self._reports.without_figures(error)
        if not (result.complete or result.errors or result.runs or result.comparisons or result.optimization):
            raise KeyboardInterrupt  # there is nothing to print
        return self.deliver(result)

    def deliver(self, result: "Result") -> int:
        """Files first: they must be whole whatever becomes of the printing."""
        with interrupts.deferred():
            unwritten = self._reports.deliver(self._files, result)
        has_content = result.runs or result.comparisons or result.sweep or result.cases or result.shard
        if (has_content or result.optimization or self._export_on_stdout) and not self._lists_rows:
            self._print(result)
        self._remark(result)
        for error in unwritten:
            streams.complain("Error", str(error))
        if interrupts.received() is not None:
            if self._lists_rows:  # there is no report that would say so
                streams.complain("Warning", "Interrupted.")
            return interrupts.exit_code()
        return EXIT_CANNOT_RUN if unwritten else result.exit_code

    def _print(self, result: "Result") -> None:
        from ..report import document

        form = self._flags["format"]
        if self._export_on_stdout:
            streams.write_utf8(EXPORTS[self._export_on_stdout].text(result))
        elif metrics := self._flags.get("print"):
            found = [(metric, value) for run in result.runs for metric in metrics for value in _values(run, metric)]
            values = [value for _, value in found]
            if None in values and not result.exit_code:
                metric = found[values.index(None)][0]
                raise UsageError(f"--print {metric}: that was not measured. Choose another metric.")
            streams.write_lines(f"{value:.6f}".rstrip("0").rstrip(".") for value in values if value is not None)
        elif form == "csv":
            from ..report.csv_tables import main_table

            streams.write(main_table(_shareable(result)))
        else:
            is_page, short = form == "markdown", form is None and sys.stdout.isatty()
            brief = interrupts.received() is not None or (result.is_gate and short)
            shown = _shareable(result) if is_page else result
            show(
                document.blocks(shown, is_page=is_page, brief=brief, short=short, verbose=self._flags["verbose"]), form
            )

    def _remark(self, result: "Result") -> None:
        from ..report import warnings

        if self._flags.get("runtime_stats") and result.runs:
            from ..report import plain, runs

            for line in plain.lines([runs.phases(result.runs)]):
                streams.note(line)
        if self._lists_rows and sys.stderr.isatty():  # the rows do not say what was done to the data
            from ..report import blocks, runs

            for _, source in runs.given_data(result.runs):
                streams.note(f"Input: {blocks.printable(source)}")
        for warning in warnings.merged(result):
            streams.complain("Warning", warning)
        if self._export_on_stdout or self._flags.get("print") or self._flags["format"] in ("csv", "jsonl"):
            for check in (each for each in result.checks if not each.held):
                streams.complain("Failed", f"{check.run}: {check.check}: {check.detail}")
        for problem in result.errors:
            streams.explain(
                result.labelled(problem.run, problem.message),
                problem.failure,
                verbose=self._flags["verbose"],
            )


def _shareable(result: "Result") -> "Result":
    from ..results.privacy import shareable

    return shareable(result)


def _values(run: "Run", metric: str) -> list[float | None]:
    """A language model's metrics have one for each length of prompt."""
    prompts = run.generation.prompts if run.generation else []
    return [each.values[metric] for each in prompts if metric in each.values] or [run.metric(metric)]


def deliver_findings(found: Any, draw: Callable[[Any], Iterable["Block"]], flags: dict[str, Any]) -> None:
    import msgspec

    from ..results.privacy import shareable_findings

    shared = shareable_findings(found)
    text = msgspec.json.format(msgspec.json.encode(shared)).decode() + "\n"
    if flags["json"] not in (None, "-"):
        refuse_replacing("json", Path(flags["json"]))
        files.write_text(Path(flags["json"]), text)
    if flags["json"] == "-" or flags["format"] == "json":
        streams.write_utf8([text])
    else:
        show(draw(shared if flags["format"] == "markdown" else found), flags["format"])
