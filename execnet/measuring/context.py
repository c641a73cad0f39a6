"""What surrounds the figures in a result: when, where and with what they were taken."""

import os
import platform
import time
from collections.abc import Sequence

from .. import __version__
from ..results.notices import Notice
from ..results.records import Machine, Problem, Result, Run
from ..support import clock, system
from ..support.errors import ExecnetError
from .record import Facts


def machine() -> Machine:
    memory_mb = round(system.total_memory() / 1e6)
    found = Machine(
        platform.node(), platform.system(), platform.machine(), system.cpu_model(), system.usable_cpus(), memory_mb
    )
    if len(kinds := system.core_kinds()) > 1:
        found.core_kinds = kinds
    return found


def new_result(kind: str) -> Result:
    created = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(clock.wall_ns() / 1e9))
    return Result(kind=kind, created=created, versions={"execnet": __version__}, machine=machine())


def add_run(result: Result, run: Run, notices: Sequence[Notice] = (), *, named: bool = False) -> None:
    result.runs.append(run)
    result.versions = run.versions | result.versions
    fresh = (f"{run.name}: {each.text}" if named else each.text for each in notices)
    result.warnings = list(dict.fromkeys([*result.warnings, *fresh]))


def add_measured(
    result: Result, run: Run, facts: Facts, notices: Sequence[Notice] = (), *, named: bool = False
) -> None:
    add_run(result, run, [*facts.notices, *notices], named=named)
    result.not_checked += facts.not_checked


def problem(name: str, error: ExecnetError) -> Problem:
    return Problem(name, str(error), error.exit_code, error.failure)


def reproducing(kind: str, sources: Sequence[str | os.PathLike[str]], flags: Sequence[str]) -> list[str]:
    return ["execnet", kind, *(os.fspath(each) for each in sources), *flags]
