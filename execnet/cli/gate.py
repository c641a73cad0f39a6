"""execnet gate"""

import re
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from ..report.blocks import printable
from ..settings import GATE_KEYS, Settings, parse_assignments
from ..support.errors import UsageError
from . import streams
from .delivery import Delivery, api
from .flags import Flag, Values, command_for, reporting

if TYPE_CHECKING:
    from ..results.result import Result

_NEED_EVERY_CASE_TIMED = ("time_unchanged", "bencher", "github_benchmark", "github_benchmark_throughput")


@command_for(
    GATE_KEYS,
    Flag(["--init"], is_flag=True, help="Write a starting execnet.toml for the models that are named."),
    Flag(["--requirements"], is_flag=True, help="Print what pip must install for the cases, and run nothing."),
    Flag(["--against"], metavar="REF|DIR", help="The baseline: a git commit, or a folder of earlier models."),
    Flag(["--only"], multiple=True, metavar="NAME", help="Run only this case, or those that this pattern matches."),
    Flag(["--accept"], metavar="NAME", help="Measure this case, and record in the file that its change is intended."),
    Flag(["--reason"], metavar="TEXT", help="Why the change is intended. It is shown in every report."),
    Flag(["--baseline"], multiple=True, metavar="KEY=VALUE", help="An option for the baselines, such as python=ENV."),
    Flag(["--calibrate"], is_flag=True, help="Compare each model with itself, to find the smallest usable tolerance."),
    Flag(["--time-unchanged"], is_flag=True, help="Time the unchanged cases too, to compare the saved result later."),
    Flag(["--case-timeout"], metavar="TIME", help="Fail a case that takes longer than this. [default: 15min]"),
    Flag(["--shard"], metavar="I/N", help="Run part I of N of the cases. 'execnet report' merges the parts."),
    Flag(["--cluster"], metavar="ADDRESS", help="Run the cases on this Dask scheduler's workers."),
    *reporting(without=("csv", "trace")),
    operands="[FILE | --init MODELS]",
    common="--init --against --only --accept --reason --metric --tolerance --min-cosine --strict --markdown --json",
    examples="""
        execnet gate --init models/*.onnx
        execnet gate
        execnet gate --against origin/main --junit gate.xml
        execnet gate --accept model.onnx --reason 'The larger input improves recall'
    """,
)
def gate(operands: list[str], options: Values, flags: Values) -> int:
    """Compare each of your models with its baseline, and exit 1 if one has become worse.

    Each model is a case in execnet.toml, or in [tool.execnet] of pyproject.toml. Flags override that file.
    """
    if flags["requirements"] and not flags["init"]:
        return _print_requirements(operands, [*options, *(name for name, value in flags.items() if value)])
    if flags.pop("init"):
        return _init(operands, options, flags)
    run_gate = api().gate
    from ..runtimes import model_suffixes

    if len(operands) > 1 or any(each.endswith(model_suffixes()) for each in operands):
        raise UsageError("gate takes one gate file. To start one for some models: execnet gate --init MODEL...")
    shard = re.fullmatch(r"([0-9]{1,9})/([0-9]{1,9})", flags["shard"] or "")
    if flags["shard"] is not None and not shard:
        raise UsageError("--shard takes I/N with I from 1 to N, as in 2/4.")
    own = {
        name: flags[name] for name in ("against", "only", "accept", "reason", "calibrate", "cluster", "case_timeout")
    }
    own["baseline"] = parse_assignments(flags["baseline"], "--baseline")
    if not sys.stderr.isatty():  # a terminal has the progress bar
        own["on_case"] = _log_case
    own["shard"] = (int(shard[1]), int(shard[2])) if shard else None
    own["time_unchanged"] = any(flags[name] for name in _NEED_EVERY_CASE_TIMED)
    code = Delivery(flags, operands).carry_out(lambda: run_gate(*operands, **own, **options))
    if flags["accept"] and code == 0:
        streams.note("The change is recorded in the gate file. Commit that file together with the model.")
    return code


def _log_case(result: "Result", ended: int, count: int) -> None:
    from ..report.summary import case_line

    streams.note(printable(f"[{ended}/{count}] {case_line(result)}"))


def _print_requirements(operands: list[str], given: list[str]) -> int:
    if len(operands) > 1 or set(given) - {"requirements", "verbose"}:
        raise UsageError("--requirements takes one gate file, and no other option.")
    from ..gating.requirements import requirements

    streams.write_lines(requirements(Path(operands[0]) if operands else None))
    return 0


def _init(models: list[str], options: Values, flags: Values) -> int:
    if other := next((name for name, value in flags.items() if value and name not in ("verbose", "against")), None):
        raise UsageError(f"--init only writes a file, so --{other.replace('_', '-')} would do nothing. Leave it out.")
    api()
    from ..gating.gate_file import DEFAULT_NAME
    from ..gating.gate_init import write_starting_file

    baseline, notices = write_starting_file(Path(DEFAULT_NAME), models, Settings().updated(options), flags["against"])
    for each in notices:
        streams.complain("Warning", f"{each.case}: {each.text}" if each.case else each.text)
    streams.write_lines([printable(f"Wrote {DEFAULT_NAME}. {baseline} Commit the file, and run: execnet gate")])
    return 0
