"""Options that cannot go together. They are refused before any work is done."""

from pathlib import Path

from ..metrics import METRICS, parse_limit
from ..settings import Settings
from ..support import files, system
from ..support.errors import UsageError
from .concurrency import concurrency


def check(settings: Settings) -> None:
    concurrency(settings)
    for clashes, message in _rules(settings):
        if clashes:
            raise UsageError(message)
    if settings.session.save_optimized_model:
        files.check_writable(Path(settings.session.save_optimized_model))


def _rules(settings: Settings) -> list[tuple[object, str]]:
    load, length, outputs = settings.load, settings.length, settings.outputs
    threads, memory = settings.threads, settings.memory
    allowed = system.allowed_cpus()
    affinity = threads.thread_affinity
    metrics = [settings.judging.metric, *(parse_limit(text).metric for text in settings.limits.require)]
    return [
        (load.rate and load.period, "--rate and --period both set the pace. Give one of them."),
        (
            length.find_rate and (load.rate or load.period),
            "--find-rate chooses the pace. Leave out --rate and --period.",
        ),
        (load.arrival and not (load.rate or length.find_rate), "--arrival needs --rate or --find-rate."),
        (
            (load.rate or load.period or length.find_rate) and load.simultaneous_iterations,
            "The arrival rate decides how many inferences are in flight. Leave out --simultaneous-iterations.",
        ),
        (
            not settings.inputs.generates and any(METRICS[name].is_of_generation for name in metrics),
            "ttft, tpot and tokens are the metrics of a language model. Add --prompt-tokens N to generate tokens.",
        ),
        (
            settings.inputs.generates and settings.providers.io_memory != "host",
            "When tokens are generated, the cache stays on the device anyway. Leave out --io-memory.",
        ),
        (outputs.labels and not outputs.top_k, "--labels names the classes for --top-k. Add --top-k K."),
        (
            outputs.do_not_print_output and (outputs.full_output or outputs.top_k),
            "-N prints no outputs, so --full-output and --top-k would do nothing. Leave one out.",
        ),
        (
            memory.shares_arena and memory.allocator != "arena",
            f"--allocator {memory.allocator} has no arena. Leave out its options.",
        ),
        (
            memory.shares_arena and memory.shared_arena is False,
            "The runtime applies the --arena options only to a shared arena. Leave out --no-shared-arena.",
        ),
        (memory.mimalloc_path and memory.allocator != "mimalloc", "--mimalloc-path needs --allocator mimalloc."),
        (
            threads.global_thread_pool and (threads.spinning is not None or affinity),
            "The runtime lets Python set neither spinning nor affinity on the global pool. Leave one out.",
        ),
        (
            affinity and threads.number_of_threads not in (0, len(affinity) + 1),
            f"--thread-affinity needs one CPU for each thread but the caller: {threads.number_of_threads - 1} here.",
        ),
        (
            not set(affinity) <= set(allowed[: threads.cpus]),
            f"--thread-affinity names a CPU that this process may not use. It has: {allowed[: threads.cpus]}.",
        ),
        ((threads.cpus or 0) > len(allowed), f"--cpus {threads.cpus} is more than the {len(allowed)} here."),
        (
            (affinity or threads.pin_workers or threads.cpus) and not system.LINUX,
            "--thread-affinity, --pin-workers and --cpus work only on Linux. Leave them out.",
        ),
        (
            settings.session.log_verbosity and settings.session.log_severity != "verbose",
            "--log-verbosity needs --log-severity verbose.",
        ),
    ]
