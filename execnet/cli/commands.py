"""Each command's flags, and how it calls the API. What is heavy is imported only once there is work to do."""

import re
import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from .. import settings as keys
from ..metrics import GOALS, METRICS
from ..report.exports import EXPORTS
from ..settings import Settings, parse_assignments
from ..support import files
from ..support.errors import EXIT_CANNOT_RUN, UsageError
from ..support.units import counted
from . import streams
from .delivery import Delivery, api, deliver_findings
from .flags import FINDINGS_REPORTING, Flag, Values, command_for, one_model, reporting

if TYPE_CHECKING:
    from ..results.result import Result

_NEED_EVERY_CASE_TIMED = ("time_unchanged", "bencher", "github_benchmark", "github_benchmark_throughput")
PRINT = Flag(
    ["--print"],
    "Reports",
    type=click.Choice(tuple(METRICS)),
    multiple=True,
    metavar="METRIC",
    help="Print only this metric, for scripts. Repeat it for several. "
    f"Times are in ms and memory is in MB. Metrics: {', '.join(METRICS)}.",
)


@command_for(
    keys.RUN_KEYS,
    Flag(["-e", "--event-based-profiling", "profiled"], is_flag=True, help="Afterwards, profile some more runs."),
    *reporting(),
    common="-d -s --dim -I -P --simultaneous-iterations --threads -c -N --top-k --expect --prompt --json",
    examples="""
        execnet run example:digits -d example:digit-7.txt --top-k 3
        execnet run example:encoder -P 2 -I 8 -N
        execnet run example:encoder --simultaneous-iterations 4 --input-sets 4
        execnet run example:encoder example:digits -P 2 --priority high,low -N
    """,
)
def run(models: list[str], options: Values, flags: Values) -> int:
    """Run a model's inferences, alone or at once, and print their times and outputs."""
    return Delivery(flags, models).carry_out("run", lambda: api().run(*models, profiled=flags["profiled"], **options))


@command_for(
    keys.BENCH_KEYS,
    PRINT,
    *reporting(),
    common="-d --dim -P --threads -c --duration --rate --require --prompt-tokens --print --json",
    examples="""
        execnet bench example:encoder
        execnet bench example:encoder -P 2 --duration 2s --require 'p99<50ms'
        execnet bench example:encoder --rate 100 --duration 2s
        execnet bench example:digits --print p50
    """,
)
def bench(models: list[str], options: Values, flags: Values) -> int:
    """Measure latency, throughput and memory. By default, execnet chooses how long to measure."""
    return Delivery(flags, models).carry_out("bench", lambda: api().measure(*models, **options))


@command_for(
    keys.COMPARE_KEYS,
    Flag(["--baseline"], multiple=True, metavar="KEY=VALUE", help="Set an option for the baseline only."),
    Flag(["--candidate"], multiple=True, metavar="KEY=VALUE", help="Set an option for the candidates only."),
    *reporting(without=("csv", "trace")),
    operands="BASELINE CANDIDATE...",
    common="--metric --tolerance --budget --baseline --candidate -d --dim --threads --min-cosine --layers --json",
    examples="""
        execnet compare old.onnx new.onnx
        execnet compare git:main:model.onnx model.onnx --tolerance 5%
        execnet compare model.onnx --baseline threads=1 --candidate threads=2
        execnet compare before.json after.json
    """,
)
def compare(sides: list[str], options: Values, flags: Values) -> int:
    """Compare candidate models with a baseline model. The exit code is 1 if a candidate is slower."""
    own = {side: parse_assignments(flags[side], f"--{side}") for side in ("baseline", "candidate")}
    return Delivery(flags, sides).carry_out("compare", lambda: api().compare(*sides, **own, **options))


@command_for(
    keys.GATE_KEYS,
    Flag(["--init"], is_flag=True, help="Write a starting execnet.toml for the models that are named."),
    Flag(["--against"], metavar="REF|DIR", help="The baseline: a git commit, or a folder of earlier models."),
    Flag(["--only"], multiple=True, metavar="NAME", help="Run only this case, or those that this pattern matches."),
    Flag(["--accept"], metavar="NAME", help="Measure this case, and record in the file that its slowdown is intended."),
    Flag(["--reason"], metavar="TEXT", help="Why the slowdown is intended. It is shown in every report."),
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
    if flags.pop("init"):
        return _init_gate(operands, options, flags)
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
    code = Delivery(flags, operands).carry_out("gate", lambda: run_gate(*operands, **own, **options))
    if flags["accept"] and code == 0:
        streams.note("The slowdown is recorded in the gate file. Commit that file together with the model.")
    return code


def _log_case(result: "Result", ended: int, count: int) -> None:
    from ..report.blocks import printable
    from ..report.summary import case_line

    streams.note(printable(f"[{ended}/{count}] {case_line(result)}"))


def _init_gate(models: list[str], options: Values, flags: Values) -> int:
    if other := next((name for name, value in flags.items() if value and name != "verbose"), None):
        raise UsageError(f"--init only writes a file, so --{other.replace('_', '-')} would do nothing. Leave it out.")
    api()
    from ..gating.gate_file import DEFAULT_NAME
    from ..gating.gate_init import write_starting_file

    for warning in write_starting_file(Path(DEFAULT_NAME), models, Settings().updated(options)):
        streams.complain("Warning", warning)
    streams.write_lines([f"Wrote {DEFAULT_NAME}. Commit it, and run: execnet gate"])
    return 0


@command_for(
    keys.SWEEP_KEYS,
    Flag(
        ["--vary"],
        multiple=True,
        metavar="KEY=V1,V2",
        help="An option or dimension to vary. [default: threads and workers]",
    ),
    Flag(
        ["--goal"],
        default="latency",
        metavar="|".join(GOALS),
        help="What to optimize. [default: latency]",
    ),
    *reporting(without=("csv", "trace")),
    operands="MODEL",
    common="--vary --goal --require --budget -d --dim --items -c --json",
    examples="""
        execnet sweep model.onnx
        execnet sweep model.onnx --vary batch=1,4,16 --items batch --goal throughput
        execnet sweep model.onnx --goal rate --require 'p99<30ms'
    """,
)
def sweep(models: list[str], options: Values, flags: Values) -> int:
    """Compare several settings for one model, and report the best."""
    model, delivery = one_model(models, "sweep"), Delivery(flags, models)
    run_sweep = api().sweep
    from ..sweeping.variations import parse_variations

    variations = parse_variations(flags["vary"])
    return delivery.carry_out("sweep", lambda: run_sweep(model, variations, goal=flags["goal"], **options))


@command_for(
    keys.PROFILE_KEYS,
    *reporting(without=("csv", "junit", "bencher", "github-benchmark", "github-benchmark-throughput")),
    operands="MODEL [MODEL]",
    common="-d -s --dim -I --threads -c --trace --html --json",
    examples="""
        execnet profile example:encoder --trace trace.json
        execnet profile old.onnx new.onnx
    """,
)
def profile(models: list[str], options: Values, flags: Values) -> int:
    """Show the time that each operator and node takes. With two models, show what changed."""
    return Delivery(flags, models).carry_out("profile", lambda: api().profile(*models, **options))


@command_for(
    keys.INSPECT_KEYS,
    *FINDINGS_REPORTING,
    operands="MODEL",
    common="-d -s --dim --signature --format --json",
    examples="execnet inspect example:encoder",
)
def inspect(models: list[str], options: Values, flags: Values) -> int:
    """Show a model's inputs, outputs and operators, and what would be guessed for it."""
    with files.announcing([] if flags["json"] in (None, "-") else [("--json", Path(flags["json"]))]):
        found = api().inspect(one_model(models, "inspect"), **options)
    from ..report.findings import inspection

    deliver_findings(found, inspection(found), flags)
    return 0


@command_for(
    (),
    PRINT,
    *reporting(),
    operands="RESULT...",
    examples="""
        execnet report result.json --html result.html
        execnet report shard-1.json shard-2.json --junit gate.xml
    """,
)
def report(paths: list[str], _options: Values, flags: Values) -> int:
    """Show, merge or convert saved results. Exits as the command that saved them did."""
    if not paths:
        raise UsageError("Name a result that --json saved, as in: execnet report result.json")
    delivery = Delivery(flags, paths)
    from ..gating.merging import merge

    result = merge(paths)
    if not (result.runs or result.comparisons or result.sweep or result.cases or result.errors):
        raise UsageError(f"{', '.join(paths)} holds no run, and nothing was checked. Save it again with --json.")
    for name in (name for name, export in EXPORTS.items() if export.needs_samples and flags[name]):
        if not any(run.samples.id or (run.profile and name == "trace") for run in result.runs):
            raise UsageError(f"--{name} needs single inferences, which only results of run and bench hold.")
    untimed = [run.name for run in result.runs if result.cases and run.role != "baseline" and not run.summary]
    if untimed and any(flags[name] for name in ("print", "bencher", "github_benchmark", "github_benchmark_throughput")):
        result.case().notices.add(
            "untimed-cases",
            f"The gate did not time {counted(len(untimed), 'unchanged or new case')}, so there is no latency to report "
            "for them. Run it with --time-unchanged.",
        )
    return delivery.deliver(result)


@command_for((), *FINDINGS_REPORTING, operands="", examples="execnet doctor")
def doctor(_operands: list[str], _options: Values, flags: Values) -> int:
    """Show what this machine can run and how noisy it is, with what to do about each finding."""
    api()
    from ..inspecting.doctor import diagnose
    from ..report.findings import diagnosis

    found = diagnose()
    deliver_findings(found, diagnosis(found), flags)
    return 0 if found.can_run else EXIT_CANNOT_RUN
