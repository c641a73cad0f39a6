"""ONNX Runtime. Only the names in this module may be used from outside its folder."""

from collections.abc import Iterator
from pathlib import Path

from ...graph.model_file import ModelFile
from ...graph.structure import Graph
from ...results.findings import Finding
from ...settings import Settings
from ...support.errors import ExecnetError, UsageError
from ..bound import BoundNetwork, Workload
from ..interface import Environment, Loading, PlainCode, Probe
from ..threads import ThreadPlan
from . import devices, environment, installation, loading, nvidia, plugins, providers, reader, sessions, snippet
from .calibration import tensor_ranges
from .parts import with_parts
from .plugins import has_package as has_plugin_package
from .providers import CPU as CPU_PROVIDER
from .providers import available as available_providers
from .providers import first_gpu_provider
from .providers import installed as installed_providers
from .providers import short as short_provider_name
from .rewriting import Layer, from_text, layer_outputs, to_float16

__all__ = [
    "CPU_PROVIDER",
    "Layer",
    "OnnxRuntime",
    "available_providers",
    "first_gpu_provider",
    "from_text",
    "has_plugin_package",
    "installed_providers",
    "layer_outputs",
    "short_provider_name",
    "tensor_ranges",
    "to_float16",
    "with_parts",
]


class OnnxRuntime:
    name = "onnxruntime"
    suffixes: tuple[str, ...] = (".onnx", ".ort")

    def reads(self, head: bytes) -> bool:
        return True

    def read_graph(self, path: Path, signature: str | None = None) -> Graph | None:
        if signature is not None:
            raise UsageError(f"--signature applies to .tflite models, and {path} is not one. Leave it out.")
        if reader.is_ort_format(path):
            return None
        return reader.read_graph(path)

    def companion_files(self, path: Path) -> list[str]:
        graph = self.read_graph(path)
        return sorted(graph.external_files) if graph else []

    def signature(self, path: Path, settings: Settings) -> Graph:
        return sessions.signature_of(path, settings)

    def import_library(self) -> None:
        environment.runtime()

    def prepare(self, settings: Settings, threads: ThreadPlan) -> Environment:
        environment.configure(settings, threads.count)
        names = list(providers.requested(settings))
        prepared = Environment(names, environment.versions(), is_cpu_only=names == [providers.CPU])
        prepared.plugins = {name: str(library) for name in names if (library := plugins.library_of(name))}
        if set(nvidia.PROVIDERS) & set(names):  # now, so that the libraries are no part of the model's memory
            nvidia.preload_libraries()
        prepared.devices, prepared.provider_threads = devices.names(settings), providers.own_threads(settings)
        if set(prepared.devices) - {devices.OPENVINO_CPU} and "memory" in settings.judged_metrics:
            prepared.notices.add(
                "host-memory-only", "The metric 'memory' counts only the host's memory, and not the device's."
            )
        if clash := installation.clash():
            prepared.notices.add("two-runtime-builds", clash)
        if settings.session.log_verbosity and "Debug" not in environment.runtime().get_build_info():
            prepared.notices.add(
                "no-verbose-log", "--log-verbosity has no effect: only a debug build of onnxruntime has such lines."
            )
        return prepared

    def native_obstacle(self, path: Path, workload: Workload, settings: Settings) -> str | None:
        from . import native_engine

        return native_engine.obstacle(workload, settings)

    def load(self, what: Loading) -> BoundNetwork:
        return loading.load(what)

    def probe(self, model: ModelFile, settings: Settings) -> Probe:
        from .probe import OnnxProbe

        return OnnxProbe(model, settings)

    def save_optimized(self, model: ModelFile, settings: Settings, target: Path) -> None:
        loading.save_optimized(model, settings, target)

    def plain_code(self, path: str, settings: Settings, threads: ThreadPlan, prepared: Environment) -> PlainCode:
        return PlainCode(
            imports="import onnxruntime as ort",
            quieten="ort.disable_telemetry_events()\nort.set_default_logger_severity(4)",
            load=snippet.session_code(path, settings, threads, prepared),
            run=snippet.run_code(settings),
        )

    def findings(self) -> Iterator[Finding]:
        from . import native_engine

        yield from (Finding(name, version) for name, version in environment.versions().items())
        if clash := installation.clash():
            yield Finding("runtime packages", ", ".join(build.name for build in installation.builds()), clash)
        for name in plugins.packaged():
            try:
                providers.resolve(name)
            except ExecnetError as error:
                yield Finding("plug-in", f"{name} cannot be used", str(error))
        yield Finding("providers", ", ".join(map(providers.short, providers.available())))
        for each in environment.provider_devices():
            yield Finding("device", f"{providers.short(each.ep_name)}: {devices.describe(each.device)}")
        if cause := native_engine.obstacle():
            yield Finding(
                "native engine",
                "not built",
                f"Times under about 50 µs include the cost of a call from Python, since {cause}.",
            )
        else:
            yield Finding("native engine", "built")
