"""Settings as plain onnxruntime Python, to paste or to run in a process that knows nothing of us."""

from pathlib import Path

from ...settings import Settings
from ..interface import Environment
from ..threads import ThreadPlan
from . import nvidia, openvino
from .arena import run_entries
from .environment import arena_options
from .plugins import registration_name
from .providers import CPU, completed, short
from .sessions import option_values


def session_code(path: str, settings: Settings, threads: ThreadPlan, prepared: Environment) -> str:
    """Lines that make `session`, given `import onnxruntime as ort`."""
    attributes, entries = option_values(settings, threads)
    lines = [*_process_lines(settings, threads), "options = ort.SessionOptions()"]
    lines += [
        f"options.{name} = {'ort.' if isinstance(value, str) else ''}{value}" for name, value in attributes.items()
    ]
    lines += [f"options.add_session_config_entry({key!r}, {value!r})" for key, value in entries.items()]
    for by, sizes in (("name", settings.session.fix_dim), ("denotation", settings.session.fix_denotation)):
        lines += [f"options.add_free_dimension_override_by_{by}({each.name!r}, {each.size})" for each in sizes]
    lines += [
        f"options.register_custom_ops_library({str(Path(each).absolute())!r})" for each in settings.session.custom_ops
    ]
    lines += _provider_lines(settings, threads, prepared)
    lines.append(f"session = ort.InferenceSession({path!r}, options)")
    if entries := run_entries(settings):
        lines.append(f"run_options = ort.RunOptions()  # for each call: {run_code(settings)}")
        lines += [f"run_options.add_run_config_entry({key!r}, {value!r})" for key, value in entries.items()]
    return "\n".join(lines)


def run_code(settings: Settings) -> str:
    return "session.run(names, feeds, run_options)" if run_entries(settings) else "session.run(names, feeds)"


def _process_lines(settings: Settings, threads: ThreadPlan) -> list[str]:
    lines = []
    if settings.threads.global_thread_pool:
        lines.append(f"ort.set_global_thread_pool_sizes({threads.count}, {settings.threads.inter_op_threads or 1})")
    if (arena := arena_options(settings)) is not None:
        lines.append(
            "cpu = ort.OrtMemoryInfo('Cpu', ort.OrtAllocatorType.ORT_ARENA_ALLOCATOR, 0, ort.OrtMemType.DEFAULT)"
        )
        lines.append(f"ort.create_and_register_allocator(cpu, ort.OrtArenaCfg({arena!r}))")
    return lines


def _provider_lines(settings: Settings, threads: ThreadPlan, prepared: Environment) -> list[str]:
    lines = ["ort.preload_dlls()"] if set(nvidia.PROVIDERS) & set(prepared.providers) else []
    for library in dict.fromkeys(prepared.plugins.values()):
        lines.append(f"ort.register_execution_provider_library({registration_name(Path(library))!r}, {library!r})")
    device = settings.providers.device[0] if settings.providers.device else None
    for name in prepared.providers:
        options = completed(name, _provider_options(settings, name, prepared.providers[0]), threads.count, device)
        if name in prepared.plugins:
            lines.append(f"devices = [each for each in ort.get_ep_devices() if each.ep_name == {name!r}]")
            if name == openvino.PROVIDER:
                wanted = f"each.ep_metadata['ov_device'].startswith({options['device_type']!r})"
                lines.append(f"devices = [each for each in devices if {wanted}]")
            lines.append(f"options.add_provider_for_devices([devices[{device or 0}]], {options!r})")
        elif name != CPU:
            lines.append(f"options.add_provider({name!r}, {options!r})")
            if name == nvidia.TENSORRT:
                lines.append(f"ort.capi._pybind_state.register_tensorrt_plugins_as_custom_ops(options, {options!r})")
    return lines


def _provider_options(settings: Settings, name: str, first: str) -> dict[str, str]:
    given = settings.providers.provider_option
    return {each.name: each.value for each in given if short(each.provider or first) == short(name)}
