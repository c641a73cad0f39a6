"""execnet doctor"""

from ..support.errors import EXIT_CANNOT_RUN
from .delivery import api, deliver_findings
from .flags import Values, command_for, findings_reporting


@command_for((), *findings_reporting(), operands="", examples="execnet doctor")
def command(_operands: list[str], _options: Values, flags: Values) -> int:
    """Show what this machine can run and how noisy it is, with what to do about each finding."""
    api()
    from ..inspecting.doctor import diagnose
    from ..report.findings import diagnosis

    found = diagnose()
    deliver_findings(found, diagnosis(found), flags)
    return 0 if found.can_run else EXIT_CANNOT_RUN
