"""Every option, declared once. A field `thread_pool_size` is the flag `--thread-pool-size` and the key of that name."""

import os
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Annotated, Any, NamedTuple

import msgspec

from . import metrics
from .support import units
from .support.errors import UsageError, suggestion
from .support.options import (
    Assignment,
    Dim,
    Files,
    FixedSize,
    Function,
    InMemory,
    Option,
    Parsed,
    ProviderOption,
    Warmup,
    assignment,
    between,
    choice,
    comma_list,
    count_or_duration,
    dims,
    fixed_size,
    function_reference,
    one_of,
    option_of_provider,
    output_and_input,
    percent,
    signed,
    sized,
    switch,
    timed,
    version,
    whole,
)

MAX_THREADS = 1024
MAX_IN_FLIGHT = 10_000
MAX_INPUT_SETS = 10_000
MAX_TOKENS = 2**20
PROMPT_TOKENS, NEW_TOKENS = 128, 32
LOG_SEVERITIES = ("verbose", "info", "warning", "error", "fatal")
Words = tuple[str, ...]


# fmt: off
class Inputs(msgspec.Struct, frozen=True):
    """Inputs"""

    input_tensor_data: Annotated[tuple[str | Files | InMemory, ...], Option(
        "Read inputs from a file, a folder or a pattern. Several input sets are used in turn.", "[NAME=]PATH",
        short="-d", alias="data", names_files=True)] = ()
    input_tensor_shape: Annotated[Words, Option(
        "Set an input's shape, such as 1x3x224x224.", "[NAME=]SHAPE", short="-s", alias="shape")] = ()
    input_name: Annotated[Words, Option("The inputs that -d and -s refer to, in order.", "NAME", short="-i")] = ()
    output_name: Annotated[Words, Option("Fetch only these outputs.", "NAME", short="-o")] = ()
    dim: Annotated[tuple[Dim, ...], Option(
        "Set a free dimension, such as batch=4. A mix is written as batch=1:70%,4:30%.", "NAME=N", dims)] = ()
    fill: Annotated[Words, Option(
        "How to generate values: zeros, ones, random, positions, LO..HI, one value or a list.", "[NAME=]FILL")] = ()
    seed: Annotated[int, Option("The random seed for inputs and arrival times.", "N", whole(0, 2**32 - 1))] = 0
    input_sets: Annotated[int | None, Option(
        "Generate this many different input sets.", "N", whole(1, MAX_INPUT_SETS))] = None
    inputs: Annotated[str | InMemory | None, Option(
        "Call your function for the inputs: a dictionary of arrays, or several.", "FILE.py:FN", function_reference,
        names_files=True)] = None
    quantize_input: Annotated[bool, switch("Quantize -d data with the graph's scale and zero point.", "-q")] = False
    mean: Annotated[tuple[float, ...], Option(
        "Subtract this from image channels, on the scale of 0..1 or of 0..255.", "R,G,B", comma_list(signed))] = ()
    std: Annotated[tuple[float, ...], Option(
        "Then divide image channels by this.", "R,G,B", comma_list(between(units.number, 1e-9, 1e9)))] = ()
    feed: Annotated[tuple[Assignment, ...], Option(
        "Pass an output to the next step's input; * matches any text.", "OUTPUT=INPUT",
        output_and_input)] = ()
    steps: Annotated[int | None, Option(
        "Reset the state after this many steps.", "N", whole(1, 10**9))] = None
    prompt_tokens: Annotated[tuple[int, ...], Option(
        "Generate text after a prompt of this length. Give several lengths to measure each. [default: 128]", "N,...",
        comma_list(whole(1, MAX_TOKENS)))] = ()
    new_tokens: Annotated[int | None, Option(
        "Generate this many tokens after each prompt. [default: 32]", "N", whole(2, MAX_TOKENS))] = None
    prompt: Annotated[Words, Option(
        "Generate text after this prompt. It needs a tokenizer.json beside the model.", "TEXT")] = ()
    with_encoder: Annotated[bool, switch(
        "Generate with the encoder that lies beside this decoder, as for a folder that holds both.")] = False
    items: Annotated[str | None, Option(
        "Also report items per second. An inference has as many items as this dimension, or as A*B.", "DIM")] = None

    @property
    def generates(self) -> bool:
        return bool(self.prompt_tokens or self.new_tokens or self.prompt or self.with_encoder)

    @property
    def reads_stdin(self) -> bool:
        return "-" in self.input_tensor_data


class Outputs(msgspec.Struct, frozen=True):
    """Outputs"""

    do_not_print_output: Annotated[bool, switch("Do not print outputs.", "-N")] = False
    full_output: Annotated[bool, switch("Print every value.")] = False
    top_k: Annotated[int | None, Option("Print the K largest values, ranked.", "K", whole(1, 10_000))] = None
    labels: Annotated[str | None, Option("Class names for --top-k, one per line.", "FILE", names_files=True)] = None
    write_outputs_to_file: Annotated[Words, Option(
        "Write one file per output. Its extension chooses the format.", "FILE,...", short="-w")] = ()
    output_dir: Annotated[str | None, Option("Write every inference's outputs under this folder.", "DIR")] = None
    save_inputs: Annotated[str | None, Option(
        "Write the inputs to this folder, so that -d can read them.", "DIR")] = None
    dequantize_output: Annotated[bool, switch("Turn quantized outputs into floats.", "-l")] = False
    postprocess: Annotated[str | Function | None, Option(
        "Call your function with (inputs, outputs), and use its result as the outputs.",
        "FILE.py:FN", function_reference,
        names_files=True)] = None
    expect: Annotated[tuple[str | Files | InMemory, ...], Option(
        "Fail unless the outputs match those in this file, folder or pattern.", "[NAME=]PATH",
        names_files=True)] = ()
    rtol: Annotated[float, Option("Relative tolerance for outputs.", "X", units.number)] = 1e-3
    atol: Annotated[float, Option(
        "Absolute tolerance for outputs. The default shrinks for small values.", "X", units.number)] = 1e-5
    check_consistency: Annotated[bool, switch("Fail unless all inferences of one input agree.")] = False


class Load(msgspec.Struct, frozen=True):
    """How many, and how many at once"""

    iterations: Annotated[int | None, Option(
        "The number of inferences per model.", "N", whole(1, 10**12), short="-I")] = None
    mode: Annotated[str | None, choice("How inferences are scheduled.", "sync", "pool", "futures")] = None
    thread_pool_size: Annotated[int, Option(
        "Run inferences at once on a pool of K workers.", "K", whole(0, MAX_THREADS), short="-P", alias="workers")] = 0
    concurrent: Annotated[bool, switch("Run asynchronously: through futures, unless -P is given.", "-n")] = False
    simultaneous_iterations: Annotated[int | None, Option(
        "Keep N inferences submitted at once, through futures unless -P is given.",
        "N", whole(1, MAX_IN_FLIGHT))] = None
    priority: Annotated[Words, Option(
        "Each model's queue in the pool: high, medium or low.", "LEVEL,...",
        comma_list(one_of("high", "medium", "low")))] = ()
    streams: Annotated[int | None, Option(
        "Run N streams, each with its own state and its steps in order.", "N", whole(1, MAX_IN_FLIGHT))] = None
    period: Annotated[float | None, timed(
        "Each stream takes one step this often. A step must end before the next is due.")] = None
    rate: Annotated[float | None, Option(
        "Send R requests per second, even if the model cannot keep up.", "R",
        between(units.rate, 0.01, 1e6), "{:.12g}".format)] = None
    arrival: Annotated[str | None, choice("The spacing of arrivals. [default: poisson]", "constant", "poisson")] = None


class Length(msgspec.Struct, frozen=True):
    """How long to measure"""

    warmup: Annotated[Warmup | None, Option(
        "Warm up for N inferences or for a time. [default: until the times are steady]",
        "N|TIME", count_or_duration)] = None
    duration: Annotated[float | None, timed(
        "Measure for this long, such as 10s. With --target-error, it is an upper limit.")] = None
    target_error: Annotated[float | None, percent(
        "Stop when the error of the median is this small. [default: 1%]", 1e-4, 1)] = None
    find_rate: Annotated[bool, switch("Search for the highest arrival rate that holds every --require.")] = False
    cold: Annotated[int | None, Option(
        "Start N new processes, and time each until its first output.", "N", whole(1, 1000))] = None
    evict_cache: Annotated[bool, switch("Drop the model's files from the page cache before each cold start.")] = False


class Limits(msgspec.Struct, frozen=True):
    """Limits"""

    require: Annotated[tuple[metrics.Limit, ...], Option(
        f"Fail unless this limit holds, such as 'p99<20ms'. Metrics: {', '.join(metrics.LIMITABLE)}.", "LIMIT",
        metrics.parse_limit)] = ()
    threshold_time: Annotated[float, Option(
        "Fail if any inference takes more milliseconds than this.", "MS", units.milliseconds, short="-r")] = 0.0

    @property
    def all(self) -> list[metrics.Limit]:
        slowest = metrics.Limit(f"max<={self.threshold_time:g}ms", "max", "<=", self.threshold_time)
        return [*self.require, slowest] if self.threshold_time else list(self.require)


class Judging(msgspec.Struct, frozen=True):
    """The verdict"""

    metric: Annotated[str, choice(
        "What to compare. For a language model, the default is both ttft and tpot. With an encoder, it is encoder, "
        "decoder and ttft.", *metrics.COMPARABLE)] = "p50"
    tolerance: Annotated[float, percent(
        "A change smaller than this counts as 'same'. If the real change is at most half of it, the chance of a "
        "false 'slower' is at most 1 in 100.", 1e-4)] = 0.02
    budget: Annotated[float | None, timed(
        "The most time that the command may take, even with no verdict. In a gate, it is for each comparison. "
        "[default: 30s, or 4m for optimize, and more if the model is slow]")] = None
    strict: Annotated[bool, switch(
        "Exit 4 if a comparison is inconclusive, or could have missed a 25% slowdown on the default threads.")] = False
    max_undetected: Annotated[float | None, percent(
        "Fail if the measurements are too noisy to rule out a slowdown of this size. Without it, an inconclusive "
        "comparison exits 4 unless it rules out 10%, or the tolerance if that is larger.")] = None
    max_abs_error: Annotated[float | None, Option(
        "Fail if an output value differs from the baseline's by more than X.", "X", units.number)] = None
    max_relative_error: Annotated[float | None, percent(
        "Fail if an output differs from the baseline's by more than this share of its size.")] = None
    min_cosine: Annotated[float | None, Option(
        "Fail if the cosine similarity of the two models' outputs is below X.", "X", between(signed, -1, 1))] = None
    min_top1_agreement: Annotated[float | None, percent(
        "Fail if the two models choose the same class or token less often than this.", 0, 1)] = None
    outputs_may_change: Annotated[bool, switch(
        "Let the outputs' values differ grossly, as for a model that is retrained often. Constant, empty or "
        "non-finite outputs and a changed signature still count.")] = False
    layers: Annotated[bool, switch(
        "Compare the intermediate tensors too, to show where the two models start to differ.")] = False
    pair: Annotated[tuple[Assignment, ...], Option(
        "Pair an input or an output of the baseline with one of the candidate.", "NAME=NAME", assignment)] = ()
    drift: Annotated[float, percent("For saved results: how far the machine may have drifted between them.")] = 0.10


class Threads(msgspec.Struct, frozen=True):
    """Threads"""

    number_of_threads: Annotated[int, Option(
        "The threads that one inference uses. [default: the CPUs, divided among the workers]", "N",
        whole(0, MAX_THREADS), alias="threads")] = 0
    inter_op_threads: Annotated[int, Option(
        "Threads that run branches side by side. Implies --parallel-execution.", "N", whole(0, MAX_THREADS))] = 0
    parallel_execution: Annotated[bool, switch("Use the runtime's parallel executor.")] = False
    spinning: Annotated[bool | None, switch("Whether idle threads spin or sleep.")] = None
    thread_affinity: Annotated[tuple[int, ...], Option(
        "The CPU for each of the runtime's extra threads. CPUs count from 0.",
        "CPU,...", comma_list(whole(0, 4095)))] = ()
    pin_workers: Annotated[bool, switch("Keep each worker on one CPU.")] = False
    cpus: Annotated[int | None, Option("Use only N of the CPUs.", "N", whole(1, 4096))] = None
    global_thread_pool: Annotated[bool, switch("One pool of runtime threads for all sessions.")] = False
    session_per_worker: Annotated[bool, switch("Load the model once for each worker.")] = False


class Memory(msgspec.Struct, frozen=True):
    """Memory"""

    allocator: Annotated[str, choice("Where tensors come from.", "arena", "system", "mimalloc")] = "arena"
    mimalloc_path: Annotated[str | None, Option("The mimalloc library, if it is not found.", "FILE")] = None
    shared_arena: Annotated[bool | None, switch("One arena for all sessions. Sizing the arena implies it.")] = None
    arena_max_mem: Annotated[int | None, sized("The most that the arena may hold, such as 64MiB.", 1, 2**60)] = None
    arena_initial_chunk: Annotated[int | None, sized("The arena's first allocation.", 1, 2**31 - 1)] = None
    arena_max_dead_bytes: Annotated[int | None, sized(
        "Split a free chunk if using it whole would waste more than this.", 1, 2**31 - 1)] = None
    arena_extend: Annotated[str | None, choice("How the arena grows.", "next-power-of-two", "same-as-requested")] = None
    arena_shrink: Annotated[bool, switch("Give the arena's unused memory back after each inference.")] = False
    memory_pattern: Annotated[bool | None, switch("Whether one block is planned for all intermediate tensors.")] = None

    @property
    def shares_arena(self) -> bool:
        sizes = (self.arena_max_mem, self.arena_initial_chunk, self.arena_max_dead_bytes, self.arena_extend)
        return bool(self.shared_arena or any(sizes))


class Session(msgspec.Struct, frozen=True):
    """Session"""

    engine: Annotated[str, choice("What calls the runtime and takes the times.", "auto", "native", "python")] = "auto"
    signature: Annotated[str | None, Option(
        "For a .tflite model: the signature to run, or the number of a subgraph.", "TEXT")] = None
    optimization_level: Annotated[str, choice(
        "How much the runtime optimizes the graph.", "none", "basic", "extended", "all")] = "all"
    save_optimized_model: Annotated[str | None, Option("Write the optimized graph, as .onnx or .ort.", "FILE")] = None
    fix_dim: Annotated[tuple[FixedSize, ...], Option(
        "Fix a free dimension at load, for the optimizer.", "NAME=N", fixed_size)] = ()
    fix_denotation: Annotated[tuple[FixedSize, ...], Option(
        "Fix a free dimension by its denotation, such as DATA_BATCH=1.", "NAME=N", fixed_size)] = ()
    session_config: Annotated[tuple[Assignment, ...], Option(
        "Any other session configuration entry.", "KEY=VALUE", assignment)] = ()
    custom_ops: Annotated[Words, Option("A library of custom operators.", "LIB", names_files=True)] = ()
    log_severity: Annotated[str | None, choice("Show the runtime's log from this level up.", *LOG_SEVERITIES)] = None
    log_verbosity: Annotated[int, Option("The detail of the verbose log, in debug builds.", "N", whole(0, 100))] = 0
    log_id: Annotated[str | None, Option("The session's name in the runtime's log.", "TEXT")] = None
    timeout: Annotated[float | None, timed("Stop with an error if one inference runs longer than this.")] = None
    python: Annotated[str | None, Option(
        "Measure in another Python environment: its interpreter or folder.", "PATH")] = None
    onnxruntime: Annotated[str | None, Option(
        "Measure on this version of onnxruntime, which is installed in your cache.", "VERSION", version)] = None
    litert: Annotated[str | None, Option("The same for LiteRT, which runs .tflite models.", "VERSION", version)] = None


class Providers(msgspec.Struct, frozen=True):
    """Providers and devices"""

    compute: Annotated[Words, Option(
        "Execution providers, such as cuda,cpu. Later ones take the nodes that the first leaves. For a .tflite model: "
        "xnnpack, cpu or reference.", "NAME,...",
        comma_list(str), short="-c", alias="provider")] = ()
    provider_option: Annotated[tuple[ProviderOption, ...], Option(
        "An option for the first provider, or the one named.", "[PROVIDER:]KEY=VALUE", option_of_provider)] = ()
    dynamic_backends_path: Annotated[Words, Option(
        "A plug-in provider's library or folder, or a LiteRT delegate.", "PATH", short="-b", names_files=True)] = ()
    no_fallback: Annotated[bool, switch("Fail if any node would fall back to the CPU.")] = False
    device: Annotated[tuple[int, ...], Option(
        "Load the model on each device, and spread the workers over them.", "ID,...", comma_list(whole(0, 1023)))] = ()
    io_memory: Annotated[str, choice(
        "Where inputs and outputs are kept. With 'device', copies to and from it are not timed.", "host", "pinned",
        "device")] = "host"
# fmt: on


@dataclass(frozen=True)
class Settings:
    """All options, by topic. Make one with `Settings.of(iterations=10)`, which checks the values."""

    inputs: Inputs = Inputs()
    outputs: Outputs = Outputs()
    load: Load = Load()
    length: Length = Length()
    limits: Limits = Limits()
    judging: Judging = Judging()
    threads: Threads = Threads()
    memory: Memory = Memory()
    session: Session = Session()
    providers: Providers = Providers()
    given: frozenset[str] = field(default=frozenset(), compare=False)
    """The options that were set, even if to their defaults."""

    @classmethod
    def of(cls, **options: object) -> "Settings":
        return cls().updated(options)

    def __getitem__(self, key: str) -> Any:
        declared = DECLARATIONS[key]
        return getattr(getattr(self, declared.topic), declared.field)

    def updated(self, options: Mapping[str, object]) -> "Settings":
        """A copy with these options set. Values may be typed text; None resets one."""
        values = {declaration(name).key: value for name, value in options.items()}
        parsed = {key: DECLARATIONS[key].parse(value) for key, value in values.items() if value is not None}
        return self.without(*values)._with(parsed)

    def overridden_by(self, other: "Settings") -> "Settings":
        return self._with({key: other[key] for key in other.given})

    def only(self, keys: Collection[str]) -> "Settings":
        return Settings()._with({key: self[key] for key in self.given if key in keys})

    def without(self, *keys: str) -> "Settings":
        return self.only(self.given.difference(keys))

    def _with(self, values: Mapping[str, Any]) -> "Settings":
        topics: dict[str, Any] = {}
        for key, value in values.items():
            declared = DECLARATIONS[key]
            topic = topics.get(declared.topic) or getattr(self, declared.topic)
            topics[declared.topic] = msgspec.structs.replace(topic, **{declared.field: value})
        return replace(self, **topics, given=self.given.union(values))

    @property
    def judged_metrics(self) -> set[str]:
        """Those that a verdict or a limit is on."""
        return {self.judging.metric, *(limit.metric for limit in self.limits.all)}

    def changed(self) -> dict[str, Any]:
        """The options that differ from their defaults, as a result records them."""
        return {key: each.saved(self[key]) for key, each in DECLARATIONS.items() if self[key] != each.default}

    def flags(self) -> list[str]:
        """The command-line words that give these settings."""
        return [word for key, each in DECLARATIONS.items() if key in self.given for word in each.words(self[key])]

    def refuse_others(self, keys: Collection[str], command: str) -> None:
        """No option is ever silently ignored."""
        if stray := sorted(self.given.difference(keys)):
            raise UsageError(f"--{stray[0]} has no effect on {command}. Leave it out.")


class Given(NamedTuple):
    """One option with one value, as it would be typed."""

    key: str
    text: str


class Declaration(NamedTuple):
    key: str
    topic: str
    field: str
    default: Any
    option: Option

    @property
    def repeats(self) -> bool:
        return self.default == ()

    @property
    def is_switch(self) -> bool:
        return not self.option.metavar

    @property
    def flag(self) -> str:
        return self.option.short or f"--{self.key}"

    def parse(self, value: object) -> Any:
        if not self.repeats:
            return self._parse_one(value)
        if isinstance(value, Mapping):
            if any(hasattr(each, "__array__") and hasattr(each, "__len__") for each in value.values()):
                raise UsageError(f"Settings hold no arrays. Give {self.key} to run, measure or compare itself.")
            value = [f"{name}={each}" for name, each in value.items()]
        parsed = [self._parse_one(each) for each in (value if isinstance(value, list | tuple) else [value])]
        return tuple(part for each in parsed for part in (each if isinstance(each, tuple) else [each]))

    def _parse_one(self, value: object) -> Any:
        if isinstance(value, Parsed):
            return value
        try:
            if not isinstance(value, str | int | float | os.PathLike):
                raise ValueError(f"expected {self.option.metavar or 'on or off'}")
            if value == "":
                raise ValueError("it is empty")
            return self.option.parse(value)
        except ValueError as error:
            raise UsageError(f"Bad value '{str(value)[:80]}' for --{self.key}: {error}.") from None

    def saved(self, value: Any) -> Any:
        if self.repeats:
            return [each.text if isinstance(each, Parsed) else each for each in value]
        is_plain = self.is_switch or (self.option.show is str and not isinstance(value, Parsed))
        return value if is_plain else self.option.show(value)

    def words(self, value: Any) -> list[str]:
        if self.is_switch:
            return [self.flag] if value else [f"--no-{self.key}"] if self.default is None else []
        words = []
        for each in value if self.repeats else [value]:
            words += [self.flag, *(each.paths if isinstance(each, Files) else [self.option.show(each)])]
        return words


TOPICS: dict[str, Any] = {topic.name: type(topic.default) for topic in fields(Settings) if topic.name != "given"}
DECLARATIONS = {
    (key := each.name.replace("_", "-")): Declaration(key, name, each.name, each.default, each.type.__metadata__[0])
    for name, topic in TOPICS.items()
    for each in msgspec.structs.fields(topic)
}
_BY_NAME = DECLARATIONS | {each.option.alias: each for each in DECLARATIONS.values() if each.option.alias}


def is_option(name: str) -> bool:
    return name.strip().lstrip("-").replace("_", "-").lower() in _BY_NAME


def declaration(name: str) -> Declaration:
    key = name.strip().lstrip("-").replace("_", "-").lower()
    if key not in _BY_NAME:
        raise UsageError(f"There is no option '{name}'. {suggestion(key, _BY_NAME)}")
    return _BY_NAME[key]


def doubtful_percentages(options: Mapping[str, object]) -> list[str]:
    """A bare 1 means 100%, but whoever gives that as a tolerance has almost surely meant 1%."""
    warnings = []
    for name, value in options.items():
        if is_option(name) and declaration(name).key in ("tolerance", "max-undetected", "drift"):
            text = str(value).strip()
            if text.replace(".", "", 1).isdecimal() and 0.5 <= float(text) <= 1:
                meant = f"{float(text):g}%"
                warnings.append(f'{name} = {text} means {float(text):.0%}. If you meant {meant}, write "{meant}".')
    return warnings


def words_of_options(options: Iterable[Given]) -> list[str]:
    return [word for key, text in options for word in (DECLARATIONS[key].flag, text)]


def keys_of(*topics: str) -> frozenset[str]:
    return frozenset(key for key, declared in DECLARATIONS.items() if declared.topic in topics)


def parse_assignments(assignments: Collection[str], flag: str) -> dict[str, object]:
    """KEY=VALUE texts as options. A key that comes more than once gets a list."""
    options: dict[str, Any] = {}
    for text in assignments:
        name, equals, value = text.partition("=")
        declared = declaration(name)
        if not equals and not declared.is_switch:
            raise UsageError(f"{flag} takes KEY=VALUE, such as threads=2; got '{text}'.")
        key = declared.option.alias or declared.key  # the shorter, since it names the side
        options.setdefault(key, []).append(value if declared.repeats else value or "on")
    return {key: values if declaration(key).repeats or values[1:] else values[0] for key, values in options.items()}


def refuse_repeats(options: Mapping[str, object], flag: str) -> None:
    for key, value in options.items():
        if isinstance(value, list) and not declaration(key).repeats:
            raise UsageError(f"{flag} sets '{key}' more than once, and there is only one baseline. Give one value.")


RUNTIME_VERSION_KEYS = ("onnxruntime", "litert")
"""Each has the name of its runtime."""

# What each command takes.
RUNTIME_KEYS = keys_of("threads", "memory", "session", "providers")
_PACING = {"rate", "arrival", "period"}
RUN_KEYS = RUNTIME_KEYS | (keys_of("inputs", "outputs", "load") - _PACING) | {"threshold-time", "warmup"}
BENCH_KEYS = RUNTIME_KEYS | keys_of("inputs", "load", "length", "limits") | {"expect", "rtol", "atol", "postprocess"}
BENCH_KEYS |= {"dequantize-output"}
SIDE_KEYS = RUNTIME_KEYS | (keys_of("inputs", "load") - {"iterations", "priority"}) | {"warmup", "evict-cache"}
COMPARE_KEYS = SIDE_KEYS | keys_of("judging") | {"postprocess", "dequantize-output"}
GATE_KEYS = (COMPARE_KEYS - {"drift"}) | BENCH_KEYS - {"find-rate", "priority"}
SWEEP_KEYS = SIDE_KEYS - {"save-optimized-model"} | {"require", "tolerance", "budget"}
OPTIMIZE_KEYS = SIDE_KEYS - {"save-optimized-model", "evict-cache", "signature", "python", *RUNTIME_VERSION_KEYS}
OPTIMIZE_KEYS -= {"output-name", "prompt", "prompt-tokens", "new-tokens", "with-encoder"}
OPTIMIZE_KEYS |= {"max-abs-error", "max-relative-error", "min-cosine", "min-top1-agreement", "postprocess"}
OPTIMIZE_KEYS |= {"tolerance", "budget"}
PROFILE_KEYS = RUNTIME_KEYS - {"engine", "session-per-worker"} | keys_of("inputs") - {"items"} | {"iterations"}
INSPECT_KEYS = keys_of("inputs") - {"items", "steps", "prompt", "prompt-tokens", "new-tokens", "with-encoder"} | {
    "fix-dim",
    "fix-denotation",
    "custom-ops",
    "signature",
}
