"""Each case of a gate runs in a process of its own, so that a crash or a hang fails that case and no other."""

from contextlib import suppress

from .. import runtimes
from ..cases.case import Benchmarking, Case
from ..measuring import context
from ..process.launcher import Launcher, can_fork
from ..results.records import Comparison
from ..results.result import CaseResult
from ..settings import Settings
from ..support.errors import ExecnetError, ModelError
from ..support.options import show_duration

CASE_TIMEOUT_SECONDS = 900.0


def failed(name: str, error: ExecnetError) -> CaseResult:
    found = CaseResult(name=name, comparisons=[Comparison("", name, "", "error", case=name, note=str(error))])
    found.add_error(error)
    return found


def import_for_cases() -> None:
    """For a fork server. A runtime that is missing is reported by the case that needs it."""
    for runtime in runtimes.RUNTIMES:
        with suppress(ExecnetError):
            runtime.import_library()


def run_isolated(case: Case, launcher: Launcher, timeout: float) -> CaseResult:
    # A case's own limits may be on its load time or its memory, and a device's driver must not come through a fork.
    fresh = any(isinstance(step, Benchmarking) for step in case.steps) or not can_fork(case.subjects[-1].settings)
    try:
        with launcher.start(Settings(), case.folder, fresh=fresh) as process:
            return process.call_interruptibly(_run_here, case, timeout=timeout)
    except TimeoutError:
        return failed(case.name, ModelError(f"It ran past --case-timeout {show_duration(timeout)}, and was ended."))
    except ExecnetError as error:
        return failed(case.name, error)


def _run_here(case: Case) -> CaseResult:
    found = CaseResult(name=case.name)
    try:
        case.carry_out(found)
    except ExecnetError as error:
        found.absorb(failed(case.name, error))
    for run in found.runs:
        run.machine = context.machine()
    return found
