"""The device behind a provider: its name, its memory, and what that allows."""

from pathlib import Path
from typing import Any

from msgspec import Struct

from ...settings import Settings
from ...support.errors import ModelError, UsageError
from ..interface import Loading
from . import nvidia, openvino, plugins, providers
from .environment import runtime

_GRAPH_CAPTURE_KEYS = ("enable_cuda_graph", "trt_cuda_graph_enable", "enablegraphcapture", "enable_graph_capture")
OPENVINO_CPU = "OpenVINO CPU"


class Placement(Struct, frozen=True):
    """Where one session's tensors live. It belongs to the session, so no other thread can change it."""

    memory: str = "host"
    kind: str = "cpu"
    """The runtime's name for the memory in which the provider computes."""
    device: int = 0
    provider: str = ""
    vendor: int = -1
    default_memory: Any = None
    """A plug-in's description of that memory."""
    pinned_memory: Any = None

    @property
    def has_own_memory(self) -> bool:
        return self.kind != "cpu"

    def runtime_device(self) -> Any:
        vendor = [self.vendor] if self.has_own_memory else []  # old versions know of no vendors
        return runtime().OrtDevice.make(self.kind, self.device, *vendor)._get_c_device()


def session_devices(settings: Settings, workers: int) -> list[int | None]:
    """The device of each session. The workers use the sessions in turn."""
    devices: list[int | None] = [*settings.providers.device] or [None]
    if settings.threads.session_per_worker:
        return [devices[worker % len(devices)] for worker in range(workers)]
    return devices


def _listed(settings: Settings, provider: str, number: int) -> Any:
    entries = providers.listed_devices(provider, providers.requested(settings)[provider])
    return entries[number] if number < len(entries) else None


def _first_provider(settings: Settings, device: int | None) -> tuple[str, int]:
    name, options = next(iter(providers.requested(settings).items()))
    given = options.get("device_id", "0")
    return name, device if device is not None else int(given) if given.isdecimal() else 0


def placement(settings: Settings, device: int | None) -> Placement:
    (name, number), memory = _first_provider(settings, device), settings.providers.io_memory
    if name == providers.CPU:
        return Placement(provider=name)
    entry, kinds = _listed(settings, name, number), runtime().OrtDeviceMemoryType
    default = entry.memory_info(kinds.DEFAULT) if entry else None
    pinned = entry.memory_info(kinds.HOST_ACCESSIBLE) if entry else None
    if memory == "pinned" and (pinned is None or not _can_allocate_by_description()):
        raise ModelError(
            f"This onnxruntime offers no pinned memory for {name}: it lists no such allocator for device {number}. "
            "Use --io-memory host or device."
        )
    if name in providers.GPU_MEMORY:
        return Placement(memory, providers.GPU_MEMORY[name], number, name, pinned_memory=pinned)
    if default is not None:
        kind = "npu" if entry.device.type.name == "NPU" else "gpu"
        return Placement(memory, kind, default.device_id, name, default.device_vendor_id, default, pinned)
    if memory != "host":
        raise UsageError(f"{name} has no memory of its own, so --io-memory {memory} cannot apply. Leave it out.")
    return Placement(provider=name)


def _can_allocate_by_description() -> bool:
    return hasattr(runtime().capi._pybind_state.OrtValue, "ortvalue_from_shape_and_type_for_memory_info")


def names(settings: Settings) -> list[str]:
    """Of the devices that these settings use."""
    devices = session_devices(settings, max(1, len(settings.providers.device)))
    return [name for each in devices if (name := _name(settings, each))]


def _name(settings: Settings, device: int | None) -> str | None:
    provider, number = _first_provider(settings, device)
    has_own_memory, entry = placement(settings, device).has_own_memory, _listed(settings, provider, number)
    options = providers.requested(settings)[provider]
    if provider == openvino.PROVIDER:
        return f"OpenVINO {entry.ep_metadata['ov_device'] if entry else openvino.device_type(options)}"
    if provider == plugins.QNN and (backend := options.get("backend_type") or options.get("backend_path")):
        return f"QNN {Path(backend).stem}"  # which need not be on the device that the runtime lists
    if not (has_own_memory or providers.is_plugin(provider)):
        return None
    if provider in nvidia.PROVIDERS and (name := nvidia.gpu_name(number)):
        return name
    return describe(entry.device) if entry else f"{providers.short(provider)} device {number}"


def describe(hardware: Any) -> str:
    if description := hardware.metadata.get("Description"):
        return str(description)
    numbers = f" {hardware.vendor_id:04x}:{hardware.device_id:04x}" if hardware.device_id else ""
    return f"{hardware.vendor} {hardware.type.name}{numbers}".strip()


def refuse_unsafe_graph_capture(what: Loading) -> None:
    """A captured graph is replayed on the addresses of its first run, whatever a later run is given."""
    settings, workload = what.settings, what.workload
    is_one_set = workload.binds_ahead and len(workload.sets) == 1
    for entry in (*settings.providers.provider_option, *settings.session.session_config):
        if not entry.name.lower().endswith(_GRAPH_CAPTURE_KEYS) or entry.value.lower() not in ("1", "true"):
            continue
        needs = {
            "one input set whose shapes stay the same": is_one_set and workload.repeatable,
            "a model without state": not (workload.unit.has_state or workload.unit.loop),
            "one worker for each session": what.workers == len(session_devices(settings, what.workers)),
            "--io-memory device": settings.providers.io_memory == "device",
        }
        if lacking := [need for need, is_met in needs.items() if not is_met]:
            raise UsageError(f"{entry} replays a graph on fixed addresses, so it needs {', and '.join(lacking)}.")
