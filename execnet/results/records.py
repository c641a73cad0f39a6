"""The saved records. From format 1 on, they change only by addition or through a migration."""

import math
from array import array
from collections.abc import Iterable
from typing import Any, Literal

import msgspec
from msgspec import field

from ..metrics import METRICS
from ..support.errors import EXIT_CANNOT_RUN, Failure

ONE_THREAD, DEFAULT_THREADS = "one thread", "default threads"
MAX_UNSEEN_LOSS = 0.25
NOT_FINITE = "NaN or Inf differ"
"""An output's `problem`, if that is the only one."""
NEWLY_NOT_FINITE = "NaN or Inf where the baseline has numbers"
"""Likewise for a layer."""
ACCURACY_LIMITS = ("max-abs-error", "max-relative-error", "min-cosine", "min-top1-agreement")

Role = Literal["", "baseline", "candidate", "alone"]
OutputChange = Literal["signature", "values"]
Verdict = Literal["slower", "faster", "same", "inconclusive", "new", "not_comparable", "error"]


class Column(array):
    """A list of integers at eight bytes each: a million inferences in Python lists would take 200 MB."""

    def __new__(cls, values: Iterable[int] | bytes = ()) -> "Column":
        return super().__new__(cls, "q", values)  # type: ignore[return-value]


class Record(msgspec.Struct):
    pass


class Machine(Record):
    name: str
    system: str
    architecture: str
    cpu: str
    usable_cpus: int
    memory_mb: int
    core_kinds: list[list[int]] = []
    """If the usable cores differ, as big and little ones do: the CPUs of each kind, the fastest first."""


class Model(Record):
    source: str
    sha256: str
    """Of the model file, followed by its external data files in name order, and then by its other parts."""
    bytes: int


class Input(Record):
    name: str
    dtype: str
    shape: list[int] | None
    source: str


class Summary(Record):
    """Latency over every inference that succeeded, whether or not its row was kept."""

    count: int
    mean_ms: float
    p50_ms: float
    p90_ms: float
    p99_ms: float
    throughput_per_s: float
    min_ms: float = 0.0
    max_ms: float = 0.0
    items_per_s: float | None = None
    intervals_ms: dict[str, tuple[float, float]] = {}
    """95% intervals by metric, which hold for this load of the model."""
    thin: list[str] = []
    """Percentiles with too few samples beyond them to be trusted."""
    other_metrics: dict[str, float] = {}
    """Metrics that have no field of their own, each in the unit that --print uses."""

    def figures(self) -> dict[str, float]:
        latencies = {name: getattr(self, f"{name}_ms") for name in ("min", "mean", "p50", "p90", "p99", "max")}
        return self.other_metrics | latencies | {"throughput": self.items_per_s or self.throughput_per_s}


class Group(Record):
    """One shape of a mix, the first or later steps of a sequence, or one part of an open loop's latency."""

    name: str
    summary: Summary
    share: float = 1.0


class Rows(Record):
    """One list per column. Times are nanoseconds from the run's start."""

    id: Column = field(default_factory=Column)
    worker: Column = field(default_factory=Column)
    input_set: Column = field(default_factory=Column)
    status: list[Literal["ok", "failed"]] = []
    scheduled_ns: Column = field(default_factory=Column)
    start_ns: Column = field(default_factory=Column)
    end_ns: Column = field(default_factory=Column)
    output: Column = field(default_factory=Column)
    """An index into the run's `outputs`, or -1. Empty if no outputs were kept."""
    stream: Column = field(default_factory=Column)
    step: Column = field(default_factory=Column)


class Output(Record):
    name: str
    dtype: str
    shape: list[int] | None
    values: list[Any] = []
    """The first values, or all. NaN and infinities are strings."""
    abridged: bool = False
    min: float | None = None
    max: float | None = None
    top: list[tuple[int, str, float | str]] = []
    """Index, label and value."""


class Memory(Record):
    load_mb: float
    """What stayed resident after loading."""
    peak_mb: float
    """The most that loading and running added to the process."""


class MemoryHistory(Record):
    """What the process had added to its resident memory, from loading to the end of a benchmark."""

    trend: Literal["levels off", "keeps growing", "is returned"]
    points: list[tuple[float, float, float]]
    """Seconds since loading, the MB held then, and the most since the point before. The first is the loaded model."""
    timed_from_s: float
    held_mb: float
    """At the end."""
    growth_mb_per_1000: float = 0.0
    """For each thousand inferences, if it keeps growing."""
    raised_by: int | None = None
    """The input set that raised the peak most, if one stands out."""
    raised_by_shape: str = ""
    raised_mb: float = 0.0


class FirstUse(Record):
    """How much longer a shape took the first time than later. The model's very first inference is left out."""

    shapes: int
    median_extra_ms: float
    worst_set: int
    worst_shape: str
    worst_first_ms: float
    worst_later_ms: float


class Phase(Record):
    name: str
    wall_ms: float
    cpu_ms: float
    resident_mb: float


class Pace(Record):
    """How an open loop or paced streams fared."""

    offered_per_s: float
    arrival: str
    parts: list[Group]
    overloaded: bool = False
    streams: int | None = None
    period_ms: float | None = None
    missed: int | None = None
    real_time_factor: float | None = None


class RateTrial(Record):
    rate_per_s: float
    held: bool
    detail: str


class ColdStart(Record):
    """Medians over fresh processes."""

    count: int
    total_ms: float
    min_ms: float
    max_ms: float
    parts_ms: dict[str, float]
    peak_mb: float
    evicted: bool


class Cost(Record):
    """An operator type's or a node's own time in one inference."""

    name: str
    operator: str
    ms: float
    calls: float
    provider: str = ""
    shapes: str = ""


class ProfiledShape(Record):
    """One shape of a mix, or a range of shapes."""

    name: str
    runs: int
    ms: float
    operators: list[Cost]


class KnownCause(Record):
    """A well-known reason for slowness that a profile shows."""

    code: str
    cause: str
    cure: str
    ms: float
    """The time of the kernels that show it, in one profiled inference. A cure saves only a part of that."""
    share: float
    """Of the profiled time."""


class Profile(Record):
    runs: int
    profiled_ms: float
    unprofiled_ms: float
    kernels_ms: float
    outside_ms: float
    operators: list[Cost]
    nodes: list[Cost]
    events: list[tuple[str, str, int, int, int]] = []
    """For traces: name, operator, thread, start and duration in µs, over the first profiled runs."""
    has_launch_times: bool = False
    """The runtime did not time the device, so a node's time is only that of handing it to the device."""
    shapes: list[ProfiledShape] = []
    """For a mix, the smallest first. The times above are means over all, and the nodes' shapes are the last one's."""
    known_causes: list[KnownCause] = []


class Prompts(Record):
    """The figures for one length of prompt, or for a range of lengths."""

    name: str
    prompt_tokens: float
    sequences: int
    values: dict[str, float]
    """'ttft' and 'tpot' in ms, and 'tokens' per second. With an encoder, also 'encoder', 'decoder' and 'sequence'
    in ms, and for sound 'rtfx', which is the sound's length over the time taken."""
    intervals: dict[str, tuple[float, float]]
    """95% intervals, where there were enough sequences."""
    prompt_tokens_per_s: float
    new_tokens: float | None = None
    """With an encoder: the median number in a sequence."""
    sound_s: float | None = None
    """The median length of the sound, without added silence."""


class Generated(Record):
    """One sequence."""

    id: int
    tokens: list[int]
    step_ms: list[float]
    """The time to each token from the one before it. The first includes the prompt."""
    text: str | None = None


class Generation(Record):
    new_tokens: int
    cache: str
    """'one shared buffer' or 'each output is the next input', or a mix of the two."""
    lengths: int = 1
    """How many lengths of prompt there are. `prompts` lacks any that did not get their turn."""
    prompts: list[Prompts] = []
    sequences: list[Generated] = []
    batch: int = 1
    """How many sequences one inference generates."""
    stops: bool = False
    """Whether a sequence stops at the end of its text. `new_tokens` is then only its limit."""
    files: list[str] = []
    """Their names, if the model has several."""


class Run(Record):
    name: str
    engine: str = ""
    providers: list[str] = []
    load_ms: float = 0.0
    inputs: list[Input] = []
    summary: Summary | None = None
    samples: Rows = field(default_factory=Rows)
    model: Model | None = None
    settings: dict[str, Any] = {}
    """The options that differ from their defaults."""
    guesses: list[str] = []
    """Command-line words that fix what was guessed."""
    input_sets: int = 1
    workload_sha256: str = ""
    versions: dict[str, str] = {}
    machine: Machine | None = None
    nodes_by_provider: dict[str, int] = {}
    mode: str = "sync"
    workers: int = 1
    in_flight: int = 1
    threads: int = 0
    threads_note: str = ""
    priority: str | None = None
    first_inference_ms: float | None = None
    overall_ms: float = 0.0
    failed: int = 0
    warmup: str = ""
    stopped: str = ""
    stable: bool | None = None
    cpu_cores: float | None = None
    memory: Memory | None = None
    groups: list[Group] = []
    histogram: list[tuple[float, float, int]] = []
    """Low and high edge in ms, and count."""
    timeline: list[tuple[float, float, float]] = []
    """For each block: its end in seconds, its median and its 90th percentile in ms."""
    outputs: list[list[Output]] = []
    pace: Pace | None = None
    rate_trials: list[RateTrial] = []
    found_rate_per_s: float | None = None
    cold: ColdStart | None = None
    profile: Profile | None = None
    phases: list[Phase] = []
    scheduler: str = ""
    """'native' or 'python', or 'back to back' where each worker repeats without a queue."""
    generation: Generation | None = None
    """For a language model. Each of its inferences is then one whole sequence."""
    devices: list[str] = []
    """The accelerators that it ran on. `memory` does not count theirs."""
    case: str = ""
    role: Role = ""
    """In a comparison, its side. 'alone' is the candidate in a benchmark of its own."""
    sources: list[str] = []
    """For each input set, the file and the row that it came from. Empty if the inputs were generated."""
    memory_history: MemoryHistory | None = None
    first_use: FirstUse | None = None

    def source_of(self, input_set: int) -> str:
        return self.sources[input_set] if 0 <= input_set < len(self.sources) else ""

    def figures(self) -> dict[str, float]:
        """Every metric that it has, each in the unit that --print uses."""
        found: dict[str, float | None] = {"first": self.first_inference_ms, "load": self.load_ms}
        found["cold"] = self.cold.total_ms if self.cold else None
        found["memory"] = self.memory.peak_mb if self.memory else None
        found["rate"] = self.found_rate_per_s
        if self.summary:
            found |= self.summary.figures()
            found["missed"] = (
                (self.pace.missed or 0) / self.summary.count if self.pace and self.pace.period_ms else None
            )
        parts = [each.values for each in self.generation.prompts] if self.generation else []
        for name in {name for values in parts for name in values if name in METRICS}:  # the worst part counts
            values = [each[name] for each in parts if name in each]
            found[name] = min(values) if METRICS[name].higher_is_better else max(values)
        return {name: value for name in METRICS if (value := found.get(name)) is not None}

    def metric(self, name: str) -> float | None:
        """A figure by the name that --require and --print use, or None if this run has none."""
        return self.figures().get(name)


class Check(Record):
    run: str
    check: str
    held: bool
    detail: str = ""
    against: str = ""
    """In a gate: the baseline, if the check needs one."""
    option: str = ""
    """For an accuracy limit: the option that asked for it."""
    change: OutputChange | None = None
    """If it looks for a change that a gate file can accept."""
    accepted: str = ""
    """The reason that the gate file gives. With one, it does not fail although it has not held."""
    is_undecided: bool = False
    """It has not held only because the budget was too short to check it on every input set."""

    @property
    def compares_outputs(self) -> bool:
        return self.option in ACCURACY_LIMITS


class NotChecked(Record):
    """Something that a check was asked to cover, and did not."""

    run: str
    what: str
    reason: str


class Agreement(Record):
    """How far one output differs between two sides, over the input sets."""

    output: str
    sets: int
    max_abs_error: float | None = None
    mean_abs_error: float | None = None
    """The mean, over the input sets, of each set's largest error."""
    min_cosine: float | None = None
    mean_cosine: float | None = None
    top1_agreement: float | None = None
    problem: str = ""
    mean_value_error: float | None = None
    """The mean absolute error over all values."""
    values: int | None = None
    """How many values were compared. Those that are NaN or Inf on both sides do not count."""
    worst_row_cosine: float | None = None
    """A row runs along the last axis."""
    candidate_output: str = ""
    """If the candidate has another name for it."""
    has_classes: bool = True
    """Whether it looks like labels or class scores. For an embedding, top-1 agreement means nothing."""
    worst_input: str = ""
    """The input set with the lowest cosine, if there are several."""
    largest_error_input: str = ""
    max_relative_error: float | None = None
    """The worst input set's error, as a share of the output's size. Both are root mean squares."""


class Layer(Record):
    """How far one intermediate tensor differs between two sides. Decibels are None where the two are equal."""

    tensor: str
    node: str
    operator: str
    snr_db: float | None
    cosine: float
    input_snr_db: float | None
    """The lowest among the compared tensors that the node takes."""
    loss_db: float
    """How much of the signal-to-noise ratio is lost at this node."""
    problem: str = ""


class Layers(Record):
    baseline: str
    candidate: str
    input_sets: int
    tensors: list[Layer]
    """In graph order."""
    unmatched: int
    """How many of the baseline's computed tensors have no counterpart."""


class Change(Record):
    """The time of an operator type or a node in two profiles. A missing side is None."""

    name: str
    operator: str
    baseline_ms: float | None
    candidate_ms: float | None
    clear: bool = True
    """Whether the difference stands clear of the noise."""
    baseline_operator: str = ""
    """If the baseline computes the same tensors with other operators."""
    graph_change: str = ""
    """The one of the explanation's `graph_changes` that names this node."""


class Explanation(Record):
    baseline: str
    candidate: str
    operators: list[Change]
    nodes: list[Change]
    graph_changes: list[str] = []
    """Sentences about the two graphs themselves."""
    matched_share: float | None = None
    """The share of the profiled time that is spent on nodes which both sides have, on the side where it is lower."""
    known_causes: list[KnownCause] = []
    """Those in the candidate's profile that account for much of the slowdown."""


class Acceptance(Record):
    """A change that the gate file records as intended, and all that it is tied to."""

    reason: str
    up_to: float
    """The largest ratio that it excuses."""
    metric: str
    """Empty if it excuses no slowdown."""
    baseline_sha256: str
    candidate_sha256: str
    differences: str = ""
    """Before 0.3.0, it was tied to this text in place of `options_sha256`."""
    options_sha256: str = ""
    changes: list[OutputChange] = []
    """What it excuses apart from a slowdown."""

    def excuses(self, change: OutputChange) -> bool:
        """One from before 0.3.0 could name no such changes, and stood for its two models as a whole."""
        return change in self.changes or not (self.changes or self.options_sha256)


class Comparison(msgspec.Struct, frozen=True):
    """A ratio above 1 means that the candidate is worse, whatever the metric."""

    baseline: str
    candidate: str
    metric: str
    verdict: Verdict
    ratio: float | None = None
    low: float | None = None
    high: float | None = None
    confidence: float = 0.99
    tolerance: float = 0.02
    rounds: int = 0
    case: str = ""
    group: str = ""
    baseline_value: float | None = None
    candidate_value: float | None = None
    detectable: float | None = None
    """The smallest change that these rounds could have shown."""
    seconds: float = 0.0
    note: str = ""
    round_ratios: list[float] = []
    groups: list["Comparison"] = []
    agreement: list[Agreement] = []
    representative: bool = True
    """False if the outputs were compared on generated inputs."""
    identical: bool = False
    """In a gate: both sides have the same files, settings and runtime, so they were not timed."""
    method: str = ""
    """'at once', 'in turns by CPU time', 'in turns' or 'fresh processes'."""
    threads: int | None = None
    """For each inference, if both sides have the same number."""
    untimed_sets: int = 0
    one_thread: "Comparison | None" = None
    default_threads: "Comparison | None" = None
    """Where the threads were not set, both were measured. The fields above then repeat the one that decided."""
    decided_on: str = ""
    """'default threads' or 'one thread', if both were measured."""
    unseen_parallelism_loss: float | None = None
    """If one thread decided: how much more the default threads could have slowed. None if nothing bounds it."""
    strict: bool | None = None
    """Whether --strict was on for it."""
    baseline_commit: str = ""
    paired_inputs: dict[str, str] = {}
    """The baseline's inputs that have another name in the candidate."""
    pairing: list[tuple[str, str]] = []
    """How each input and output was paired and converted, if that took more than equal names."""
    against: str = ""
    """In a gate: the baseline, as the gate file or --against names it."""
    baseline_sha256: str = ""
    candidate_sha256: str = ""
    differences: str = ""
    """How the two sides' options and runtimes differ."""
    accepted: Acceptance | None = None
    """If it is set, a verdict of 'slower' does not fail."""
    is_advice: bool = False
    """It confirms a sweep's choice, and decides no exit code."""
    options_sha256: str = ""
    """Of both sides' options and input shapes, and of the versions that differ."""
    output_changes: dict[OutputChange, str] = {}
    """How the signature has changed, and which outputs are grossly different."""
    must_rule_out: float | None = None
    """If it is inconclusive and could hide a slowdown of this size, it is undecided."""
    outputs_unchecked: bool = False
    """The outputs were empty or constant for every input, so their agreement shows nothing."""
    budget_needed: float | None = None
    """If it is inconclusive: the seconds that would probably decide it."""

    @property
    def owner(self) -> str:
        return self.case or self.candidate

    @property
    def is_on_one_thread(self) -> bool:
        """Whether its figures are those of one thread, although the user's settings have more."""
        return self.one_thread is not None and self.threads == 1

    @property
    def highest(self) -> float:
        """The largest ratio that it admits, as a whole or for any shape."""
        return max(each.high or math.inf for each in (self, *self.groups))

    @property
    def is_too_noisy(self) -> bool:
        if self.verdict != "inconclusive" or self.must_rule_out is None:
            return False
        return self.highest > (1 + self.must_rule_out) * (self.accepted.up_to if self.accepted else 1)

    @property
    def is_doubtful(self) -> bool:
        """Whether --strict refuses it."""
        if self.verdict in ("same", "faster") and self.decided_on == ONE_THREAD:
            return self.unseen_parallelism_loss is None or self.unseen_parallelism_loss > MAX_UNSEEN_LOSS
        return self.verdict == "inconclusive"


class Place(Record):
    """One model among several that were compared."""

    name: str
    status: Literal["best", "tie", "behind", "breaks_limit", "other_outputs", "failed", "unmeasured"]
    value: float | None = None
    """Of the metric. All places have it at one speed of the machine, so it agrees with their ratios."""
    ratio: float | None = None
    """To the baseline. Above 1 is worse."""
    low: float | None = None
    high: float | None = None
    same_as: str = ""
    """An identical model that was measured in its place."""


class Ranking(Record):
    metric: str
    baseline: str
    places: list[Place]
    """The best figure first, with the baseline among them."""
    is_on_one_thread: bool = False
    """Whether the figures are those of one thread, although the user's settings have more."""
    is_open: bool = False
    """The budget ended before those in the tie could be told apart, or shown to be equal."""


class Point(Record):
    """One version in a range of commits or releases."""

    name: str
    title: str = ""
    """A commit's subject."""
    ratio: float | None = None
    """To the first version. None if the search did not measure it."""
    low: float | None = None
    high: float | None = None
    note: str = ""
    """Why it could not be loaded."""


class Cause(Record):
    """A version that is slower or faster than the last one before it that loads."""

    comparison: Comparison
    explanation: Explanation | None = None


class OtherOutputs(Record):
    baseline: str
    candidate: str
    agreement: list[Agreement]


class Bisection(Record):
    points: list[Point]
    """The oldest first."""
    kind: Literal["commit", "release"]
    causes: list[Cause] = []
    other_outputs: list[OtherOutputs] = []
    outputs_change_often: bool = False
    """Then `other_outputs` has only the changes that are far larger than the usual ones."""
    is_cut_short: bool = False
    """The budget ended while there were still places to look at."""


class SweepCase(Record):
    name: str
    options: dict[str, Any]
    status: Literal["best", "tie", "behind", "breaks_limit", "failed", "unmeasured"] = "unmeasured"
    rounds: int = 0
    values: dict[str, float] = {}
    ratio: float | None = None
    """To the leading case, on the goal."""
    on_frontier: bool = False
    note: str = ""
    agreement: list[Agreement] = []
    """With the outputs under the default settings, if it has the same inputs."""


class Sweep(Record):
    goal: str
    cases: list[SweepCase]
    winner: str | None = None
    conclusion: str = ""
    flags: list[str] = []
    python: str = ""


class Attempt(Record):
    """One candidate of `optimize`, as it fared on the inputs that chose the winner."""

    name: str
    status: Literal["best", "behind", "breaks_limit", "near_limit", "not_confirmed", "failed", "unmeasured"]
    ratio: float | None = None
    """Its time to the original's. For the goal 'throughput', that is the time for each item."""
    low: float | None = None
    high: float | None = None
    bytes: int | None = None
    memory_mb: float | None = None
    agreement: list[Agreement] = []
    note: str = ""
    is_beyond_repair: bool = False
    """Leaving some of its nodes in float cannot make it hold the limits."""


class Optimization(Record):
    goal: str
    original: Attempt
    attempts: list[Attempt] = []
    """The best figure first."""
    limits: list[str] = []
    has_default_limit: bool = False
    search_sets: int = 0
    confirming_sets: int = 0
    kept_outputs_because: str = ""
    """Why only recipes that keep the outputs were tried."""
    winner: str | None = None
    is_confirmed: bool = False
    written: list[str] = []
    conclusion: str = ""
    script: str = ""
    """It makes the winner. Empty if that is the original with other settings."""
    flags: list[str] = []
    python: str = ""
    """If the winner needs settings: as flags, and as code that loads it."""


class ModelShare(Record):
    """One model of a recorded application."""

    name: str
    calls: int
    shapes: int
    sizes: str
    """Of one input, with a range for each size that varies."""
    recorded_ms: float
    """For all its calls, inside the application."""
    replayed_ms: float | None = None
    """For the same calls, as `bench` measured them. `compare` gives it only if it ran them as the application did."""
    ratio: float | None = None
    """From `compare`: the time of its calls on the candidate, over that on the baseline."""
    low: float | None = None
    high: float | None = None


class Application(Record):
    wall_ms: float
    in_models_ms: float
    """How long at least one model was running."""
    models: list[ModelShare]
    cpu: str = ""
    """On which it was recorded."""


class Shard(Record):
    index: int
    count: int
    suite_sha256: str
    case_sha256: dict[str, str] = {}
    """For each case of the whole suite whose files were here: a hash of both models, the options and their files."""


class Problem(Record):
    """An error that ended one run or case, but not the command."""

    run: str
    message: str
    exit_code: int = EXIT_CANNOT_RUN
    failure: Failure | None = None
