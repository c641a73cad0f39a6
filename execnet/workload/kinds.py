"""Which kind of unit the options ask for, and who plans its inputs."""

from collections.abc import Sequence

from ..graph.config import Config
from ..graph.model_file import ModelFile
from ..graph.structure import Graph
from ..metrics import METRICS
from ..settings import DECLARATIONS, Settings
from ..support.errors import UsageError
from ..tensors.spec import Values
from .choices import resized
from .lazy import Reading
from .plan import Planner
from .units.encoded import EncodedSequence
from .units.sequence import TokenSequence
from .units.step import Step
from .units.unit import Unit
from .workload import Workload

_OF_SINGLE_STEPS = ("input-tensor-shape", "fill", "feed", "steps", "items", "input-name", "output-name")


def kind_of(settings: Settings) -> type[Unit]:
    inputs = settings.inputs
    if inputs.with_encoder:
        return EncodedSequence
    return TokenSequence if inputs.generates else Step if inputs.feed or inputs.steps else Unit


def compared_metrics(settings: Settings) -> tuple[str, ...]:
    return (settings.judging.metric,) if "metric" in settings.given else kind_of(settings).compared_metrics


def generation_clash(settings: Settings) -> str:
    """Why these options do not suit a model that generates, or one that does not. Empty if they do."""
    if not settings.inputs.generates:
        is_judged_so = any(METRICS[name].is_of_generation for name in settings.judged_metrics)
        return "That metric applies only when tokens are generated. Add --new-tokens N." * is_judged_so
    if flags := " and ".join(DECLARATIONS[key].flag for key in _OF_SINGLE_STEPS if settings[key]):
        return (
            f"{flags} does not apply when tokens are generated. Use --prompt-tokens and --new-tokens, or name the "
            "model's .onnx file without them to run single steps."
        )
    return ""


def plan(
    model: ModelFile, signature: Graph, settings: Settings, config: Config, given: Sequence[Values], reading: Reading
) -> tuple[Workload, Planner | None]:
    """With the planner, where there are other guesses to try."""
    if clash := generation_clash(settings):  # only now is it known whether a remote model generates
        raise UsageError(clash)
    if settings.inputs.generates:
        from .generation import plan_generation

        answers = reading is Reading.IN_TURN  # only `run` takes each input in its turn
        return plan_generation(model, signature, settings, config, given, answers=answers), None
    planner = Planner(model, resized(signature, settings), settings, config, given, _possible(reading, settings))
    return planner.workload(), planner


def _possible(reading: Reading, settings: Settings) -> Reading:
    if reading is Reading.IN_TURN and settings.session.engine == "native":  # not every native engine binds in turn
        return Reading.AHEAD
    load = settings.load
    # Arrivals and streams cannot wait while the next sets are read.
    cannot_pause = load.rate or load.period or load.streams or settings.length.find_rate or kind_of(settings).has_state
    return Reading.AHEAD if cannot_pause and reading is not Reading.IN_TURN else reading
