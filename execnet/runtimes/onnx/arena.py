"""Whether the arena really holds its limit."""

import numpy as np

from ...settings import Settings
from ...support.errors import ModelError
from ...support.units import show_bytes
from ..threads import ThreadPlan
from . import environment, sessions


def _field(number: int, *parts: bytes) -> bytes:
    """A protobuf field of under 128 bytes. Importing onnx for this would show in the memory figures."""
    return bytes([number << 3 | 2, sum(map(len, parts))]) + b"".join(parts)


def _port(number: int, name: bytes, element_type: int) -> bytes:
    return _field(number, _field(1, name), _field(2, _field(1, bytes([8, element_type]))))


def _filling_model() -> bytes:
    """y = ConstantOfShape(n), at IR version 8 and opset 17."""
    node = _field(1, _field(1, b"n"), _field(2, b"y"), _field(4, b"ConstantOfShape"))
    graph = _field(7, node, _field(2, b"probe"), _port(11, b"n", 7), _port(12, b"y", 1))
    return b"\x08\x08" + graph + _field(8, b"\x10\x11")


def check_limit(settings: Settings) -> None:
    """Weights may pass the limit, after which the runtime's count of what is left wraps round and limits nothing."""
    if (limit := settings.memory.arena_max_mem) is None:
        return
    options = sessions.session_options(settings.only({"arena-max-mem", "global-thread-pool"}), ThreadPlan(1))
    probe = environment.runtime().InferenceSession(_filling_model(), options, ["CPUExecutionProvider"])
    try:
        probe.run(None, {"n": np.array([limit // 4 + 1], np.int64)})
    except Exception:  # refused, as it should be
        return
    raise ModelError(f"The weights alone take more than the arena's {show_bytes(limit)}. Raise --arena-max-mem.")
