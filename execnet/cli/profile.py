"""execnet profile"""

from ..settings import PROFILE_KEYS
from .delivery import Delivery, api
from .flags import Values, command_for, reporting


@command_for(
    PROFILE_KEYS,
    *reporting(without=("csv", "junit", "bencher", "github-benchmark", "github-benchmark-throughput")),
    operands="MODEL [MODEL]",
    common="-d -s --dim -I --threads -c --trace --html --json",
    examples="""
        execnet profile example:encoder --trace trace.json
        execnet profile old.onnx new.onnx
    """,
)
def command(models: list[str], options: Values, flags: Values) -> int:
    """Show the time that each operator and node takes. With two models, show what changed."""
    return Delivery(flags, models).carry_out("profile", lambda: api().profile(*models, **options))
