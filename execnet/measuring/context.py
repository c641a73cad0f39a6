"""What surrounds the figures in a result: when, where and with what they were taken."""

import os
import platform
import time
from collections.abc import Sequence

from ..results.notices import Notice
from ..results.records import Machine, Run
from ..results.result import CaseResult, Result
from ..support import clock, system
from ..version import __version__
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


def add_measured(result: Result, run: Run, facts: Facts, notices: Sequence[Notice] = ()) -> None:
    found = CaseResult(name=run.name, not_checked=facts.not_checked)
    found.add_run(run, [*facts.notices, *notices])
    result.add(found)


def reproducing(kind: str, sources: Sequence[str | os.PathLike[str]], flags: Sequence[str]) -> list[str]:
    return ["execnet", kind, *(os.fspath(each) for each in sources), *flags]
