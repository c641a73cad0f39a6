"""Arm NN's backend names as execution providers."""

from collections.abc import Callable, Sequence

from ..runtimes import onnx
from ..support.errors import ModelError


def known(*, with_gpu: bool = True) -> dict[str, str]:
    """The Arm NN backends that can run here, each with its provider. Looking for a GPU starts its driver."""
    gpu = onnx.first_gpu_provider() if with_gpu else None
    return ({"GpuAcc": gpu} if gpu else {}) | {"CpuAcc": onnx.CPU_PROVIDER, "CpuRef": onnx.CPU_PROVIDER}


def options_for(names: Sequence[str], say: Callable[[str], None], *, plugins: bool) -> dict[str, object]:
    """Those that are not here are passed over. With `plugins`, a name that is unknown so far may be a plug-in's."""
    names = list(dict.fromkeys(names))
    here = {onnx.short_provider_name(name): name for name in onnx.available_providers()}
    here |= {onnx.short_provider_name(name): name for name in names if onnx.has_plugin_package(name)}
    with_gpu = "gpuacc" in map(str.lower, names)
    here |= {name.lower(): provider for name, provider in known(with_gpu=with_gpu).items()}
    unknown = [name for name in names if onnx.short_provider_name(name) not in here and name.lower() != "gpuacc"]
    if unknown and not plugins:
        say(f"Fatal: The list of preferred devices contains invalid backend IDs: {', '.join(unknown)}")
    usable: dict[str, str] = {}
    for name in names:
        provider = here.get(onnx.short_provider_name(name), name if plugins and name in unknown else None)
        if provider and onnx.CPU_PROVIDER not in usable.values():  # the CPU leaves nothing for a later one
            usable[name] = provider
    if not usable:
        raise ModelError(
            f"None of the preferred backends [ {', '.join(names)} ] is here. Choose from: {', '.join(known())}."
        )
    first = next(iter(usable))
    if len(names) > 1:
        passed_over = f" Not available: {', '.join(names[: names.index(first)])}." if first != names[0] else ""
        say(f"{'Warning' if passed_over else 'Info'}: Running on {first} ({usable[first]}).{passed_over}")
    reference = {"optimization-level": "none", "number-of-threads": 1} if first.lower() == "cpuref" else {}
    return {"compute": list(usable.values()), **reference}
