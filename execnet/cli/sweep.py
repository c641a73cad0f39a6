"""execnet sweep"""

from ..metrics import GOALS
from ..settings import SWEEP_KEYS
from .delivery import Delivery, api
from .flags import Flag, Values, command_for, one_model, reporting


@command_for(
    SWEEP_KEYS,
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
def command(models: list[str], options: Values, flags: Values) -> int:
    """Compare several settings for one model, and report the best."""
    model, delivery, sweep = one_model(models, "sweep"), Delivery(flags, models), api().sweep
    from ..sweeping.variations import parse_variations

    return delivery.carry_out(
        "sweep", lambda: sweep(model, parse_variations(flags["vary"]), goal=flags["goal"], **options)
    )
