"""How the arena is shrunk, and whether it really holds its limit."""

import numpy as np

from ...settings import Settings
from ...support.errors import ModelError
from ...support.units import show_bytes
from ..threads import ThreadPlan
from . import environment, sessions
from .tiny_models import one_node


def run_entries(settings: Settings) -> dict[str, str]:
    """Shrinking is an option of each inference, and not of the session."""
    return {"memory.enable_memory_arena_shrinkage": "cpu:0"} if settings.memory.arena_shrink else {}


def check_limit(settings: Settings) -> None:
    """Weights may pass the limit, after which the runtime's count of what is left wraps round and limits nothing."""
    if (limit := settings.memory.arena_max_mem) is None:
        return
    options = sessions.session_options(settings.only({"arena-max-mem", "global-thread-pool"}), ThreadPlan(1))
    model = one_node("ConstantOfShape", "int64")
    probe = environment.runtime().InferenceSession(model, options, ["CPUExecutionProvider"])
    try:
        probe.run(None, {"x": np.array([limit // 4 + 1], np.int64)})
    except Exception:  # refused, as it should be
        return
    raise ModelError(f"The weights alone take more than the arena's {show_bytes(limit)}. Raise --arena-max-mem.")
