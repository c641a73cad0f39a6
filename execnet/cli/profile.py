"""execnet profile"""

from ..settings import PROFILE_KEYS
from .delivery import Delivery, api
from .flags import Values, command_for, reporting


@command_for(
    PROFILE_KEYS,
    *reporting(without=("csv", "junit", "bencher", "github-benchmark", "github-benchmark-throughput")),
    operands="MODEL [MODEL]",
    examples="""
        execnet profile example:encoder --trace trace.json
        execnet profile old.onnx new.onnx
    """,
)
def command(models: list[str], options: Values, flags: Values) -> int:
    """Show time by operator and by node; for two models, what changed."""
    return Delivery(flags, models).carry_out("profile", lambda: api().profile(*models, **options))
