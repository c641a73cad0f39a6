"""Every rule on options that needs no model. They are all checked before any work starts."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from ..measuring.concurrency import asking_for_a_pool, asking_for_several, concurrency
from ..measuring.overwriting import written_files
from ..metrics import GOALS, METRICS
from ..process import interpreter
from ..settings import DECLARATIONS, MAX_INPUT_SETS, MAX_THREADS, Settings
from ..support import files, system
from ..support.errors import UsageError
from ..workload.kinds import generation_clash

MAX_MODELS = 64
MAX_CASES = 10_000
MAX_MIXED_SHAPES = 256
MAX_PROFILED_RUNS = 1000

_NOT_WITH_STDIN = ("iterations", "write-outputs-to-file", "output-dir", "save-inputs", "expect", "check-consistency")


class Rule(NamedTuple):
    is_broken: object
    message: str
    commands: str = ""
    """Those that it holds for, if not for all."""


def check(command: str, sides: Sequence[Settings], **own: Any) -> None:
    """`sides` are the settings of each model that the command would load, and `own` its flags that are no settings."""
    if command in ("run", "bench", "profile") and not 0 < len(sides) <= MAX_MODELS:
        raise UsageError(f"Name from 1 to {MAX_MODELS} models, as in: execnet {command} model.onnx")
    if (goal := own.setdefault("goal", "latency")) not in GOALS:
        raise UsageError(f"There is no goal '{goal}'. Choose from: {', '.join(GOALS)}.")
    for settings in dict.fromkeys(sides):
        for rule in _table(command, settings, sides, own):
            if rule.is_broken and (not rule.commands or command in rule.commands.split()):
                raise UsageError(rule.message)
        if settings.session.save_optimized_model:
            files.check_writable(Path(settings.session.save_optimized_model))
    for settings in sides:  # now, so that a download takes nothing from a budget or a time-out
        interpreter.runtime_folders(settings)


def _has_twice(paths: Sequence[str | Path]) -> bool:
    return len({Path(path).resolve() for path in paths}) < len(paths)


def _table(command: str, settings: Settings, sides: Sequence[Settings], own: dict[str, Any]) -> list[Rule]:
    inputs, outputs, load, length = settings.inputs, settings.outputs, settings.load, settings.length
    threads, memory, session, devices = settings.threads, settings.memory, settings.session, settings.providers.device
    planned, allowed, affinity = concurrency(settings), system.allowed_cpus(), threads.thread_affinity
    ranked = METRICS[settings.judging.metric if own["goal"] == "latency" else GOALS[own["goal"]]]
    accept, reason, shard = own.get("accept"), own.get("reason"), own.get("shard")
    judged = settings.judged_metrics | {ranked.name}
    limits_latency = any(limit.is_on_latency for limit in settings.limits.all)
    on_a_pool, at_once = asking_for_a_pool(settings), asking_for_several(settings)
    against_mode = {"sync": on_a_pool + at_once, "futures": on_a_pool}.get(load.mode or "", [])
    asked, shapes = load.simultaneous_iterations or 0, math.prod(len(dim.mix) for dim in inputs.dim)
    has_data = bool(inputs.input_tensor_data or inputs.inputs)
    of_generation = generation_clash(settings.updated({"metric": ranked.name}))
    not_for_lines = [DECLARATIONS[key].flag for key in _NOT_WITH_STDIN if settings[key]]
    # fmt: off
    return [
        # Inputs
        Rule(inputs.inputs and inputs.input_tensor_data, "--inputs and -d both supply the inputs. Give one of them."),
        Rule(inputs.input_sets and (has_data or inputs.prompt),
             "--input-sets generates inputs, but you have given your own. Leave it out."),
        Rule(shapes > MAX_MIXED_SHAPES,
             f"--dim makes more than the limit of {MAX_MIXED_SHAPES} shapes. Mix fewer sizes."),
        Rule(inputs.feed and shapes > 1,
             "--feed cannot follow a mix of sizes, since the state must fit the next step. Give one size."),
        Rule(inputs.reads_stdin and command != "run",
             f"Only run reads inputs from stdin. For {command}, save them to a file and give that to -d."),
        Rule(inputs.reads_stdin and (len(sides) > 1 or len(inputs.input_tensor_data) > 1 or shapes > 1),
             "With -d -, each line holds all the inputs of one model. Leave out the other models, -d or sizes."),
        Rule(inputs.reads_stdin and not_for_lines,
             f"With -d -, each line runs once and its row holds the outputs. Leave out {' and '.join(not_for_lines)}."),
        Rule(inputs.reads_stdin and planned.streams > 1,
             "With -d -, the lines are the steps of one stream, which run in turn. Leave out -P, -n and --streams."),
        Rule(inputs.reads_stdin and inputs.generates,
             "-d - does not supply prompts. Give them with --prompt, or in a file."),
        # Generation
        Rule(of_generation, of_generation),
        Rule(bool(inputs.prompt_tokens) + bool(inputs.prompt) + has_data > 1,
             "--prompt-tokens, --prompt and -d or --inputs each supply the prompts. Give one of them."),
        Rule(len(set(inputs.prompt_tokens)) < len(inputs.prompt_tokens),
             "--prompt-tokens has a length twice. Give each once."),
        Rule(len(inputs.prompt_tokens) * (inputs.input_sets or 1) > MAX_INPUT_SETS,
             f"That makes more than the limit of {MAX_INPUT_SETS:,} prompts. Ask for fewer."),
        Rule(inputs.generates and settings.providers.io_memory != "host",
             "When tokens are generated, the cache stays on the device anyway. Leave out --io-memory."),
        # Outputs
        Rule(outputs.labels and not outputs.top_k, "--labels names the classes for --top-k. Add --top-k K."),
        Rule(outputs.do_not_print_output and (outputs.full_output or outputs.top_k),
             "-N prints no outputs, so --full-output and --top-k would do nothing. Leave one out."),
        Rule((outputs.postprocess or outputs.dequantize_output) and not outputs.expect,
             "bench shows no outputs, so --postprocess and -l matter only with --expect. Leave them out.", "bench"),
        Rule(outputs.write_outputs_to_file and len(sides) > 1,
             "-w takes one model. For the outputs of several, use --output-dir."),
        Rule(_has_twice(written_files(settings)),
             "-w names one file twice, so an output would be lost. Give each its own."),
        Rule(_has_twice([path for side in sides if (path := side.session.save_optimized_model)]),
             "--save-optimized-model takes one model, since several would write one file. In a comparison, give "
             "each side its own, as in: --candidate save-optimized-model=FILE"),
        # The load
        Rule(against_mode, f"--mode {load.mode} cannot go with {' or '.join(against_mode)}. Leave one out."),
        Rule(load.rate and load.period, "--rate and --period both set the pace. Give one of them."),
        Rule(length.find_rate and (load.rate or load.period),
             "--find-rate chooses the pace. Leave out --rate and --period."),
        Rule(load.arrival and not (load.rate or length.find_rate), "--arrival needs --rate or --find-rate."),
        Rule((load.rate or load.period or length.find_rate) and asked,
             "The arrival rate decides how many inferences are in flight. Leave out --simultaneous-iterations."),
        Rule(load.streams and asked > load.streams,
             f"A stream has one inference in flight, so {asked} at once need --streams {asked} or more."),
        Rule(planned.workers > MAX_THREADS,
             f"Futures take a thread each, and the limit is {MAX_THREADS:,}. Use a pool: add -P K."),
        Rule(len(devices) > planned.workers,
             f"--device names {len(devices)} devices for {planned.workers} worker(s). Add -P."),
        Rule(len(load.priority) not in (0, len(sides)),
             f"--priority needs one level for each model: {len(sides)}, not {len(load.priority)}."),
        Rule(len(sides) > 2 or (load.iterations or 0) > MAX_PROFILED_RUNS,
             f"profile takes one or two models, and at most {MAX_PROFILED_RUNS:,} runs (-I).", "profile"),
        # What is measured
        Rule(ranked.higher_is_better and (load.rate or load.period),
             f"With --rate or --period the arrivals set the {ranked.name} of every side alike. "
             "Leave them out, or judge a latency instead.", "compare sweep optimize"),
        Rule("missed" in judged and not load.period,
             "Only paced streams can miss deadlines. Add --period, or leave out the limit on 'missed'."),
        Rule(length.find_rate and not limits_latency,
             "The search for a rate needs a limit on latency, such as --require 'p99<30ms'."),
        Rule(length.find_rate and (load.iterations or length.target_error),
             "--find-rate chooses each trial's length, up to --duration. Leave out -I and --target-error."),
        Rule(length.evict_cache and not (length.cold or "cold" in judged),
             "--evict-cache applies to cold starts. Ask for them with --cold N, --metric cold or --goal cold."),
        # The gate
        Rule(shard and not 1 <= shard[0] <= shard[1] <= MAX_CASES, "--shard takes I/N with I from 1 to N, as in 2/4."),
        Rule(own.get("calibrate") and (own.get("against") or own.get("baseline")),
             "--calibrate compares each case with itself. Leave out --against and --baseline."),
        Rule((accept is None) != (reason is None) or (reason is not None and not reason.strip()),
             "--accept and --reason go together, as in: --accept model.onnx --reason 'Larger input size'"),
        Rule(accept is not None and (own.get("only") or shard or own.get("calibrate")),
             "--accept measures the one case that it names. Leave out --only, --shard and --calibrate."),
        # The runtime
        Rule((memory.shares_arena or memory.arena_shrink) and memory.allocator != "arena",
             f"--allocator {memory.allocator} has no arena. Leave out its options."),
        Rule(memory.shares_arena and memory.shared_arena is False,
             "The runtime applies the --arena options only to a shared arena. Leave out --no-shared-arena."),
        Rule(memory.mimalloc_path and memory.allocator != "mimalloc", "--mimalloc-path needs --allocator mimalloc."),
        Rule(threads.global_thread_pool and (threads.spinning is not None or affinity),
             "The runtime lets Python set neither spinning nor affinity on the global pool. Leave one out."),
        Rule(affinity and threads.number_of_threads not in (0, len(affinity) + 1),
             f"--thread-affinity needs one CPU for each thread but the caller: {threads.number_of_threads - 1} here."),
        Rule(session.log_verbosity and session.log_severity != "verbose",
             "--log-verbosity needs --log-severity verbose."),
        # This machine
        Rule(not set(affinity) <= set(allowed[: threads.cpus]),
             f"--thread-affinity names a CPU that this process may not use. It has: {allowed[: threads.cpus]}."),
        Rule((threads.cpus or 0) > len(allowed), f"--cpus {threads.cpus} is more than the {len(allowed)} here."),
        Rule((affinity or threads.pin_workers or threads.cpus or length.evict_cache) and not system.LINUX,
             "--thread-affinity, --pin-workers, --cpus and --evict-cache work only on Linux. Leave them out."),
    ]
    # fmt: on
