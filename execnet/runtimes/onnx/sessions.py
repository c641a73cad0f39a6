"""Settings as the runtime's session options. Both engines load from the options that are made here."""

import os
from pathlib import Path
from typing import Any

from ...graph.structure import Graph
from ...settings import Settings
from ...support.errors import UsageError
from ...tensors.spec import from_runtime
from ..threads import ThreadPlan
from . import environment, providers
from .failures import explained

_LEVELS = {"none": "DISABLE_ALL", "basic": "ENABLE_BASIC", "extended": "ENABLE_EXTENDED", "all": "ENABLE_ALL"}


def option_values(settings: Settings, threads: ThreadPlan) -> tuple[dict[str, Any], dict[str, str]]:
    """The attributes and configuration entries that differ from the runtime's defaults. Enums are given by name."""
    attributes: dict[str, Any] = {}
    entries: dict[str, str] = {}
    options, memory = settings.threads, settings.memory
    if options.global_thread_pool:
        attributes["use_per_session_threads"] = False
    elif not threads.left_to_runtime:
        attributes["intra_op_num_threads"] = threads.count
    if options.inter_op_threads and not options.global_thread_pool:
        attributes["inter_op_num_threads"] = options.inter_op_threads
    if options.parallel_execution or options.inter_op_threads:
        attributes["execution_mode"] = "ExecutionMode.ORT_PARALLEL"
    if options.spinning is not None:
        entries |= {f"session.{pool}_op.allow_spinning": str(int(options.spinning)) for pool in ("intra", "inter")}
    if options.thread_affinity:  # the runtime counts CPUs from 1
        entries["session.intra_op_thread_affinities"] = ";".join(str(cpu + 1) for cpu in options.thread_affinity)
    if memory.allocator != "arena":
        attributes["enable_cpu_mem_arena"] = False
    if memory.memory_pattern is not None:
        attributes["enable_mem_pattern"] = memory.memory_pattern
    if environment.arena_options(settings) is not None:
        entries["session.use_env_allocators"] = "1"
    if settings.session.optimization_level != "all":
        level = _LEVELS[settings.session.optimization_level]
        attributes["graph_optimization_level"] = f"GraphOptimizationLevel.ORT_{level}"
    return attributes, entries | {each.name: each.value for each in settings.session.session_config}


def session_options(
    settings: Settings, threads: ThreadPlan, device: int | None = None, model: Path | None = None
) -> Any:
    """With `model`, a provider that compiles it may keep the result for the next load."""
    ort = environment.runtime()
    options = ort.SessionOptions()
    attributes, entries = option_values(settings, threads)
    session = settings.session
    for name, value in attributes.items():
        kind, _, member = str(value).partition(".")
        setattr(options, name, getattr(getattr(ort, kind), member) if member else value)
    options.log_severity_level = environment.log_severity(settings)
    options.log_verbosity_level = session.log_verbosity
    options.logid = session.log_id or ""
    try:
        for key, value in ({"session.record_ep_graph_assignment_info": "1"} | entries).items():
            options.add_session_config_entry(key, value)
    except RuntimeError as error:
        raise UsageError(str(explained(error, "--session-config was refused"))) from None
    for fixed in session.fix_dim:
        options.add_free_dimension_override_by_name(fixed.name, fixed.size)
    for fixed in session.fix_denotation:
        options.add_free_dimension_override_by_denotation(fixed.name, fixed.size)
    for library in session.custom_ops:
        if not Path(library).is_file():
            raise UsageError(f"--custom-ops: {library} does not exist. Give the path of a shared library.")
        try:
            options.register_custom_ops_library(str(Path(library).resolve()))
        except Exception as error:
            raise explained(error, f"Cannot load the custom operators in {library}") from None
    providers.add_to(options, settings, device, model, threads.count)
    return options


def create_session(path: Path, options: Any) -> Any:
    try:
        return environment.runtime().InferenceSession(runtime_path(path), options, enable_fallback=0)
    except Exception as error:
        raise explained(error, f"Cannot load {path}") from None


def runtime_path(path: Path) -> str:
    """The runtime takes only UTF-8, whatever the locale made of the name."""
    try:
        return os.fsencode(path).decode()
    except UnicodeDecodeError:
        raise UsageError(f"The runtime cannot open {path}, whose name is not valid UTF-8. Rename it.") from None


def signature_of(path: Path, settings: Settings) -> Graph:
    """The inputs and outputs of a model whose graph we cannot read. Costs a load."""
    session = create_session(path, session_options(settings, ThreadPlan(1)))
    listings = (session.get_inputs(), session.get_outputs(), session.get_overridable_initializers())
    inputs, outputs, overridable = ([from_runtime(a.name, a.type, a.shape) for a in each] for each in listings)
    return Graph(inputs, outputs, overridable, metadata=dict(session.get_modelmeta().custom_metadata_map))
