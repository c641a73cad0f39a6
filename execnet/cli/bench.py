"""execnet bench"""

import click

from ..metrics import METRICS
from ..settings import BENCH_KEYS
from .delivery import Delivery, api
from .flags import Flag, Values, command_for, reporting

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
    BENCH_KEYS,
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
def command(models: list[str], options: Values, flags: Values) -> int:
    """Measure latency, throughput and memory. By default, execnet chooses how long to measure."""
    return Delivery(flags, models).carry_out("bench", lambda: api().measure(*models, **options))
