"""execnet inspect"""

from pathlib import Path

from ..settings import INSPECT_KEYS
from ..support import files
from .delivery import api, deliver_findings
from .flags import Values, command_for, findings_reporting, one_model


@command_for(
    INSPECT_KEYS,
    *findings_reporting(),
    operands="MODEL",
    common="-d -s --dim --signature --format --json",
    examples="execnet inspect example:encoder",
)
def command(models: list[str], options: Values, flags: Values) -> int:
    """Show a model's inputs, outputs and operators, and what would be guessed for it."""
    with files.announcing([] if flags["json"] in (None, "-") else [("--json", Path(flags["json"]))]):
        found = api().inspect(one_model(models, "inspect"), **options)
    from ..report.findings import inspection

    deliver_findings(found, inspection(found), flags)
    return 0
