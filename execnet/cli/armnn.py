"""execnet armnn"""

import click

from ..armnn import command_line
from ..report.blocks import printable
from ..support.errors import ExecnetError, UsageError, presentable
from . import streams
from .delivery import api


class _Verbatim(click.Command):
    """The words are ExecuteNetwork's to parse, not click's."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        ctx.params["words"] = args
        return []


@click.command("armnn", cls=_Verbatim)
def command(words: list[str]) -> int:
    """As the original does, it says everything on stdout and exits 0 or 1."""
    try:
        return _execute(command_line.parse(words or ["--help"]))
    except Exception as error:
        known = presentable(error)
        try:
            streams.write_lines([printable(f"Fatal: {known}")])
        except ExecnetError:
            streams.complain("Error", str(known))
        return 1


def _execute(given: command_line.Given) -> int:
    api()
    from ..armnn import backends, tflite
    from ..armnn.execution import Execution

    if "help" in given:
        streams.write_lines(command_line.help_lines(list(backends.known())))
        return 0
    if missing := [name for name in ("compute", "model-path") if not given.get(name)]:
        streams.write_lines(f"Error: The program option '{name}' is mandatory but wasn't provided." for name in missing)
        raise UsageError("Some required arguments are missing")
    streams.write_lines(map(printable, list(command_line.remarks(given, is_tflite=tflite.is_tflite(given)))))
    return Execution(given, streams.write_lines).carry_out()
