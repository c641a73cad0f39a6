"""Which kind of unit the options ask for, and who plans its inputs."""

from collections.abc import Sequence

from ..graph.config import Config
from ..graph.model_file import ModelFile
from ..graph.structure import Graph
from ..settings import Settings
from ..tensors.spec import Values
from .choices import resized
from .lazy import Reading
from .plan import Planner
from .units.encoded import EncodedSequence
from .units.sequence import TokenSequence
from .units.step import Step
from .units.unit import Unit
from .workload import Workload


def kind_of(settings: Settings) -> type[Unit]:
    inputs = settings.inputs
    if inputs.with_encoder:
        return EncodedSequence
    return TokenSequence if inputs.generates else Step if inputs.feed or inputs.steps else Unit


def compared_metrics(settings: Settings) -> tuple[str, ...]:
    return (settings.judging.metric,) if "metric" in settings.given else kind_of(settings).compared_metrics


def plan(
    model: ModelFile, signature: Graph, settings: Settings, config: Config, given: Sequence[Values], reading: Reading
) -> tuple[Workload, Planner | None]:
    """With the planner, where there are other guesses to try."""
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
