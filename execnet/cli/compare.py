"""execnet compare"""

from ..settings import COMPARE_KEYS, parse_assignments
from .delivery import Delivery, api
from .flags import Flag, Values, command_for, reporting


@command_for(
    COMPARE_KEYS,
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
def command(sides: list[str], options: Values, flags: Values) -> int:
    """Compare candidate models with a baseline model. The exit code is 1 if a candidate is slower."""
    own = {side: parse_assignments(flags[side], f"--{side}") for side in ("baseline", "candidate")}
    return Delivery(flags, sides).carry_out("compare", lambda: api().compare(*sides, **own, **options))
