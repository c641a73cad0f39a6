"""--require: limits on a run's figures."""

from collections.abc import Sequence

from ..metrics import METRICS, Limit, show_metric
from ..results.notices import Notices
from ..results.records import Check, Generation, Run
from ..stats.samples import Samples
from ..support.units import figure


def check(run: Run, limit: Limit) -> Check:
    """Judged on the measured figure; the detail says when its interval leaves doubt."""
    value = run.metric(limit.metric)
    if value is None:
        return Check(run.name, limit.text, False, f"{limit.metric} was not measured")
    if run.generation and METRICS[limit.metric].is_of_generation:
        return _check_each_prompt(run, run.generation, limit)
    detail = f"{limit.metric} is {show_metric(limit.metric, value)}"
    if run.summary and limit.metric in run.summary.thin:
        detail += ", from too few samples: raise --duration"
    elif run.summary and (bounds := run.summary.intervals_ms.get(limit.metric)):
        detail += _show_interval(limit, *bounds)
    return Check(run.name, limit.text, limit.holds(value), detail)


def _show_interval(limit: Limit, low: float, high: float) -> str:
    text = f" ({show_metric(limit.metric, low)} to {show_metric(limit.metric, high)})"
    if limit.holds(low) != limit.holds(high):
        text += ", too close to the limit to be sure"
    return text


def _check_each_prompt(run: Run, generation: Generation, limit: Limit) -> Check:
    name, cost = limit.metric, METRICS[limit.metric].cost
    worst = max(generation.prompts, key=lambda each: (not limit.holds(each.values[name]), cost(each.values[name])))
    detail = f"{name} is {show_metric(name, worst.values[name])}"
    if worst.prompt_tokens:
        detail += f" after {worst.name} prompt tokens"
    if bounds := worst.intervals.get(name):
        detail += _show_interval(limit, *bounds)
    if len(generation.prompts) < generation.lengths:
        return Check(run.name, limit.text, False, "not every prompt length was measured. Raise --duration or -I")
    return Check(run.name, limit.text, limit.holds(worst.values[name]), detail)


def overload_check(name: str, rate: float, samples: Samples) -> Check:
    rates = f"{figure(rate)}/s were offered and {figure(samples.count / samples.seconds)}/s served"
    return Check(name, "keeps up", False, f"overloaded: {rates}. Lower the rate, or add workers")


def doubts(run: Run, limits: Sequence[Limit]) -> Notices:
    """For each limit that held on a tail with too few inferences beyond it."""
    notices = Notices()
    for limit in limits:
        if run.summary and limit.metric in run.summary.thin and check(run, limit).held:
            text = f"{limit.text} held, but on too few inferences to trust {limit.metric}. Raise --duration or -I."
            notices.add("thin-tail", text)
    return notices
