"""The runtime's profile file, as a trace."""

import json
import re
from pathlib import Path
from typing import Any

from ...support import files
from ..interface import Kernel, Trace

_SUFFIX = "_kernel_time"
_NAME = re.compile(r'"name" :"(.*?)","args"(?= : \{)', re.DOTALL)


def read_trace(path: Path) -> Trace:
    files.require_whole(path, "the runtime's profile")
    text = path.read_text("utf-8", errors="replace")
    try:
        return trace_of(json.loads(text, strict=False))
    except ValueError:  # older runtimes write a node's name as it is, quotes and all
        repaired = _NAME.sub(lambda match: f'"name" :{json.dumps(match[1])},"args"', text)
        return trace_of(json.loads(repaired, strict=False))


def trace_of(events: list[dict[str, Any]]) -> Trace:
    inferences = sorted((each["ts"], each["dur"]) for each in events if each.get("name") == "model_run")
    kernels = []
    for each in events:
        if each.get("cat") == "Node" and each["name"].endswith(_SUFFIX):
            details = each["args"]
            described = (details["op_name"], details.get("provider", ""), _shapes(details))
            name, size = each["name"].removesuffix(_SUFFIX), int(details.get("output_size", 0))
            kernels.append(Kernel(name, *described, each["tid"], each["ts"], each["dur"], output_bytes=size))
    return Trace(inferences, kernels)


def _shapes(details: dict[str, Any]) -> str:
    def listed(key: str) -> str:
        return ", ".join(
            "x".join(map(str, shape)) or "scalar" for each in details.get(key, [])[:3] for shape in each.values()
        )

    return f"{listed('input_type_shape')} -> {listed('output_type_shape')}"
