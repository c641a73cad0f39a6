"""From what the measuring path found to the saved `Run`. Nothing else makes one."""

from dataclasses import dataclass
from typing import Any

import msgspec

from ..results.notices import Notice
from ..results.records import Generation, Input, Memory, Model, NotChecked, Pace, Phase, Run
from ..runtimes.interface import Environment
from ..runtimes.threads import ThreadPlan
from ..settings import Settings
from ..stats import summary, tokens
from ..stats.samples import Samples
from .concurrency import Concurrency, arrival_kind


@dataclass(frozen=True)
class Facts:
    """All that is known about a loaded model, apart from its timed inferences."""

    name: str
    settings: Settings
    model: Model | None
    inputs: list[Input]
    input_sets: int
    guesses: list[str]
    workload_sha256: str
    environment: Environment
    concurrency: Concurrency
    threads: ThreadPlan
    priority: str | None
    engine: str
    scheduler: str
    nodes_by_provider: dict[str, int]
    load_ms: float
    first_inference_ms: float | None
    memory: Memory | None
    phases: list[Phase]
    notices: list[Notice]
    not_checked: list[NotChecked]
    generation: Generation | None
    prompt_lengths: list[int]


def build_run(facts: Facts, samples: Samples | None = None, origin_ns: int | None = None, **findings: Any) -> Run:
    """`findings` are further fields of the run.

    Rows are listed, with their times counted from `origin_ns`, only if that is given. Without it the samples come from
    many processes: they make no one timeline, and the intervals of a single load do not hold for them.
    """
    if samples is not None:
        findings = _from_samples(samples, origin_ns) | findings
    if facts.generation:
        prompts = tokens.by_prompt(samples, facts.prompt_lengths) if samples and samples.count else []
        findings["generation"] = msgspec.structs.replace(facts.generation, prompts=prompts)
    return Run(
        name=facts.name,
        engine=facts.engine,
        scheduler=facts.scheduler,
        providers=facts.environment.providers,
        load_ms=facts.load_ms,
        inputs=facts.inputs,
        model=facts.model,
        settings=facts.settings.changed(),
        guesses=facts.guesses,
        input_sets=facts.input_sets,
        workload_sha256=facts.workload_sha256,
        versions=facts.environment.versions,
        nodes_by_provider=facts.nodes_by_provider,
        mode=facts.concurrency.mode,
        workers=facts.concurrency.workers,
        in_flight=facts.concurrency.in_flight,
        threads=facts.threads.count,
        threads_note=facts.threads.note,
        priority=facts.priority,
        first_inference_ms=facts.first_inference_ms,
        memory=facts.memory,
        phases=facts.phases,
        devices=facts.environment.devices,
        **findings,
    )


def _from_samples(samples: Samples, origin_ns: int | None) -> dict[str, Any]:
    fields: dict[str, Any] = {"failed": samples.failed}
    if origin_ns is not None:
        fields["samples"] = summary.rows_of(samples.rows, origin_ns)
    if not samples.count:
        return fields
    fields["summary"] = summary.summary_of(samples)
    if origin_ns is None:
        fields["summary"].intervals_ms = {}
    return fields | {
        "overall_ms": (samples.last_end_ns - samples.first_start_ns) / 1e6,
        "groups": summary.groups_of(samples.groups, samples),
        "histogram": summary.histogram_of(samples.latency),
        "timeline": summary.timeline_of(samples.latency, samples.first_start_ns if origin_ns is None else origin_ns),
    }


def pace_of(facts: Facts, samples: Samples, rate: float | None, *, overloaded: bool) -> Pace | None:
    """For an open loop."""
    if not (rate and samples.queued and samples.count):
        return None
    pace = Pace(rate, arrival_kind(facts.settings), summary.groups_of(samples.parts, samples), overloaded)
    if period := facts.settings.load.period:
        pace.streams, pace.period_ms, pace.missed = facts.concurrency.streams, period * 1e3, samples.missed
        pace.real_time_factor = samples.parts["service"].mean / 1e9 / period
    return pace
