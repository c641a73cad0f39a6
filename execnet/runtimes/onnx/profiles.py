"""The runtime's profile file, as a trace."""

import json
from pathlib import Path
from typing import Any

from ..interface import Kernel, Trace

_SUFFIX = "_kernel_time"


def read_trace(path: Path) -> Trace:
    return trace_of(json.loads(path.read_text("utf-8", errors="replace"), strict=False))


def trace_of(events: list[dict[str, Any]]) -> Trace:
    inferences = sorted((each["ts"], each["dur"]) for each in events if each.get("name") == "model_run")
    kernels = []
    for each in events:
        if each.get("cat") == "Node" and each["name"].endswith(_SUFFIX):
            details = each["args"]
            described = (details["op_name"], details.get("provider", ""), _shapes(details))
            kernels.append(Kernel(each["name"].removesuffix(_SUFFIX), *described, each["tid"], each["ts"], each["dur"]))
    return Trace(inferences, kernels)


def _shapes(details: dict[str, Any]) -> str:
    def listed(key: str) -> str:
        return ", ".join(
            "x".join(map(str, shape)) or "scalar" for each in details.get(key, [])[:3] for shape in each.values()
        )

    return f"{listed('input_type_shape')} -> {listed('output_type_shape')}"
