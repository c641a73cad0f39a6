"""execnet report"""

from ..report.exports import EXPORTS
from ..support.errors import UsageError
from ..support.units import counted
from .bench import PRINT
from .delivery import Delivery
from .flags import Values, command_for, reporting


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
def command(paths: list[str], _options: Values, flags: Values) -> int:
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
