"""execnet run"""

from ..settings import RUN_KEYS
from .delivery import Delivery, api
from .flags import Flag, Values, command_for, reporting


@command_for(
    RUN_KEYS,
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
def command(models: list[str], options: Values, flags: Values) -> int:
    """Run a model's inferences, alone or at once, and print their times and outputs."""
    return Delivery(flags, models).carry_out("run", lambda: api().run(*models, profiled=flags["profiled"], **options))
