"""The runtime's profile file, as a trace."""

import json
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

from ...support import files
from ..traces import Kernel, Trace
from .providers import CPU

_DEVICE_LANE = 0
_SUFFIX = "_kernel_time"
_NAME = re.compile(r'"name" :"(.*?)","args"(?= : \{)', re.DOTALL)


def read_trace(path: Path, *, on_a_device: bool = False) -> Trace:
    files.require_whole(path, "the runtime's profile")
    text = path.read_text("utf-8", errors="replace")
    try:
        return trace_of(json.loads(text, strict=False), on_a_device=on_a_device)
    except ValueError:  # older runtimes write a node's name as it is, quotes and all
        repaired = _NAME.sub(lambda match: f'"name" :{json.dumps(match[1])},"args"', text)
        return trace_of(json.loads(repaired, strict=False), on_a_device=on_a_device)


def trace_of(events: list[dict[str, Any]], *, on_a_device: bool = False) -> Trace:
    inferences = sorted((each["ts"], each["dur"]) for each in events if each.get("name") == "model_run")
    kernels: list[Kernel] = []
    latest: dict[str, Kernel] = {}
    on_device: dict[int, list[tuple[int, int]]] = {}
    for each in events:
        # The runtime lists a device's kernels after the event of the node that launched them.
        if each.get("cat") == "Kernel" and (node := latest.get(each.get("args", {}).get("parent_name"))):
            on_device.setdefault(id(node), []).append((each["ts"], each["dur"]))
        if each.get("cat") == "Node" and each["name"].endswith(_SUFFIX):
            details = each["args"]
            described = (details["op_name"], details.get("provider", ""), _shapes(details))
            name, size = each["name"].removesuffix(_SUFFIX), int(details.get("output_size", 0))
            kernels.append(Kernel(name, *described, each["tid"], each["ts"], each["dur"], output_bytes=size))
            latest[each["name"]] = kernels[-1]
    if on_device:
        kernels = [_with_device_time(each, on_device.get(id(each), [])) for each in kernels]
    return Trace(inferences, kernels, has_launch_times=on_a_device and not on_device)


def _with_device_time(node: Kernel, spans: list[tuple[int, int]]) -> Kernel:
    if node.provider == CPU:
        return node
    start = min((start for start, _ in spans), default=node.start)
    return replace(node, thread=_DEVICE_LANE, start=start, duration=sum(duration for _, duration in spans))


def _shapes(details: dict[str, Any]) -> str:
    def listed(key: str) -> str:
        return ", ".join(
            "x".join(map(str, shape)) or "scalar" for each in details.get(key, [])[:3] for shape in each.values()
        )

    return f"{listed('input_type_shape')} -> {listed('output_type_shape')}"
