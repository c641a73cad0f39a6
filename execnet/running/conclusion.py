"""From a model's finished inferences to its run, its checks and its errors."""

from ..measuring import context
from ..measuring.loaded_model import LoadedModel
from ..measuring.measurement import pause_notices
from ..measuring.record import build_run
from ..results.notices import Notices
from ..results.records import Check
from ..results.result import Result
from ..schedule.traffic import Traffic
from ..stats.samples import Samples
from ..support.errors import Cancelled, ExecnetError, presentable
from ..support.units import counted, show_ms
from .outputs import OutputKeeper


def add_run(
    result: Result,
    model: LoadedModel,
    keeper: OutputKeeper,
    traffic: Traffic,
    origin_ns: int,
    warm_up: Samples | None,
    notices: Notices,
) -> None:
    samples = traffic.samples
    succeeded = samples.count + samples.paused
    try:
        keeper.finish()
    except ExecnetError as error:
        if not succeeded:
            raise
        result.case(model.name).add_error(error)
        samples.rows["output"][samples.rows["output"] >= len(keeper.records)] = -1
    if model.concurrency.mode == "futures":  # gathered in the order of submission
        samples.rows[:] = samples.rows[samples.rows["id"].argsort(kind="stable")]
    if succeeded:
        result.case(model.name).checks += [*keeper.expectations.checks(), *_threshold(model, samples)]
    if isinstance(traffic.first_error, Exception) and not isinstance(traffic.first_error, Cancelled):
        result.case(model.name).add_error(presentable(traffic.first_error))
    facts = model.facts(hashing=result.complete)
    earliest = warm_up or samples
    if warm_up:
        facts.run.warmup = f"{counted(earliest.count, 'inference')}, as asked"
    if len(first := earliest.rows[earliest.rows["id"] == 0]):
        facts.run.first_inference_ms = float(first["end"][0] - first["start"][0]) / 1e6
    run = build_run(facts, samples, origin_ns, outputs=keeper.records)
    if traffic.marked and not model.settings.outputs.do_not_print_output:
        model.workload.unit.add_kept(run, traffic.marked)
    context.add_measured(result, run, facts, [*notices, *pause_notices(samples, origin_ns)])


def _threshold(model: LoadedModel, samples: Samples) -> list[Check]:
    limit_ms, slowest_ms = model.settings.limits.threshold_time, samples.latency.max / 1e6
    if not limit_ms:
        return []
    if not samples.count:
        return [Check(model.name, f"max<={limit_ms:g}ms", False, "no inference was timed")]
    return [Check(model.name, f"max<={limit_ms:g}ms", slowest_ms <= limit_ms, f"slowest {show_ms(slowest_ms)}")]
