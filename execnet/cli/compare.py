"""execnet compare"""

from ..settings import COMPARE_KEYS, parse_assignments
from .delivery import Delivery, api
from .flags import Flag, Values, command_for, reporting


@command_for(
    COMPARE_KEYS,
    Flag(["--baseline"], multiple=True, metavar="KEY=VALUE", help="An option for the first side alone."),
    Flag(["--candidate"], multiple=True, metavar="KEY=VALUE", help="An option for the other sides."),
    *reporting(without=("csv", "trace")),
    operands="BASELINE CANDIDATE...",
    examples="""
        execnet compare old.onnx new.onnx
        execnet compare git:main:model.onnx model.onnx --tolerance 5%
        execnet compare model.onnx --baseline threads=1 --candidate threads=2
        execnet compare before.json after.json
    """,
)
def command(sides: list[str], options: Values, flags: Values) -> int:
    """Is a candidate slower than the baseline? Exits 1 if it is."""
    own = {side: parse_assignments(flags[side], f"--{side}") for side in ("baseline", "candidate")}
    return Delivery(flags, sides).carry_out("compare", lambda: api().compare(*sides, **own, **options))
