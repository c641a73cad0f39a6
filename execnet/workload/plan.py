"""From a model and the options to a Workload: the user's choices first, and guesses for the rest."""

import math
import shlex
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property, partial

from ..graph import quantization
from ..graph.config import Config
from ..graph.flow import is_repeatable
from ..graph.model_file import ModelFile
from ..graph.preprocessor import side_multiple
from ..graph.roles import kind_by_name, role_of, words_of
from ..graph.sizes import DimKey, FreeDim, free_axes
from ..graph.state import FOLLOWING
from ..graph.structure import VARIABLES, Graph, Quantization
from ..recording import is_recording
from ..results.notices import Note, Notices
from ..settings import MAX_INPUT_SETS, Given, Settings, words_of_options
from ..support.errors import UsageError
from ..tensors.spec import Spec, Values
from ..tensors.tables import quoted
from . import mixes, pictures, sound
from .choices import read_choices
from .data import DataReader
from .data_files import FileReader
from .datum import DataSet, Datum, source_of
from .encoding import SentenceEncoder
from .feeds import resolve_feeds, suggested_feeds
from .guesses import Guess, Guessed
from .layouts import LayoutChooser
from .lazy import SMALL_BYTES, LazySets, Reading
from .making import Layout, Recipes, SetMaker
from .names import name_list, with_short_names
from .records import FirstNotices, RecordConverter
from .room import sets_of
from .targets import Targets
from .units.step import Step
from .units.unit import Unit
from .workload import GENERATED, Workload

_IMPLIED = (*FOLLOWING, "segments", "state", "cache", "length", "sample rate", "logits to keep")
"""The roles of the inputs that follow from a record's other values."""


def _form_of(datum: Datum) -> tuple[object, ...]:
    """All that a layout depends on."""
    return getattr(datum.value, "shape", None), datum.shaped, datum.image is None, datum.sample_rate


class Planner:
    def __init__(
        self,
        model: ModelFile,
        signature: Graph,
        settings: Settings,
        config: Config,
        given: Sequence[Values] = (),
        reading: Reading = Reading.AHEAD,
    ) -> None:
        """`signature` needs only inputs and outputs. `given` is input sets that the caller already holds."""
        settings = with_short_names(settings, [*signature.inputs, *signature.outputs])
        recorded = None
        if any(map(is_recording, settings.inputs.input_tensor_data)):
            from .recorded import freed_for, recorded_sets, shapes_in

            recorded = None if given else recorded_sets(settings.inputs, model.path, signature)
            signature = freed_for(signature, recorded.shapes if recorded else [*map(shapes_in, given)])
        self._recorded = recorded
        self._model, self._signature, self._settings, self._options = model, signature, settings, settings.inputs
        self._config, self._given, self._reading = config, given, reading
        self._notices = Notices(signature.notices)
        self._choices = read_choices(settings, signature.inputs, signature.overridable)
        self.record_notices = FirstNotices()
        """About the records that `set_from` has seen."""
        self._roles = {spec.name: role_of(spec, model.flow) for spec in signature.inputs}
        encoder = self.encoder = SentenceEncoder(model.path, config, signature.inputs, self._choices, self._notices.add)
        room = math.inf if reading is Reading.AHEAD else SMALL_BYTES // 4
        files = FileReader(self._targets(self._notices.add), encoder.sets_in, room)
        reader = DataReader(files, companions={spec.name for spec in signature.outputs})
        self._data = recorded.data if recorded else reader.read_inputs(self._options, given)
        named = {*self._choices.shapes, *self._choices.fills, *(name for each in self._data for name in each)}
        self._specs = [*signature.inputs, *(spec for spec in signature.overridable if spec.name in named)]
        self._roles |= {spec.name: role_of(spec, model.flow) for spec in self._specs if spec.name not in self._roles}
        self._feeds = resolve_feeds(self._options.feed, signature.outputs, self._specs)
        self._fed_back = set(self._feeds.values())
        self._chooser = LayoutChooser(
            self._specs, self._roles, model.flow, config.facts, self._choices, self._fed_back, recorded
        )
        self._dims = self._chooser.dims
        fitter = sound.SoundFitter(self._specs, self._roles, self._choices, self._dims, config, self._notices.add)
        self._data = fitter.in_chunks(self._data)
        self.sound_seconds = fitter.seconds
        self._preparation = encoder.preparation + fitter.preparation
        if VARIABLES in signature.traits and not self._options.steps:
            self._notices.add(
                "variables-reset",
                "This model keeps state in variables. Each output that is shown or checked starts from a fresh state. "
                "To carry the state through a sequence, add --steps N.",
            )
        if self._dims:
            self._notices.take(config.notices)
        self._refuse_clashes()
        quantized = {spec.name: each for spec in self._specs if (each := self._quantization(spec.name))}
        # The data is in the sets' recipes, and need not go to another process twice.
        options = settings.without("input-tensor-data", "inputs").inputs
        self._maker = SetMaker(self._specs, options, quantized, self._image_inputs())
        self._sized_by_images: set[DimKey] = set()

    def _image_inputs(self) -> dict[str, pictures.ImageInput]:
        first = {name: datum.image for each in reversed(self._data) for name, datum in each.items() if datum.image}
        if not first:
            return {}
        flow, stated = self._model.flow, pictures.stated_steps(self._config)
        self._preparation += str(stated) if stated.source else ""
        fitted = partial(pictures.image_input, options=self._options, choices=self._choices, dims=self._dims)
        found = {}
        for spec in (spec for spec in self._specs if spec.name in first):
            steps = stated.for_a_mask() if self._roles[spec.name].kind == "mask" and len(first) > 1 else stated
            # LiteRT's own libraries give a uint8 input the plain pixels, whatever the metadata says.
            if (own := self._signature.normalizations.get(spec.name)) and spec.dtype != "uint8":
                steps = steps.with_metadata(*own)
            scaling, multiple = quantization.of_input(flow, spec.name), 1 if spec.is_static else side_multiple(flow)
            found[spec.name] = fitted(first[spec.name], spec, steps, quantization=scaling, multiple=multiple)
        return found

    def _targets(self, note: Note) -> Targets:
        specs = {spec.name: spec for spec in (*self._signature.inputs, *self._signature.overridable)}
        filled = {name for name in self._choices.fills if name}
        implied = {spec.name for spec in self._signature.inputs if self._is_implied(spec)}
        return Targets(specs, self._choices.order, "input", note, given_otherwise=filled | implied)

    def _refuse_clashes(self) -> None:
        options, data = self._options, self._data
        if len(self._choices.mixes) * (len(data) or options.input_sets or 1) > MAX_INPUT_SETS:
            raise UsageError(f"That makes more than the limit of {MAX_INPUT_SETS:,} input sets. Ask for fewer.")
        if (options.mean or options.std) and not any(datum.image for each in data for datum in each.values()):
            raise UsageError("--mean and --std apply to images, and -d gives none. Leave them out.")
        if name := next((name for name in self._choices.fills if data and all(name in each for each in data)), None):
            raise UsageError(f"'{name}' has both data and a --fill. Give one of them.")
        if options.steps and not self._feeds and VARIABLES not in self._signature.traits:
            raise UsageError("--steps is the length of a sequence with state. Add --feed OUTPUT=INPUT, or use -I.")
        fed = {spec.name for spec in self._specs} if options.reads_stdin else {name for each in data for name in each}
        if options.quantize_input and not any(map(self._quantization, fed)):
            cause = "the graph has no scale and zero point for its inputs" if fed else "-d gives no data to quantize"
            raise UsageError(f"-q cannot be carried out: {cause}. Leave it out.")

    def _quantization(self, name: str) -> Quantization | None:
        return quantization.of_input(self._model.flow, name) if self._options.quantize_input else None

    def workload(self, guess: Guess | None = None) -> Workload:
        guess = guess or Guess()
        data: list[DataSet] = self._data or [{}] * (self._options.input_sets or 1)
        layouts = self._layouts(data, guess)
        sets, distinct = sets_of(Recipes(self._maker, data, layouts), self._reading), [*dict.fromkeys(layouts)]
        outputs = {spec.name: spec for spec in self._signature.outputs}
        shown = name_list(self._options.output_name, outputs, "output", "-o") or [*outputs]
        fetched = [outputs[name] for name in dict.fromkeys([*shown, *self._feeds])]
        graph = self._model.graph
        mix = mixes.mix_of(self._order(len(data)), self._specs, [each.shapes for each in layouts], self._options.items)
        workload = Workload(
            inputs=self._specs,
            outputs=fetched,
            shown=shown,
            sets=sets,
            sources={spec.name: self._source(spec.name, data[0], layouts[0]) for spec in self._specs},
            unit=self._unit(mix),
            repeatable=all(s.is_static for s in fetched) or (graph is not None and is_repeatable(graph)),
            guesses=self._chooser.guesses(distinct, self._options.seed),
            notices=[*self._notices, *self._chooser.empty_inputs(distinct), *self._chooser.assumptions(layouts[0])],
            subgraph=self._signature.subgraph,
            traits=self._signature.traits,
            quantization=self._quantized(fetched),
            fills=[layout.fills for layout in layouts],
            origins=[source_of(each) for each in self._data] * len(self._choices.mixes),
            preparation=self._preparation,
            binds_ahead=not isinstance(sets, LazySets),
            has_image_sizes=bool(self._sized_by_images),
        )
        if isinstance(sets, LazySets):  # options that suit no set are refused before anything runs
            workload.first_readable = sets.first_readable(mix.order)
            sets[workload.first_set]
        return workload

    def _source(self, name: str, data: DataSet, layout: Layout) -> str:
        if (datum := data.get(name)) is None:
            return GENERATED
        if datum.image:
            return f"{datum.origin} ({self._maker.images[name].described(datum.image, layout.shapes[name])})"
        return datum.origin

    def _with_image_sizes(self, data: DataSet, chosen: dict[DimKey, int], guess: Guess) -> dict[DimKey, int]:
        """Another guess replaces an image's own size, at which the model did not run."""
        sizes = dict(chosen)
        for name, datum in data.items():
            if datum.image and name not in self._choices.shapes:
                own = self._maker.images[name].sizes(datum.image, guess.sizes | sizes, self._dims)
                self._sized_by_images.update(own)
                sizes |= own
        return sizes

    def _layouts(self, data: Sequence[DataSet], guess: Guess) -> list[Layout]:
        layouts, known = [], dict[object, Layout]()
        for chosen, _ in self._choices.mixes:
            for index, each in enumerate(data):
                sizes = self._with_image_sizes(each, chosen, guess)
                shapes = self._recorded.shapes[index] if self._recorded else {}
                key = (*sizes.items(), *shapes.items(), *((name, *_form_of(datum)) for name, datum in each.items()))
                if key not in known:
                    known[key] = self._chooser.layout(each, sizes, guess, shapes)
                layouts.append(known[key])
        return layouts

    def set_from(self, record: object, origin: str) -> Values:
        """One more input set, from arrays or nested lists by name. A model with one input takes the bare value.

        Any thread may call it. An array that needs no conversion is not copied.
        """
        return self._records.convert(record, origin)

    def _is_implied(self, spec: Spec) -> bool:
        kind = self._roles[spec.name].kind
        if kind in ("state", "segments") and (spec.shape or ())[1:] == (1,):  # a table's column, such as fuel_type
            return False
        return kind in _IMPLIED or kind_by_name(spec) == "sample rate"  # the graph may show a rate only as a constant

    def _needing_data(self) -> list[str]:
        fills = self._choices.fills
        return [
            spec.name
            for spec in self._signature.inputs
            if not self._is_implied(spec) and spec.name not in self._fed_back
            if spec.name not in fills and None not in fills and "optional" not in spec.containers
        ]

    def require_whole_data(self) -> None:
        """For outputs that will be used: real data with a random input beside it would give a wrong answer."""
        needed = self._needing_data()
        for data in self._data:
            if missing := [name for name in needed if name not in data]:
                raise UsageError(
                    f"{source_of(data) or 'The recording'} has no value for {quoted(missing)}, and outputs from "
                    f"random values would mislead. Add the data, or give --fill {missing[0]}=VALUE."
                )

    @cached_property
    def _records(self) -> RecordConverter:
        targets, needed = self._targets(self.record_notices.add), self._needing_data()
        targets.given_otherwise |= {spec.name for spec in self._specs if spec.name not in needed}
        lay_out = partial(self._chooser.layout, chosen=self._choices.mixes[0][0], guess=Guess())
        return RecordConverter(targets, self._maker, lay_out, needed, self.encoder)

    def _quantized(self, outputs: Sequence[Spec]) -> dict[str, Quantization]:
        flow, found = self._model.flow, {}
        for specs, find in ((self._specs, quantization.of_input), (outputs, quantization.of_output)):
            for spec in specs:
                if spec.dtype in ("int8", "uint8", "int16", "uint16") and (each := find(flow, spec.name)):
                    found[spec.name] = each
        return found

    def _order(self, sets_per_mix: int) -> list[int]:
        # `run` shows each call once, and the steps of a stream keep their order.
        if self._recorded and self._reading is not Reading.IN_TURN and not (self._feeds or self._options.steps):
            return mixes.short_cycle(self._recorded.weights)
        if len(self._choices.mixes) == 1:
            return list(range(sets_per_mix))
        cycle = mixes.weighted_cycle([weight for _, weight in self._choices.mixes])
        order = [mix * sets_per_mix + index for mix in cycle for index in range(sets_per_mix)]
        return mixes.shuffled_cycle(order, self._options.seed)

    def _unit(self, mix: mixes.SetMix) -> Unit:
        if not self._feeds:
            return Step(mix, self._options.steps) if self._options.steps else Unit(mix)
        unit = Step(mix, self._options.steps or (len(self._data) if len(self._data) > 1 else None), self._feeds)
        for spec in self._specs:
            kind = self._roles[spec.name].kind
            if spec.name in self._fed_back or "encoder" in words_of(spec.name):
                continue
            if kind in FOLLOWING:
                if kind != "mask" or not spec.is_static:
                    unit.followers[spec.name] = kind
                continue
            for axis, key in free_axes(spec).items():
                if self._dims[key].kind == "sequence":
                    unit.token_axes[spec.name] = axis
        return unit

    @property
    def has_cache(self) -> bool:
        return any(role.kind == "cache" for role in self._roles.values())

    @property
    def batch_axes(self) -> dict[str, int]:
        """For each tensor input in which the size of the batch is free."""
        tensors = [spec for spec in self._specs if not spec.containers]
        axes = ((spec.name, axis, key) for spec in tensors for axis, key in free_axes(spec).items())
        return {name: axis for name, axis, key in axes if self._dims[key].kind == "batch"}

    def feed_hint(self) -> list[str]:
        if self._feeds or self._recorded:  # a recorded call holds the application's own state
            return []
        return suggested_feeds(self._signature.outputs, self._specs, self._roles, self._model.flow)

    def guessed(self) -> Guessed:
        """What has been guessed so far."""
        dims = {key: dim for key, dim in self._dims.items() if key in self._chooser.guessed_dims}
        for key, dim in self._dims.items():
            if key in self._sized_by_images:  # its usual size has not been tried yet
                dims[key] = FreeDim(dim.kind, (dim.sizes[0], *dim.sizes))
        return Guessed(
            self._specs, self._roles, dims, self._chooser.guessed_fills, self._model.flow, self._sized_by_images
        )

    def without_each_choice(self) -> Iterator[tuple[str, Workload]]:
        """For each value that the user gave: its flag, and the workload without it."""
        for key in ("fill", "dim", "input-tensor-shape", "input-tensor-data"):
            for value in self._settings[key]:
                settings = self._settings.updated({key: [other for other in self._settings[key] if other != value]})
                with suppress(UsageError):
                    planner = Planner(self._model, self._signature, settings, self._config, self._given, self._reading)
                    yield shlex.join(words_of_options([Given(key, str(value))])), planner.workload()
