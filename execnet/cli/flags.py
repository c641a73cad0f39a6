"""click commands whose options come from settings.py, and whose help is grouped by topic."""

import copy
import os
from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import Any

import click

from ..report.exports import EXPORTS
from ..settings import DECLARATIONS, TOPICS, Declaration, is_option
from ..support import system
from ..support.errors import UsageError
from . import data_words

_TITLES = {name: topic.__doc__ for name, topic in TOPICS.items()}
_REPORTING = "Reports"
Values = dict[str, Any]
Function = Callable[[list[str], Values, Values], int]
"""It gets a command's operands, the settings that were given, and its other flags. It returns the exit code."""


class Flag(click.Option):
    def __init__(self, names: Sequence[str], section: str = "Options", **details: Any) -> None:
        self.section = section
        super().__init__(names, shell_complete=_completer(details.get("metavar") or ""), **details)

    def with_one_long_name(self) -> "Flag":
        """For the short help. Of several long names, the last is the alias that most people use."""
        brief = copy.copy(self)
        longs = [name for name in self.opts if name.startswith("--")]
        brief.opts = [name for name in self.opts if name not in longs[:-1]]
        return brief


def _completer(metavar: str) -> Callable[..., list[Any]] | None:
    if "|" in metavar and metavar.islower():
        return lambda _ctx, _param, typed: [word for word in metavar.split("|") if word.startswith(typed)]
    return _files if any(word in metavar for word in ("FILE", "PATH", "DIR", "LIB", "MODEL")) else None


def _files(_ctx: object, _param: object, typed: str) -> list[Any]:
    from click.shell_completion import CompletionItem

    return [CompletionItem(typed, type="file")]


class Command(click.Command):
    common: Sequence[str] = ()
    """The flags that --help shows, in order. If there are none, it shows them all."""

    def sections(self, ctx: click.Context) -> dict[str, list[tuple[str, str]]]:
        """Every option's spelling and help, by topic."""
        sections: dict[str, list[tuple[str, str]]] = {"Options": []}
        for parameter in self.get_params(ctx):
            if isinstance(parameter, click.Option) and (record := parameter.get_help_record(ctx)):
                sections.setdefault(getattr(parameter, "section", "Options"), []).append(record)
        return sections

    def _common_section(self, ctx: click.Context) -> dict[str, list[tuple[str, str]]]:
        by_flag = {flag: each for each in self.params if isinstance(each, Flag) for flag in each.opts}
        records = [by_flag[flag].with_one_long_name().get_help_record(ctx) for flag in (*self.common, "--help-all")]
        return {"Common options": [record for record in records if record]}

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        is_short = self.common and not ctx.meta.get("help_all")
        sections = self._common_section(ctx) if is_short else self.sections(ctx)
        for title, records in sections.items():
            with formatter.section(title):
                formatter.write_dl(records, col_max=22 if is_short else 34)

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        options = [each for each in self.params if isinstance(each, click.Option)]
        with_values = {flag for each in options if not each.is_flag for flag in each.opts}
        # The usage line has brackets around operands that may be left out.
        needs_operand = any(
            isinstance(each, click.Argument) and (each.metavar or "[")[0] != "[" for each in self.params
        )
        try:
            return super().parse_args(ctx, data_words.gathered(args, with_values, needs_operand=needs_operand))
        except click.NoSuchOption as error:
            shorts = {each.option.short for each in DECLARATIONS.values()}
            if (error.option_name.startswith("--") and is_option(error.option_name)) or error.option_name in shorts:
                raise click.UsageError(f"{error.option_name} is not an option of {self.name}.", ctx) from None
            raise


def _show_all_help(ctx: click.Context, _parameter: click.Parameter, is_given: bool) -> None:
    if is_given and not ctx.resilient_parsing:
        ctx.meta["help_all"] = True
        click.echo(ctx.get_help())
        ctx.exit()


def _flag(declared: Declaration) -> Flag:
    option = declared.option
    names = [f"--{declared.key}"]
    if declared.is_switch and declared.default is None:
        names = [f"--{declared.key}/--no-{declared.key}"]
    names += [name for name in (option.short, option.alias and f"--{option.alias}") if name]
    text = option.help
    if declared.default and not declared.is_switch:
        text += f" [default: {option.show(declared.default)}]"
    flag = partial(Flag, [*names, declared.field], _TITLES[declared.topic] or "", help=text)
    if declared.is_switch:
        return flag(is_flag=True, default=None)
    return flag(metavar=option.metavar, multiple=True, callback=None if declared.repeats else _only_value)


def _only_value(_ctx: click.Context, flag: click.Parameter, values: tuple[str, ...]) -> str | None:
    """click would keep the last one, and drop the others without a word."""
    if len(set(values)) > 1:
        raise UsageError(f"{flag.opts[0]} is given twice, with different values. Give one of them.")
    return values[0] if values else None


_RESULT_REPORTING = (
    Flag(
        ["--format"],
        _REPORTING,
        type=click.Choice(("plain", "markdown", "csv", "json")),
        help="The format of the printed report. [default: tables on a terminal, and plain elsewhere]",
    ),
    *(Flag([f"--{name}"], _REPORTING, metavar="FILE", help=export.help) for name, export in EXPORTS.items()),
    Flag(["--runtime-stats"], _REPORTING, is_flag=True, help="Print time and memory for each phase, on stderr."),
    Flag(["--verbose"], _REPORTING, is_flag=True, help="Show every detail of a comparison, and of an error."),
)
_MODEL_PATH = Flag(["--model-path", "-m"], multiple=True, metavar="MODEL", help="Another way to name a model.")
_HELP_ALL = Flag(
    ["--help-all"],
    is_flag=True,
    is_eager=True,
    expose_value=False,
    callback=_show_all_help,
    help="Show every option of this command.",
)
FINDINGS_REPORTING = (
    Flag(["--format"], _REPORTING, type=click.Choice(("plain", "markdown", "json")), help="The printed format."),
    Flag(["--json"], _REPORTING, metavar="FILE", help="Save the report as JSON. With '-', print only that JSON."),
    Flag(["--verbose"], _REPORTING, is_flag=True, help="Show all that is known about an error."),
)


def reporting(*, without: Collection[str] = ()) -> list[Flag]:
    return [flag for flag in _RESULT_REPORTING if flag.opts[0].removeprefix("--") not in without]


def command_for(
    keys: Collection[str], *own: Flag, operands: str = "MODEL...", common: str = "", examples: str
) -> Callable[[Function], Callable[[], Command]]:
    """Turns a function into one that builds its command, so that only the command that is called costs any time."""

    def build(function: Function) -> Command:
        declared = [each for each in DECLARATIONS.values() if each.key in keys]

        def callback(**values: Any) -> int:
            given = {each.key: values.pop(each.field) for each in declared}
            options = {key: value for key, value in given.items() if value not in (None, ())}
            for key in options.keys() & {"input-tensor-data", "expect"}:
                options[key] = tuple(map(data_words.parted, options[key]))
            return function(_expanded([*values.pop("model_path", ()), *values.pop("operands", ())]), options, values)

        parameters: list[click.Parameter] = []
        if operands:
            parameters.append(click.Argument(["operands"], nargs=-1, metavar=operands, shell_complete=_files))
        if operands.startswith("MODEL"):
            parameters.append(_MODEL_PATH)
        parameters += [*map(_flag, declared), *own, _HELP_ALL]
        epilog = "\b\nExamples:\n" + "\n".join(f"  {line.strip()}" for line in examples.strip().split("\n"))
        command = Command(function.__name__, callback=callback, params=parameters, help=function.__doc__, epilog=epilog)
        command.common = common.split()
        return command

    return lambda function: partial(build, function)


def _expanded(operands: list[str]) -> list[str]:
    """Windows' shells leave patterns such as *.onnx to the program."""
    if not system.WINDOWS:
        return operands
    import glob

    paths = []
    for operand in operands:
        matches = [] if os.path.exists(operand) else sorted(glob.glob(operand))
        paths += matches or [operand]
    return paths


def one_model(operands: Sequence[str], command: str) -> str:
    if len(operands) != 1:
        raise UsageError(f"{command} takes one model, as in: execnet {command} model.onnx")
    return operands[0]
