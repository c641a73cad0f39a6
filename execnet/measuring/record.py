"""From what the measuring path found to the saved `Run`. Nothing else makes one."""

from dataclasses import dataclass
from typing import Any

import msgspec

from ..results.notices import Notice
from ..results.records import NotChecked, Pace, Run
from ..runtimes.interface import Environment
from ..runtimes.threads import ThreadPlan
from ..settings import Settings
from ..stats import summary
from ..stats.samples import Samples
from ..workload.units.unit import Unit
from .concurrency import Concurrency, arrival_kind


@dataclass(frozen=True)
class Facts:
    """All that is known about a loaded model, apart from its timed inferences."""

    run: Run
    """As far as the load gives it. `build_run` adds the rest to a copy."""
    unit: Unit
    settings: Settings
    environment: Environment
    concurrency: Concurrency
    threads: ThreadPlan
    notices: list[Notice]
    not_checked: list[NotChecked]


def build_run(facts: Facts, samples: Samples | None = None, origin_ns: int | None = None, **findings: Any) -> Run:
    """`findings` are further fields of the run.

    Rows are listed, with their times counted from `origin_ns`, only if that is given. Without it the samples come from
    many processes: they make no one timeline, and the intervals of a single load do not hold for them.
    """
    if samples is not None:
        findings = _from_samples(samples, origin_ns) | findings
    run = msgspec.structs.replace(facts.run, settings=facts.settings.changed(), **findings)
    environment, concurrency = facts.environment, facts.concurrency
    run.providers, run.versions, run.devices = environment.providers, environment.versions, environment.devices
    run.mode, run.workers, run.in_flight = concurrency.mode, concurrency.workers, concurrency.in_flight
    run.threads, run.threads_note = facts.threads.count, facts.threads.note
    if environment.provider_threads:
        run.threads, run.threads_note = environment.provider_threads, "from --provider-option"
    facts.unit.add_to(run, samples)
    return run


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
