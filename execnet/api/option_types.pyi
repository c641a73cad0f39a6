"""The options of each function of the API, for editors and type checkers.

scripts/write_references.py writes this file from the declarations in settings.py.
"""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, TypedDict

File = str | os.PathLike[str]
Several = File | float | Sequence[File | float] | Mapping[str, object]


class _RunMeasureCompareGateSweepOptimizeProfileInspect(TypedDict, total=False):
    input_tensor_data: Any | None
    data: Any | None
    input_tensor_shape: Several | None
    shape: Several | None
    input_name: Several | None
    dim: Several | None
    input_sets: int | None
    inputs: str | Callable[[], Any] | None
    quantize_input: bool | None
    mean: Several | None
    std: Several | None
    feed: Several | None


class _RunMeasureCompareGateSweepProfileInspectPool(TypedDict, total=False):
    output_name: Several | None
    signature: str | None


class _RunMeasureCompareGateSweepOptimizeProfileInspectPool(TypedDict, total=False):
    fill: Several | None
    seed: int | None
    fix_dim: Several | None
    fix_denotation: Several | None
    custom_ops: Several | None


class _RunMeasureCompareGateSweepOptimizeProfile(TypedDict, total=False):
    steps: int | None
    cpus: int | None
    mimalloc_path: File | None
    timeout: str | None


class _RunMeasureCompareGateSweepProfile(TypedDict, total=False):
    prompt_tokens: Several | None
    new_tokens: int | None
    prompt: Several | None
    with_encoder: bool | None
    python: File | None
    onnxruntime: float | str | None
    litert: float | str | None


class _RunMeasureCompareGateSweepOptimize(TypedDict, total=False):
    items: str | None
    mode: Literal["sync", "pool", "futures"] | None
    thread_pool_size: int | None
    workers: int | None
    concurrent: bool | None
    simultaneous_iterations: int | None
    streams: int | None
    warmup: float | str | None


class _Run(TypedDict, total=False):
    do_not_print_output: bool | None
    full_output: bool | None
    top_k: int | None
    labels: File | None
    write_outputs_to_file: Several | None
    output_dir: File | None
    save_inputs: File | None
    check_consistency: bool | None


class _RunMeasureCompareGate(TypedDict, total=False):
    dequantize_output: bool | None


class _RunMeasureCompareGateOptimize(TypedDict, total=False):
    postprocess: str | Callable[[Any, Any], Any] | None


class _RunMeasureGate(TypedDict, total=False):
    expect: Any | None
    rtol: float | str | None
    atol: float | str | None
    threshold_time: float | str | None


class _RunMeasureGateProfile(TypedDict, total=False):
    iterations: int | None


class _RunMeasure(TypedDict, total=False):
    priority: Several | None


class _MeasureCompareGateSweepOptimize(TypedDict, total=False):
    period: str | None
    rate: float | str | None
    arrival: Literal["constant", "poisson"] | None


class _MeasureGate(TypedDict, total=False):
    duration: str | None
    target_error: float | str | None
    cold: int | None


class _Measure(TypedDict, total=False):
    find_rate: bool | None


class _MeasureCompareGateSweep(TypedDict, total=False):
    evict_cache: bool | None


class _MeasureGateSweep(TypedDict, total=False):
    require: Several | None


class _CompareGate(TypedDict, total=False):
    metric: Literal["mean", "p50", "p90", "p99", "load", "cold", "throughput", "memory", "cpu", "ttft", "tpot", "tokens", "encoder", "decoder"] | None
    strict: bool | None
    max_undetected: float | str | None
    outputs_may_change: bool | None
    layers: bool | None
    pair: Several | None


class _CompareGateSweepOptimize(TypedDict, total=False):
    tolerance: float | str | None
    budget: str | None


class _CompareGateOptimize(TypedDict, total=False):
    max_abs_error: float | str | None
    max_relative_error: float | str | None
    min_cosine: float | str | None
    min_top1_agreement: float | str | None


class _Compare(TypedDict, total=False):
    drift: float | str | None


class _RunMeasureCompareGateSweepOptimizeProfilePool(TypedDict, total=False):
    number_of_threads: int | None
    threads: int | None
    inter_op_threads: int | None
    parallel_execution: bool | None
    spinning: bool | None
    thread_affinity: Several | None
    pin_workers: bool | None
    global_thread_pool: bool | None
    allocator: Literal["arena", "system", "mimalloc"] | None
    shared_arena: bool | None
    arena_max_mem: int | str | None
    arena_initial_chunk: int | str | None
    arena_max_dead_bytes: int | str | None
    arena_extend: Literal["next-power-of-two", "same-as-requested"] | None
    arena_shrink: bool | None
    memory_pattern: bool | None
    optimization_level: Literal["none", "basic", "extended", "all"] | None
    session_config: Several | None
    log_severity: Literal["verbose", "info", "warning", "error", "fatal"] | None
    log_verbosity: int | None
    log_id: str | None
    compute: Several | None
    provider: Several | None
    provider_option: Several | None
    dynamic_backends_path: Several | None
    no_fallback: bool | None
    device: Several | None
    io_memory: Literal["host", "pinned", "device"] | None


class _RunMeasureCompareGateSweepOptimizePool(TypedDict, total=False):
    session_per_worker: bool | None
    engine: Literal["auto", "native", "python"] | None


class _RunMeasureCompareGateProfile(TypedDict, total=False):
    save_optimized_model: File | None


class RunOptions(
    _RunMeasureCompareGateSweepOptimizeProfileInspect,
    _RunMeasureCompareGateSweepProfileInspectPool,
    _RunMeasureCompareGateSweepOptimizeProfileInspectPool,
    _RunMeasureCompareGateSweepOptimizeProfile,
    _RunMeasureCompareGateSweepProfile,
    _RunMeasureCompareGateSweepOptimize,
    _Run,
    _RunMeasureCompareGate,
    _RunMeasureCompareGateOptimize,
    _RunMeasureGate,
    _RunMeasureGateProfile,
    _RunMeasure,
    _RunMeasureCompareGateSweepOptimizeProfilePool,
    _RunMeasureCompareGateSweepOptimizePool,
    _RunMeasureCompareGateProfile,
):
    pass


class MeasureOptions(
    _RunMeasureCompareGateSweepOptimizeProfileInspect,
    _RunMeasureCompareGateSweepProfileInspectPool,
    _RunMeasureCompareGateSweepOptimizeProfileInspectPool,
    _RunMeasureCompareGateSweepOptimizeProfile,
    _RunMeasureCompareGateSweepProfile,
    _RunMeasureCompareGateSweepOptimize,
    _RunMeasureCompareGate,
    _RunMeasureCompareGateOptimize,
    _RunMeasureGate,
    _RunMeasureGateProfile,
    _RunMeasure,
    _MeasureCompareGateSweepOptimize,
    _MeasureGate,
    _Measure,
    _MeasureCompareGateSweep,
    _MeasureGateSweep,
    _RunMeasureCompareGateSweepOptimizeProfilePool,
    _RunMeasureCompareGateSweepOptimizePool,
    _RunMeasureCompareGateProfile,
):
    pass


class CompareOptions(
    _RunMeasureCompareGateSweepOptimizeProfileInspect,
    _RunMeasureCompareGateSweepProfileInspectPool,
    _RunMeasureCompareGateSweepOptimizeProfileInspectPool,
    _RunMeasureCompareGateSweepOptimizeProfile,
    _RunMeasureCompareGateSweepProfile,
    _RunMeasureCompareGateSweepOptimize,
    _RunMeasureCompareGate,
    _RunMeasureCompareGateOptimize,
    _MeasureCompareGateSweepOptimize,
    _MeasureCompareGateSweep,
    _CompareGate,
    _CompareGateSweepOptimize,
    _CompareGateOptimize,
    _Compare,
    _RunMeasureCompareGateSweepOptimizeProfilePool,
    _RunMeasureCompareGateSweepOptimizePool,
    _RunMeasureCompareGateProfile,
):
    pass


class GateOptions(
    _RunMeasureCompareGateSweepOptimizeProfileInspect,
    _RunMeasureCompareGateSweepProfileInspectPool,
    _RunMeasureCompareGateSweepOptimizeProfileInspectPool,
    _RunMeasureCompareGateSweepOptimizeProfile,
    _RunMeasureCompareGateSweepProfile,
    _RunMeasureCompareGateSweepOptimize,
    _RunMeasureCompareGate,
    _RunMeasureCompareGateOptimize,
    _RunMeasureGate,
    _RunMeasureGateProfile,
    _MeasureCompareGateSweepOptimize,
    _MeasureGate,
    _MeasureCompareGateSweep,
    _MeasureGateSweep,
    _CompareGate,
    _CompareGateSweepOptimize,
    _CompareGateOptimize,
    _RunMeasureCompareGateSweepOptimizeProfilePool,
    _RunMeasureCompareGateSweepOptimizePool,
    _RunMeasureCompareGateProfile,
):
    pass


class SweepOptions(
    _RunMeasureCompareGateSweepOptimizeProfileInspect,
    _RunMeasureCompareGateSweepProfileInspectPool,
    _RunMeasureCompareGateSweepOptimizeProfileInspectPool,
    _RunMeasureCompareGateSweepOptimizeProfile,
    _RunMeasureCompareGateSweepProfile,
    _RunMeasureCompareGateSweepOptimize,
    _MeasureCompareGateSweepOptimize,
    _MeasureCompareGateSweep,
    _MeasureGateSweep,
    _CompareGateSweepOptimize,
    _RunMeasureCompareGateSweepOptimizeProfilePool,
    _RunMeasureCompareGateSweepOptimizePool,
):
    pass


class OptimizeOptions(
    _RunMeasureCompareGateSweepOptimizeProfileInspect,
    _RunMeasureCompareGateSweepOptimizeProfileInspectPool,
    _RunMeasureCompareGateSweepOptimizeProfile,
    _RunMeasureCompareGateSweepOptimize,
    _RunMeasureCompareGateOptimize,
    _MeasureCompareGateSweepOptimize,
    _CompareGateSweepOptimize,
    _CompareGateOptimize,
    _RunMeasureCompareGateSweepOptimizeProfilePool,
    _RunMeasureCompareGateSweepOptimizePool,
):
    pass


class ProfileOptions(
    _RunMeasureCompareGateSweepOptimizeProfileInspect,
    _RunMeasureCompareGateSweepProfileInspectPool,
    _RunMeasureCompareGateSweepOptimizeProfileInspectPool,
    _RunMeasureCompareGateSweepOptimizeProfile,
    _RunMeasureCompareGateSweepProfile,
    _RunMeasureGateProfile,
    _RunMeasureCompareGateSweepOptimizeProfilePool,
    _RunMeasureCompareGateProfile,
):
    pass


class InspectOptions(
    _RunMeasureCompareGateSweepOptimizeProfileInspect,
    _RunMeasureCompareGateSweepProfileInspectPool,
    _RunMeasureCompareGateSweepOptimizeProfileInspectPool,
):
    pass


class PoolOptions(
    _RunMeasureCompareGateSweepProfileInspectPool,
    _RunMeasureCompareGateSweepOptimizeProfileInspectPool,
    _RunMeasureCompareGateSweepOptimizeProfilePool,
    _RunMeasureCompareGateSweepOptimizePool,
):
    pass
