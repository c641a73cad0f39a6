"""Execution providers and devices: what was asked for is what runs, or it is an error."""

import os
import re
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ...results.notices import Notice
from ...settings import Settings
from ...support.errors import ModelError, UsageError, suggestion
from . import installation, nvidia, openvino, plugins
from .environment import is_at_least, log_severity, provider_devices, require, runtime
from .failures import parse_failure
from .plugins import short
from .tiny_models import one_node

CPU = "CPUExecutionProvider"
# The providers that take a device_id, and the runtime's name for their memory.
GPU_MEMORY = {
    "TensorrtExecutionProvider": "cuda",
    "CUDAExecutionProvider": "cuda",
    "ROCMExecutionProvider": "cuda",
    "MIGraphXExecutionProvider": "cuda",
    "DmlExecutionProvider": "dml",
    "CANNExecutionProvider": "cann",
}
_PACKAGES = {"cuda": "onnxruntime-gpu", "tensorrt": "onnxruntime-gpu"}
WEBGPU, XNNPACK = "WebGpuExecutionProvider", "XnnpackExecutionProvider"


def available() -> list[str]:
    return list(dict.fromkeys([*runtime().get_available_providers(), *(each.ep_name for each in provider_devices())]))


def installed() -> list[str]:
    """Their short names, with those of the plug-ins that have not been loaded yet."""
    return list(dict.fromkeys([*map(short, available()), *plugins.packaged()]))


def resolve(name: str) -> str:
    if short(name) == "cpu":
        return CPU
    require(1, 24, f"-c {name}")  # an older one does not say whether the provider took any node
    here = {short(each): each for each in available()}
    if short(name) in here:
        return here[short(name)]
    other_cpus = openvino.OTHER_CPUS if short(name) == short(openvino.PROVIDER) else ""
    if plugins.has_package(name):
        if offered := plugins.register_package(runtime(), name):
            return offered[0]
        raise ModelError(
            f"The package {plugins.package_of(name)} is installed, but it found no device to run on. "
            f"Check the device's driver.{other_cpus}"
        )
    if short(name) in plugins.PACKAGES:
        cure = installation.clash() or f"Install it with 'pip install {plugins.package_of(name)}'.{other_cpus}"
        raise ModelError(f"The provider {short(name)} is not installed. {cure}")
    known = {
        short(each) for each in (*runtime().get_all_providers(), *plugins.packaged(), *plugins.PACKAGES)
    } | here.keys()
    if short(name) not in known:
        raise UsageError(f"There is no provider '{name}'. {suggestion(short(name), sorted(known))}")
    package = _PACKAGES.get(short(name), "a build of onnxruntime that has it")
    cure = installation.clash() or f"Uninstall onnxruntime, and install {package}."
    raise ModelError(f"The provider {name} is not in this onnxruntime, which has: {', '.join(here)}. {cure}")


def requested(settings: Settings) -> dict[str, dict[str, str]]:
    """Each provider's full name, in order, with its options."""
    chosen: dict[str, dict[str, str]] = {resolve(name): {} for name in settings.providers.compute} or {CPU: {}}
    first = next(iter(chosen))
    for option in settings.providers.provider_option:
        provider = resolve(option.provider) if option.provider else first
        if provider not in chosen or provider == CPU:
            cause = "the CPU provider takes no options" if provider == CPU else f"{provider} is not in -c"
            raise UsageError(f"--provider-option {option} has no effect: {cause}.")
        chosen[provider][option.name] = option.value
    if CPU in list(chosen)[:-1]:
        raise UsageError("The CPU provider takes every node, so those after it would never run. Put cpu last in -c.")
    if first not in GPU_MEMORY and settings.providers.io_memory != "host" and not is_plugin(first):
        raise UsageError(f"--io-memory {settings.providers.io_memory} needs a GPU provider first in -c, not {first}.")
    if first not in GPU_MEMORY and settings.providers.device and not is_plugin(first):
        raise UsageError(f"--device needs a provider with numbered devices first in -c, such as cuda, not {first}.")
    return chosen


def is_plugin(name: str) -> bool:
    is_built_in = plugins.library_of(name) is None and name in runtime().get_available_providers()
    return not is_built_in and any(each.ep_name == name for each in provider_devices())


def listed_devices(name: str, values: dict[str, str]) -> list[Any]:
    """The runtime's entries for the devices that these options allow. Many built-in providers have none."""
    entries = [each for each in provider_devices() if each.ep_name == name]
    if name == openvino.PROVIDER:
        return openvino.devices_of_type(entries, openvino.device_type(values)) if is_plugin(name) else []
    return entries


def completed(name: str, values: dict[str, str], threads: int, device: int | None) -> dict[str, str]:
    """The user's options for a provider, with those that --threads and --device stand for."""
    if name == openvino.PROVIDER:
        return openvino.completed(values, threads)
    if name == XNNPACK:  # it has a pool of its own
        return {"intra_op_num_threads": str(threads)} | values
    return {"device_id": str(device)} | values if device is not None and name in GPU_MEMORY else values


def own_threads(settings: Settings) -> int:
    """The number that the user has given to the first provider itself, or 0."""
    name, values = next(iter(requested(settings).items()))
    given = values.get("intra_op_num_threads") if name == XNNPACK else None
    given = openvino.own_threads(values) if name == openvino.PROVIDER else given
    return int(given) if given and given.isdecimal() else 0


def add_to(options: Any, settings: Settings, device: int | None, model: Path | None = None, threads: int = 1) -> None:
    """On the options, not the session, so that the native engine gets them too."""
    for name, values in requested(settings).items():
        if name == CPU:
            continue
        plugged = listed_devices(name, values) if is_plugin(name) else []
        if device is not None and plugged and device >= len(plugged):
            raise ModelError(f"{name} has no device {device}: it offers {len(plugged)}, numbered from 0.")
        values = completed(name, values, threads, device)
        if name in nvidia.PROVIDERS:
            nvidia.preload_libraries()
        if name == nvidia.TENSORRT and model and not any(key.startswith("trt_engine_cache") for key in values):
            values = nvidia.engine_cache(model, settings) | values
        if name == nvidia.CUDA and settings.threads.session_per_worker:
            values = {"use_ep_level_unified_stream": "1"} | values
        with _captured_log(settings) as log:
            try:
                if plugged:
                    options.add_provider_for_devices([plugged[device or 0]], values)
                else:
                    options.add_provider(name, values)
                if name == nvidia.TENSORRT and not plugged:
                    nvidia.register_tensorrt_operators(options, values)
                continue
            except Exception as error:
                failure = parse_failure(error)
        cause = parse_failure(Exception(log[0])).message if log else failure.message
        raise ModelError(f"The provider {name} could not start: {cause}", failure)


def first_gpu_provider() -> str | None:
    """The first that can load a model. The GPU wheel lists TensorRT and CUDA even where neither can start."""
    names = [name for name in GPU_MEMORY if name in available()]
    if WEBGPU in available() or plugins.has_package(WEBGPU):
        names.append(WEBGPU)
    return next(filter(_starts, names), None)


def _starts(name: str) -> bool:
    ort, settings = runtime(), Settings.of(compute=name)
    options = ort.SessionOptions()
    options.log_severity_level = log_severity(settings)
    try:
        add_to(options, settings, None)
        with _captured_log(settings):
            model = one_node("Identity", "float32", is_scalar=True)
            return name in ort.InferenceSession(model, options, enable_fallback=0).get_providers()
    except Exception:
        return False


@contextmanager
def _captured_log(settings: Settings) -> Iterator[list[str]]:
    """Why a provider did not start is only ever logged, from C++."""
    import tempfile

    lines: list[str] = []
    if settings.session.log_severity:
        yield lines
        return
    sys.stderr.flush()
    with tempfile.TemporaryFile() as file:
        saved = os.dup(2)
        os.dup2(file.fileno(), 2)
        runtime().set_default_logger_severity(3)
        try:
            yield lines
        finally:
            runtime().set_default_logger_severity(log_severity(settings))
            os.dup2(saved, 2)
            os.close(saved)
            file.seek(0)
            lines += re.findall(r"\[E:[^\]]*\] ([^\n\x1b]*)", file.read().decode(errors="replace"))


def audit(session: Any, settings: Settings) -> tuple[dict[str, int], list[Notice]]:
    """How many nodes each provider took, and a warning if some fell back."""
    names = list(requested(settings))
    nodes: Counter[str] = Counter()
    left: Counter[str] = Counter()
    for part in session.get_provider_graph_assignment_info() if is_at_least(1, 24) else []:
        nodes[part.ep_name] += len(part.get_nodes())
        left.update(node.op_type for node in part.get_nodes() if part.ep_name == CPU)
    for name in names:
        if name not in session.get_providers():
            raise ModelError(
                f"The provider {name} was asked for but did not load. See why with --log-severity warning."
            )
    if names[0] == CPU:
        return dict(nodes), []
    if not nodes:
        # For an .ort file the runtime reports no placement, and it ignores session.disable_cpu_ep_fallback too.
        unknown = f"The runtime does not say which nodes of this model run on {names[0]}"
        if settings.providers.no_fallback:
            raise ModelError(f"{unknown}, so --no-fallback cannot be checked. Give the model as an .onnx file.")
        text = f"{unknown}, so some or all may run on the CPU. To find out, give the model as an .onnx file."
        return {}, [Notice("placement-unknown", text)]
    if not nodes[names[0]]:
        raise ModelError(
            f"{names[0]} took none of the model's nodes, so the figures would not be its. Choose another -c."
        )
    if not nodes[CPU]:
        return dict(nodes), []
    fallen = (
        f"{nodes[CPU]} of {nodes.total()} nodes fall back to the CPU ({', '.join(op for op, _ in left.most_common(5))})"
    )
    if settings.providers.no_fallback:
        raise ModelError(f"{fallen}, which --no-fallback forbids.")
    return dict(nodes), [Notice("cpu-fallback", f"{fallen}. Add --no-fallback to make that an error.")]
