"""Finds the command, and turns every ending into its message and exit code."""

import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import click

from ..support import interrupts, startup
from ..support.errors import ExecnetError, UsageError, presentable, suggestion
from ..version import __version__
from . import streams

if TYPE_CHECKING:
    from .report_files import ReportFiles

COMMANDS = {
    "run": "Run a model, and print each inference's times and outputs.",
    "bench": "Measure a model's latency, throughput and memory.",
    "compare": "Find out which model is faster, or which commit made one slower.",
    "gate": "Fail a CI job if a change makes a model slower or less accurate.",
    "sweep": "Find the fastest settings for a model.",
    "optimize": "Make a faster version of a model that keeps its answers.",
    "profile": "Show which operators and nodes take the time.",
    "record": "Record a Python application's calls of models, to replay them.",
    "inspect": "Show a model's inputs, outputs and operators.",
    "report": "Show, merge or convert saved results.",
    "doctor": "Show what this machine can run, and how noisy it is.",
    "armnn": "Run a model with the command line of Arm NN's ExecuteNetwork.",
}
JOBS = {
    "Run and measure a model": ("run", "bench", "record"),
    "Catch a slowdown": ("compare", "gate"),
    "Make a model faster": ("profile", "sweep", "optimize"),
    "Look at a model, a result or this machine": ("inspect", "report", "doctor"),
    "Move from another tool": ("armnn",),
}
"""How --help groups the commands."""


class _Commands(click.Group):
    """The commands are imported only when one is called, which keeps --help and --version quick."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    @startup.importing()
    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name == "armnn":
            from .armnn import command

            return command
        if cmd_name == "record":
            from .record import record

            return record()
        if cmd_name == "gate":
            from .gate import gate

            return gate()
        from . import commands

        return getattr(commands, cmd_name)() if cmd_name in COMMANDS else None

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, COMMANDS))  # so that the groups line up
        for job, names in JOBS.items():
            with formatter.section(job):
                formatter.write_dl([(name.ljust(width), COMMANDS[name]) for name in names if name in COMMANDS])


@click.group(
    cls=_Commands,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    epilog="""\b
Examples:
  execnet example:digits -d example:digit-7.txt --top-k 3
  execnet bench model.onnx
  execnet compare old.onnx new.onnx

A model is a path, example:NAME, hf:OWNER/REPO/FILE, git:REF:PATH or FILE.py:FUNCTION.
'execnet COMMAND --help' shows a command's common options, and --help-all shows them all.""",
)
@click.version_option(__version__, message="execnet %(version)s")
def execnet() -> None:
    """Benchmark .onnx models on ONNX Runtime, and .tflite models on LiteRT. The default command is 'run'."""


def _with_command(arguments: list[str]) -> list[str]:
    if not arguments:
        return ["--help"]
    first = arguments[0]
    if first in (*COMMANDS, "-h", "--help", "--version"):
        return arguments
    if first.isalpha() and not os.path.exists(first):
        raise click.UsageError(f"There is no command or model '{first}'. {suggestion(first, COMMANDS)}")
    return ["run", *arguments]


def _reports_of(arguments: Sequence[str]) -> "ReportFiles | None":
    if not arguments or arguments[0] in ("-h", "--help", "--version"):
        return None
    from .report_files import ReportFiles

    return ReportFiles(arguments[0] if arguments[0] in COMMANDS else "run", arguments)


def invoke(arguments: Sequence[str]) -> int:
    """Run one command line, and return its exit code."""
    reports: ReportFiles | None = None
    known: ExecnetError | None = None
    try:
        if reports := _reports_of(arguments):
            reports.begin()
        interrupts.stop_deferring()
        code = execnet.main(_with_command(list(arguments)), "execnet", standalone_mode=False, obj=reports)
        streams.flush()
        return int(code or 0)
    except click.ClickException as error:
        command = getattr(getattr(error, "ctx", None), "command_path", "execnet")
        known = UsageError(f"{error.format_message()} See: {command} --help")
    except (KeyboardInterrupt, Exception) as error:
        # Inside an import, a signal can surface as any error.
        if not isinstance(error, (KeyboardInterrupt, click.Abort)) and interrupts.received() is None:
            known = presentable(error)
    if reports:
        with suppress(Exception):  # the reports already say "unfinished", and the first error is the one to show
            reports.end_early(known)
    if known is None:
        streams.complain("Warning", "Interrupted.")
        return interrupts.exit_code()
    streams.explain(str(known), known.failure, verbose="--verbose" in arguments)
    return known.exit_code


def invoke_as_program() -> int:
    streams.prepare()
    if Path(sys.argv[0]).stem == "ExecuteNetwork":
        return invoke(["armnn", *sys.argv[1:]])
    return invoke(sys.argv[1:])
