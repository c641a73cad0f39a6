"""Which scheduler carries out a plan."""

from collections.abc import Sequence

from . import native_scheduler
from .dispatch import Dispatched
from .interface import Plan
from .loops import BackToBack
from .native_scheduler import NativeScheduler
from .on_demand import OnDemand
from .open_loop import OpenLoop
from .traffic import Traffic


def scheduler_for(
    plan: Plan, mode: str, traffic: Sequence[Traffic]
) -> type[BackToBack | NativeScheduler | OpenLoop | Dispatched | OnDemand]:
    if plan.inputs is not None:
        return OnDemand
    first = traffic[0]
    has_queue = plan.as_requests or plan.arrivals or len(traffic) > 1 or first.streams
    if not has_queue and plan.in_flight == len(first.memories):
        return BackToBack
    if native_scheduler.can_serve(mode, traffic):
        return NativeScheduler
    # These two are written in Python. They serve every engine, and are the reference for the native one.
    return OpenLoop if plan.arrivals else Dispatched
