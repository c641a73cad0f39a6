"""Which scheduler carries out a plan."""

from collections.abc import Sequence

from . import native_scheduler
from .interface import Plan
from .loops import BackToBack
from .native_scheduler import NativeScheduler
from .python_scheduler import PythonScheduler
from .traffic import Traffic


def scheduler_for(
    plan: Plan, mode: str, traffic: Sequence[Traffic]
) -> type[BackToBack | NativeScheduler | PythonScheduler]:
    first = traffic[0]
    has_queue = plan.as_requests or plan.arrivals or len(traffic) > 1 or first.streams
    if not has_queue and plan.in_flight == len(first.memories):
        return BackToBack
    return NativeScheduler if native_scheduler.can_serve(mode, traffic) else PythonScheduler
