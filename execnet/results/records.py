"""The saved records. From format 1 on, they change only by addition or through a migration."""

import sys
from array import array
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Literal

import msgspec
from msgspec import field

from ..metrics import METRICS
from ..support import files
from ..support.errors import (
    EXIT_CANNOT_RUN,
    EXIT_CHECK_FAILED,
    EXIT_UNDECIDED,
    EXIT_USAGE,
    CheckFailed,
    Failure,
    UsageError,
)

FORMAT = 1
MAX_RESULT_BYTES = 1024 * 2**20
ONE_THREAD, DEFAULT_THREADS = "one thread", "default threads"
MAX_UNSEEN_LOSS = 0.25
_REPR_LENGTH = 160
_ACCOUNTS = ("not_checked", "removed")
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
    """Of the model file, followed by its external data files in name order."""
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


class Prompts(Record):
    """The figures for one length of prompt, or for a range of lengths."""

    name: str
    prompt_tokens: float
    sequences: int
    values: dict[str, float]
    """'ttft' and 'tpot' in ms, and 'tokens' per second."""
    intervals: dict[str, tuple[float, float]]
    """95% intervals, where there were enough sequences."""
    prompt_tokens_per_s: float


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
    """'one shared buffer' or 'each output is the next input'."""
    lengths: int = 1
    """How many lengths of prompt there are. `prompts` lacks any that did not get their turn."""
    prompts: list[Prompts] = []
    sequences: list[Generated] = []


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

    def metric(self, name: str) -> float | None:
        """A figure by the name that --require and --print use, or None if this run has none."""
        return METRICS[name].of(self) if name in METRICS else None


class Check(Record):
    run: str
    check: str
    held: bool
    detail: str = ""
    against: str = ""
    """In a gate: the baseline, if the check needs one."""

    @property
    def compares_outputs(self) -> bool:
        return self.check.startswith(("max-abs-error", "min-cosine", "min-top1-agreement"))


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


class Explanation(Record):
    baseline: str
    candidate: str
    operators: list[Change]
    nodes: list[Change]
    graph_changes: list[str] = []
    """Sentences about the two graphs themselves."""
    matched_share: float | None = None
    """The share of the profiled time that is spent on nodes which both sides have, on the side where it is lower."""


class Acceptance(Record):
    """A slowdown that the gate file records as intended, and all that it is tied to."""

    reason: str
    up_to: float
    """The largest ratio that it excuses."""
    metric: str
    baseline_sha256: str
    candidate_sha256: str
    differences: str = ""


class Comparison(Record):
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
    """'at once', 'in turns' or 'fresh processes'."""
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
    """None means that the result's own `strict` applies."""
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

    @property
    def is_regression(self) -> bool:
        return self.verdict == "slower" and self.accepted is None

    @property
    def is_on_one_thread(self) -> bool:
        """Whether its figures are those of one thread, although the user's settings have more."""
        return self.one_thread is not None and self.threads == 1

    @property
    def is_doubtful(self) -> bool:
        """Whether --strict refuses it."""
        if self.verdict in ("same", "faster") and self.decided_on == ONE_THREAD:
            return self.unseen_parallelism_loss is None or self.unseen_parallelism_loss > MAX_UNSEEN_LOSS
        return self.verdict == "inconclusive"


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


class Sweep(Record):
    goal: str
    cases: list[SweepCase]
    winner: str | None = None
    conclusion: str = ""
    flags: list[str] = []
    python: str = ""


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


class Result(Record):
    format: int = FORMAT
    complete: bool = True
    kind: str = "bench"
    command: list[str] = []
    created: str = ""
    versions: dict[str, str] = {}
    machine: Machine | None = None
    runs: list[Run] = []
    checks: list[Check] = []
    comparisons: list[Comparison] = []
    explanations: list[Explanation] = []
    sweep: Sweep | None = None
    cases: list[str] = []
    """The gate cases that this result covers."""
    shard: Shard | None = None
    strict: bool = False
    errors: list[Problem] = []
    warnings: list[str] = []
    not_checked: list[NotChecked] = []
    removed: list[str] = []
    """Models or runs that the baseline had, and the candidate has not."""
    skipped_cases: list[str] = []
    """The cases of the gate file that --only or --accept left out."""
    layers: list[Layers] = []

    def __repr__(self) -> str:
        from ..report.summary import headline

        text = headline(self).text
        return f"<Result of {self.kind}: {text if len(text) <= _REPR_LENGTH else text[:_REPR_LENGTH] + '...'}>"

    def raise_for_status(self) -> None:
        """Raise CheckFailed, with the first lines of the report, unless the exit code is 0."""
        from ..report import document, plain

        if self.exit_code:
            raise CheckFailed("\n".join(plain.lines(document.first_blocks(self))), self.exit_code, self)

    def report(self, format: str = "plain") -> str:
        """The text of a report: 'plain', or the name of a report's flag, such as 'markdown', 'html' or 'junit'."""
        from ..report.exports import text_of

        return "".join(text_of(self, format))

    def write(self, path: str | Path, format: str | None = None) -> None:
        """Write a report. Without `format`, the file's extension decides."""
        from ..report.exports import format_of

        files.write_text(Path(path), self.report(format or format_of(Path(path))))

    @property
    def exit_code(self) -> int:
        verdicts = {comparison.verdict for comparison in self.comparisons}
        codes = {problem.exit_code for problem in self.errors}
        if EXIT_CANNOT_RUN in codes or ("error" in verdicts and not codes):
            return EXIT_CANNOT_RUN
        if codes or "not_comparable" in verdicts:
            return EXIT_USAGE
        # A sweep's comparison confirms its choice; it is no gate.
        is_slower = self.sweep is None and any(comparison.is_regression for comparison in self.comparisons)
        if is_slower or not all(check.held for check in self.checks):
            return EXIT_CHECK_FAILED
        if not self.complete:
            return 130
        return EXIT_UNDECIDED if any(map(self.is_undecided, self.comparisons)) else 0

    def is_undecided(self, comparison: Comparison) -> bool:
        """Whether --strict is on for it, and refuses it."""
        return comparison.is_doubtful and (self.strict if comparison.strict is None else comparison.strict)

    @property
    def checked_anything(self) -> bool:
        return bool(self.checks) or any(comparison.verdict != "new" for comparison in self.comparisons)

    def absorb(self, other: "Result") -> None:
        """Take in another result's findings."""
        # One case's strictness must not pass to the others.
        for result in (self, other) if other.strict and not self.strict else (other,):
            for comparison in result.comparisons:
                comparison.strict = result.strict if comparison.strict is None else comparison.strict
        self.complete &= other.complete
        self.strict |= other.strict
        self.versions = other.versions | self.versions
        for name in ("runs", "checks", "comparisons", "explanations", "layers", "errors", "warnings", *_ACCOUNTS):
            getattr(self, name).extend(getattr(other, name))
        # A case with several baselines comes in several parts.
        self.cases = list(dict.fromkeys([*self.cases, *other.cases]))
        self.skipped_cases = list(dict.fromkeys([*self.skipped_cases, *other.skipped_cases]))

    def to_json(self) -> bytes:
        try:
            return msgspec.json.encode(self, enc_hook=Column.tolist)
        except UnicodeEncodeError:  # a file name in bytes that are not UTF-8
            return msgspec.json.encode(_valid_text(msgspec.to_builtins(self, enc_hook=Column.tolist)))

    def save(self, path: str | Path) -> None:
        with files.replacing(Path(path)) as file:
            file.write(self.to_json())
            file.write(b"\n")


def _valid_text(value: Any) -> Any:
    if isinstance(value, str):
        return value.encode(errors="surrogateescape").decode(errors="replace")
    if isinstance(value, dict):
        return {_valid_text(key): _valid_text(each) for key, each in value.items()}
    return [_valid_text(each) for each in value] if isinstance(value, list | tuple) else value


def from_builtins(value: object, kind: Any) -> Any:
    return msgspec.convert(value, kind, dec_hook=_to_column)


def _to_column(_kind: type, values: Any) -> Column:
    if isinstance(values, Column):
        return values
    if not isinstance(values, list):
        raise TypeError("Expected a list of integers")
    try:
        return Column(values)
    except OverflowError:
        raise ValueError("A number is too large") from None


def load_result(path: str | Path) -> Result:
    """Open a saved result. Runs nothing that the file names."""

    class Header(msgspec.Struct):
        format: int

    text = files.read_text(Path(path), MAX_RESULT_BYTES)
    try:
        version = msgspec.json.decode(text, type=Header).format
        if version > FORMAT:
            raise UsageError(f"{path} has format {version}, and this execnet reads up to {FORMAT}. Upgrade execnet.")
        if version < 1:
            raise ValueError(f"there is no format {version}")
        result = msgspec.json.decode(text, type=Result, dec_hook=_to_column)
        for run in result.runs:
            _check_run(run)
    except (msgspec.MsgspecError, ValueError, RecursionError) as error:
        raise UsageError(f"{path} is damaged or not an execnet result ({error}). Save it again with --json.") from None
    for run in result.runs:
        run.samples.status = [sys.intern(status) for status in run.samples.status]  # type: ignore[misc]
    return result


def _check_run(run: Run) -> None:
    rows = run.samples
    required = (rows.worker, rows.input_set, rows.status, rows.scheduled_ns, rows.start_ns, rows.end_ns)
    if any(len(column) != len(rows.id) for column in (*required, *filter(len, (rows.output, rows.stream, rows.step)))):
        raise ValueError("its sample columns differ in length")
    if max(rows.output, default=-1) >= len(run.outputs):
        raise ValueError("a sample refers to an output that is not there")
    if run.summary and run.summary.count < 1:
        raise ValueError("a summary covers no inference")


def json_schema() -> dict[str, Any]:
    schema = msgspec.json.schema(Result, schema_hook=lambda _: {"type": "array", "items": {"type": "integer"}})
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema}
