"""The short commands: their flags, and their calls of the API. Heavy imports wait until there is work to do."""

from pathlib import Path

import click

from .. import settings as keys
from ..metrics import GOALS, GOALS_OF_OPTIMIZE, METRICS
from ..report.exports import EXPORTS, refuse_replacing
from ..settings import parse_assignments
from ..support import files, startup
from ..support.errors import EXIT_CANNOT_RUN, UsageError
from ..support.units import counted
from .delivery import Delivery, api, deliver_findings
from .flags import FINDINGS_REPORTING, Flag, Values, command_for, one_model, reporting

# Such code may have files to close when the interpreter ends.
_LOADING_OTHERS_CODE = ("inputs", "postprocess", "custom-ops", "compute", "dynamic-backends-path")
_LISTED = ("jsonl", "csv")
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
    Flag(
        ["--format"],
        "Reports",
        type=click.Choice(("plain", "markdown", "json", *_LISTED)),
        help="The printed format. jsonl and csv print each inference as it completes, with its whole outputs. "
        "[default: tables on a terminal, jsonl with -d -, and plain elsewhere]",
    ),
    *reporting(without=("format",)),
    common="-d -s --dim -I -P --simultaneous-iterations --threads -c -N --top-k --expect --prompt --format --json",
    examples="""
        execnet run example:digits -d example:digit-7.txt --top-k 3
        execnet run example:encoder -P 2 -I 8 -N
        execnet run example:encoder --simultaneous-iterations 4 --input-sets 4
        execnet run example:encoder example:digits -P 2 --priority high,low -N
    """,
)
def run(models: list[str], options: Values, flags: Values) -> int:
    """Run a model's inferences, alone or at once, and print their times and outputs."""
    settings = keys.Settings().updated(options)
    if settings.inputs.reads_stdin:
        flags["format"] = _format_for_lines(flags)
    lists_rows = flags["format"] in _LISTED
    delivery = Delivery(flags, models, lists_rows=lists_rows)
    run_listed = api().run_listed
    listing = None
    if lists_rows:
        from ..report.live_rows import FORMATS
        from ..running.listing import Listing

        listing = Listing(FORMATS[flags["format"]](), keeps_rows=delivery.writes_files)
        if flags["profiled"] and not delivery.writes_files:
            raise UsageError(f"--format {flags['format']} has no place for the profile of -e. Add --json FILE.")
    code = delivery.carry_out(lambda: run_listed(models, settings, listing, flags["profiled"]))
    startup.leaves_at_once = startup.owns_the_process and settings.given.isdisjoint(_LOADING_OTHERS_CODE)
    return code


def _format_for_lines(flags: Values) -> str:
    """Nothing is kept of a line once it is answered, so that the input can be endless."""
    needing_rows = [f"--{name}" for name, export in EXPORTS.items() if export.needs_samples and flags[name]]
    needing_rows += [f"--{name} -" for name in EXPORTS if flags[name.replace("-", "_")] == "-"]
    if flags["profiled"]:
        needing_rows.append("-e")
    if flags["format"] not in (None, *_LISTED):
        needing_rows.append(f"--format {flags['format']}")
    if needing_rows:
        raise UsageError(
            f"-d - answers each line at once, as --format jsonl or csv, and keeps no rows. Leave out {needing_rows[0]}."
        )
    return flags["format"] or "jsonl"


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
    every_row = bool(flags["csv"] or flags["trace"])
    return Delivery(flags, models).carry_out(lambda: api().measure(*models, every_row=every_row, **options))


@command_for(
    keys.COMPARE_KEYS,
    Flag(["--baseline"], multiple=True, metavar="KEY=VALUE", help="Set an option for the baseline only."),
    Flag(
        ["--candidate"],
        multiple=True,
        metavar="KEY=VALUE",
        help="Set an option for the candidates only. Another value for the same key adds a candidate.",
    ),
    *reporting(without=("csv", "trace")),
    operands="BASELINE CANDIDATE...",
    common="--metric --tolerance --budget --baseline --candidate -d --dim --threads --min-cosine --layers --json",
    examples="""
        execnet compare old.onnx new.onnx
        execnet compare git:main:model.onnx model.onnx --tolerance 5%
        execnet compare model.onnx --baseline threads=1 --candidate threads=2
        execnet compare git:v1.0..HEAD:model.onnx
        execnet compare before.json after.json
    """,
)
def compare(sides: list[str], options: Values, flags: Values) -> int:
    """Compare candidate models with a baseline model. The exit code is 1 if a candidate is slower."""
    own = {side: parse_assignments(flags[side], f"--{side}") for side in ("baseline", "candidate")}
    return Delivery(flags, sides).carry_out(lambda: api().compare(*sides, **own, **options))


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
    return delivery.carry_out(lambda: run_sweep(model, variations, goal=flags["goal"], **options))


@command_for(
    keys.OPTIMIZE_KEYS,
    Flag(["--to"], metavar="FILE", help="Where to write the winner. [default: NAME.optimized.onnx]"),
    Flag(
        ["--goal"], default="latency", metavar="|".join(GOALS_OF_OPTIMIZE), help="What to improve. [default: latency]"
    ),
    *reporting(without=("csv", "trace", "bencher", "github-benchmark", "github-benchmark-throughput", "runtime-stats")),
    operands="MODEL",
    common="-d --to --min-cosine --min-top1-agreement --max-relative-error --goal --budget --threads --json",
    examples="""
        execnet optimize model.onnx -d sentences.txt --min-cosine 0.99 --to fast.onnx
        execnet optimize model.onnx -d photos/ --min-top1-agreement 98% --goal size
    """,
)
def optimize(models: list[str], options: Values, flags: Values) -> int:
    """Make a faster version of an .onnx model that keeps its answers, and write it if that is confirmed."""
    model = one_model(models, "optimize")
    return Delivery(flags, models).carry_out(lambda: api().optimize(model, flags["to"], goal=flags["goal"], **options))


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
    return Delivery(flags, models).carry_out(lambda: api().profile(*models, **options))


@command_for(
    keys.INSPECT_KEYS,
    *FINDINGS_REPORTING,
    operands="MODEL",
    common="-d -s --dim --signature --format --json",
    examples="execnet inspect example:encoder",
)
def inspect(models: list[str], options: Values, flags: Values) -> int:
    """Show a model's inputs, outputs and operators, and what would be guessed for it."""
    if flags["json"] not in (None, "-"):  # before the model is missed, since that is where it may have gone
        refuse_replacing("json", Path(flags["json"]))
    with files.announcing([] if flags["json"] in (None, "-") else [("--json", Path(flags["json"]))]):
        found = api().inspect(one_model(models, "inspect"), **options)
    from ..report.findings import inspection

    deliver_findings(found, inspection, flags)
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
    findings = result.runs, result.comparisons, result.sweep, result.optimization, result.cases, result.errors
    if result.complete and not any(findings):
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
    deliver_findings(found, diagnosis, flags)
    return 0 if found.can_run else EXIT_CANNOT_RUN
