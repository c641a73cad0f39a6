"""From a model and the options to a Workload: the user's choices first, and guesses for the rest."""

import math
import shlex
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property, partial
from typing import Any

import numpy as np

from ..graph import quantization
from ..graph.config import Config
from ..graph.fills import SMALL_VOCABULARY, Context, fill_for, sets_the_work
from ..graph.flow import is_repeatable
from ..graph.model_file import ModelFile
from ..graph.preprocessor import side_multiple
from ..graph.relations import relations, solve
from ..graph.roles import kind_by_name, role_of, words_of
from ..graph.sizes import DimKey, FreeDim, free_axes, free_dims, key_of
from ..graph.state import FOLLOWING
from ..graph.structure import VARIABLES, Graph, Quantization
from ..recording import is_recording
from ..results.notices import Note, Notice, Notices
from ..settings import MAX_INPUT_SETS, Given, Settings, words_of_options
from ..support import system
from ..support.errors import UsageError
from ..tensors import dtypes, formats, images
from ..tensors.spec import Shape, Spec, Values, shape_flag, show_shape
from ..tensors.tables import quoted
from . import fitting, mixes, pictures, sound
from .choices import read_choices
from .data import DataReader, DataSet, Datum, source_of
from .encoding import SentenceEncoder
from .feeds import resolve_feeds, suggested_feeds
from .guesses import SEQUENCE_KINDS, Guess, Guessed
from .lazy import SMALL_BYTES, LazySets, Reading
from .making import Layout, Recipes, SetMaker
from .names import name_list, with_short_names
from .records import FirstNotices, RecordConverter
from .units.step import Step
from .units.unit import Unit
from .workload import GENERATED, Workload, hash_of

_USUAL_SAMPLE_RATE = 16000
_NAMED_IN_A_WARNING = 4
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
        reader = self._new_reader(self._notices.add)
        encoder = self.encoder = SentenceEncoder(model.path, config, signature.inputs, self._choices, self._notices.add)
        reader.sentences_in = encoder.sets_in
        if reading is not Reading.AHEAD:
            reader.room = SMALL_BYTES // 4
        self._data = recorded.data if recorded else reader.read_inputs(self._options, given)
        named = {*self._choices.shapes, *self._choices.fills, *(name for each in self._data for name in each)}
        self._specs = [*signature.inputs, *(spec for spec in signature.overridable if spec.name in named)]
        self._roles |= {spec.name: role_of(spec, model.flow) for spec in self._specs if spec.name not in self._roles}
        self._feeds = resolve_feeds(self._options.feed, signature.outputs, self._specs)
        self._fed_back = set(self._feeds.values())
        self._dims = free_dims(self._specs, self._roles, model.flow, config.facts)
        self._relations = relations(self._specs, self._dims, model.flow)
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
        self._guessed_dims: set[DimKey] = set()
        self._guessed_fills: dict[str, str] = {}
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

    def _new_reader(self, note: Note) -> DataReader:
        specs = [*self._signature.inputs, *self._signature.overridable]
        reader = DataReader(specs, self._choices.order, "input", "-d", note)
        reader.given_otherwise = {name for name in self._choices.fills if name}
        reader.given_otherwise |= {spec.name for spec in self._signature.inputs if self._is_implied(spec)}
        reader.companions = {spec.name for spec in self._signature.outputs}
        return reader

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
        sets, distinct = self._sets(Recipes(self._maker, data, layouts)), [*dict.fromkeys(layouts)]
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
            guesses=self._guesses(distinct),
            notices=[*self._notices, *self._empty_inputs(distinct), *self._assumptions(layouts[0])],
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
                    known[key] = self._layout(each, sizes, guess, self._notices.add, shapes)
                layouts.append(known[key])
        return layouts

    def _sets(self, recipes: Recipes) -> Sequence[Values]:
        data, layouts = recipes.data, recipes.layouts
        sizes = {layout: self._bytes_of(layout) for layout in dict.fromkeys(layouts)}
        image_count = sum(datum.image is not None for each in data for datum in each.values())
        # What is in memory already gains nothing from being made later.
        total = sum(map(sizes.__getitem__, layouts)) if any(self._costs(data, layouts).values()) else 0
        if not self._reading.is_lazy(len(layouts), total, image_count):
            self._require_room(data, layouts)
            try:
                return [recipes.make(index) for index in range(len(layouts))]
            except images.UnreadableImage:
                if self._reading is not Reading.IN_TURN or len(data) == 1:
                    raise
        largest = max(sizes, key=sizes.__getitem__)
        self._require_room([data[layouts.index(largest) % len(data)]], [largest])
        shapes = [layout.shapes for layout in layouts]
        details: dict[str, Any] = {"largest_bytes": sizes[largest], "recipe": self._recipe(recipes)}
        return LazySets(recipes.make, shapes, recipes.files_of, reading=self._reading, **details)

    def _bytes_of(self, layout: Layout) -> int:
        counts = {spec: math.prod(layout.shapes[spec.name]) for spec in self._specs}
        return sum(dtypes.byte_count(spec.dtype, count) for spec, count in counts.items())

    def _recipe(self, recipes: Recipes) -> str | None:
        """Saved results hold the hash of the values, so that stays for all data that could be read ahead."""
        total = sum(self._costs(recipes.data, recipes.layouts).values())
        if self._reading is not Reading.IN_TURN and total <= system.total_memory():
            return None
        options, fills = self._options, [layout.fills for layout in dict.fromkeys(recipes.layouts)]
        held = hash_of([{"held": recipes.held_values()}])
        stated = [each.steps for each in self._maker.images.values() if each.steps.source or each.steps.white != 1]
        return str((options.mean, options.std, options.quantize_input, options.seed, fills, held, *stated))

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
        note, needed = self.record_notices.add, self._needing_data()
        reader = self._new_reader(note)
        reader.given_otherwise |= {spec.name for spec in self._specs if spec.name not in needed}
        lay_out = partial(self._layout, chosen=self._choices.mixes[0][0], guess=Guess(), note=note)
        return RecordConverter(reader, self._maker, lay_out, needed, self.encoder)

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

    def _layout(
        self, data: DataSet, chosen: dict[DimKey, int], guess: Guess, note: Note, shapes: dict[str, Shape] | None = None
    ) -> Layout:
        layout = Layout(dict(shapes or self._choices.shapes), dict(chosen))
        for spec in self._specs:
            datum = data.get(spec.name)
            if datum is not None and datum.image is None:
                value = fitting.shaped(datum, spec, layout.shapes.get(spec.name), chosen, self._dims)
                layout.shapes[spec.name] = value.shape if isinstance(value, np.ndarray) else ()
            if spec.name in layout.shapes and spec.admits(layout.shapes[spec.name]):
                self._learn_sizes(spec, layout, chosen)
        solution = solve(self._dims, self._relations, layout.sizes, guess.sizes)
        layout.guessed = self._dims.keys() - layout.sizes.keys()
        layout.sizes, layout.assumed = solution.sizes, solution.assumed
        self._guessed_dims |= layout.guessed
        for spec in self._specs:
            sizes = [
                dim if isinstance(dim, int) else layout.sizes[key_of(spec, a)] for a, dim in enumerate(spec.shape or ())
            ]
            rankless = spec.shape is None and "map" not in spec.containers
            layout.shapes.setdefault(spec.name, guess.rankless if rankless else tuple(sizes))
        context = self._context(layout, data)
        for spec in self._specs:
            if spec.name not in data:
                layout.fills[spec.name] = self._fill(spec, layout, guess, context)
        return layout

    def _context(self, layout: Layout, data: DataSet) -> Context:
        shapes, facts = layout.shapes, self._config.facts
        of_kind = {dim.kind: layout.sizes[key] for key, dim in reversed(self._dims.items())}
        lengths = [layout.sizes[key] for key, dim in self._dims.items() if dim.kind in SEQUENCE_KINDS]
        cached, new_tokens = of_kind.get("cache"), of_kind.get("sequence")
        for spec in self._specs:
            role, shape = self._roles[spec.name], shapes[spec.name]
            time_axis = next((axis for axis, kind in role.axes.items() if kind == "sequence"), 1)
            if role.kind == "cache" and cached is None and len(shape) > 2:
                cached = shape[-2 if role.cache_axis is None else role.cache_axis]
            elif len(shape) > 1 and role.kind != "cache":
                lengths.append(shape[time_axis])
                if new_tokens is None and (role.kind == "index" or role.axes):
                    new_tokens = shape[time_axis]
        rates = [datum.sample_rate for datum in data.values() if datum.sample_rate]
        rate = rates[0] if rates else facts.get("sample rate", _USUAL_SAMPLE_RATE)
        vocabulary = facts.get("vocabulary", SMALL_VOCABULARY)
        return Context(shapes, lengths[0] if lengths else None, cached or 0, new_tokens or 1, rate, vocabulary)

    def _learn_sizes(self, spec: Spec, layout: Layout, chosen: dict[DimKey, int]) -> None:
        for axis, (dim, size) in enumerate(zip(spec.shape or (), layout.shapes[spec.name], strict=False)):
            if isinstance(dim, int):
                continue
            if chosen.get(key_of(spec, axis), size) != size:
                raise UsageError(
                    f"-s gives '{spec.name}' {size} for '{dim}', which is also set to another size. Set it once."
                )
            layout.sizes.setdefault(key_of(spec, axis), size)

    def _fill(self, spec: Spec, layout: Layout, guess: Guess, context: Context) -> str:
        if fill := self._choices.fills.get(spec.name, self._choices.fills.get(None)):
            return fill
        if self._recorded and spec.name not in self._recorded.fed:  # an optional one, which the application left out
            return "none"
        role = self._roles[spec.name]
        self._guessed_fills[spec.name] = "zeros" if spec.name in self._fed_back else fill_for(spec, role, context)
        if sets_the_work(role, context):
            layout.setting_the_work.append(spec.name)
        return guess.fills.get(spec.name, self._guessed_fills[spec.name])

    def _assumptions(self, layout: Layout) -> Iterator[Notice]:
        """A warning that names what sets the cost and was merely assumed. A batch of 1 is what everyone expects."""
        keys = [key for key in layout.assumed if self._dims[key].kind != "batch" and layout.sizes[key]]
        flags = [f"--dim {shlex.quote(f'{key}={layout.sizes[key]}')}" for key in keys if isinstance(key, str)]
        shaped = [key[0] for key in keys if not isinstance(key, str)]
        shaped += [spec.name for spec in self._specs if self._is_rank_guessed(spec, layout) and not spec.containers]
        flags += [f"-s {shlex.quote(f'{name}={shape_flag(layout.shapes[name])}')}" for name in dict.fromkeys(shaped)]
        flags += [f"--fill {shlex.quote(f'{name}={layout.fills[name]}')}" for name in layout.setting_the_work]
        if not flags:
            return
        listed = " ".join(flags[:_NAMED_IN_A_WARNING]) + (" ..." if len(flags) > _NAMED_IN_A_WARNING else "")
        what = "value" if layout.setting_the_work and not keys else "size"
        text = f"{listed} is a guess, and it decides how long the model takes. Give your real {what} in its place."
        if len(flags) > 1:
            text = f"{listed} are guesses, and they decide how long the model takes. Give your real {what}s."
        yield Notice("assumed-size", text)

    def _is_rank_guessed(self, spec: Spec, layout: Layout) -> bool:
        given = self._recorded.shapes[0] if self._recorded else self._choices.shapes
        return spec.shape is None and spec.name not in given and spec.name in layout.fills

    def _empty_inputs(self, layouts: list[Layout]) -> Iterator[Notice]:
        """Only the first. A cache starts empty, and the warning about state covers that."""
        for name, role in self._roles.items():
            is_state = role.kind == "cache" or name in self._fed_back
            if not is_state and any(0 in layout.shapes[name] for layout in layouts):
                yield Notice("empty-input", f"The input '{name}' is empty, so the model may skip its usual work.")
                return

    def _costs(self, data: Sequence[DataSet], layouts: Sequence[Layout]) -> Counter[Spec]:
        """The bytes that it takes to make the values which are not in memory yet."""
        costs: Counter[Spec] = Counter()
        for spec in self._specs:
            each_value, total = 200 if spec.dtype == "string" else 8, 0
            for index, layout in enumerate(layouts):
                datum = data[index % len(data)].get(spec.name)
                if datum is None or datum.image:
                    total += each_value * math.prod(max(1, size) for size in layout.shapes[spec.name])
                elif datum.deferred:
                    total += getattr(datum.value, "nbytes", 0)
            costs[spec] = total
        return costs

    def _require_room(self, data: Sequence[DataSet], layouts: Sequence[Layout]) -> None:
        if costs := self._costs(data, layouts):
            name = costs.most_common(1)[0][0].name
            what = f"The inputs, '{name}' {show_shape(layouts[-1].shapes[name])} above all,"
            cure = "Choose a smaller size with --dim or -s."
            if self._reading is Reading.AHEAD and len(layouts) > 1:
                cure += " Or give fewer input sets: with a rate, streams, state or a shared pool, all are read ahead."
            formats.require_room(costs.total(), what, cure)

    def _guesses(self, layouts: list[Layout]) -> list[Given]:
        """What was guessed, as options. A value that follows from each set's own size is left to follow again."""

        def common(values: list[str | None]) -> str | None:
            return values[0] if len(set(values)) == 1 else None

        guesses: list[Given] = []
        for key in self._dims:
            size = common([str(each.sizes[key]) if key in each.guessed else None for each in layouts])
            if size and isinstance(key, str):
                guesses.append(Given("dim", f"{key}={size}"))
        fills = {}
        unnamed = {key[0] for key in layouts[0].guessed if isinstance(key, tuple)}
        for spec in self._specs:
            is_guessed = spec.name in unnamed or self._is_rank_guessed(spec, layouts[0])
            if is_guessed and (shape := common([shape_flag(each.shapes[spec.name]) for each in layouts])):
                guesses.append(Given("input-tensor-shape", f"{spec.name}={shape}"))
            fill = common([each.fills.get(spec.name) for each in layouts])
            if fill and spec.name in self._guessed_fills and 0 not in layouts[0].shapes[spec.name]:
                fills[spec.name] = fill
        usual, count = (Counter(fills.values()).most_common(1) or [("", 0)])[0]
        if count > 3 and len(fills) == len(self._guessed_fills):
            fills = {name: fill for name, fill in fills.items() if fill != usual}
            guesses.append(Given("fill", usual))
        guesses += [Given("fill", f"{name}={fill}") for name, fill in fills.items()]
        return guesses + ([Given("seed", str(self._options.seed))] if self._guessed_fills else [])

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
        dims = {key: dim for key, dim in self._dims.items() if key in self._guessed_dims}
        for key, dim in self._dims.items():
            if key in self._sized_by_images:  # its usual size has not been tried yet
                dims[key] = FreeDim(dim.kind, (dim.sizes[0], *dim.sizes))
        return Guessed(self._specs, self._roles, dims, self._guessed_fills, self._model.flow, self._sized_by_images)

    def without_each_choice(self) -> Iterator[tuple[str, Workload]]:
        """For each value that the user gave: its flag, and the workload without it."""
        for key in ("fill", "dim", "input-tensor-shape", "input-tensor-data"):
            for value in self._settings[key]:
                settings = self._settings.updated({key: [other for other in self._settings[key] if other != value]})
                with suppress(UsageError):
                    planner = Planner(self._model, self._signature, settings, self._config, self._given, self._reading)
                    yield shlex.join(words_of_options([Given(key, str(value))])), planner.workload()
