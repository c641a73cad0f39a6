"""From a model and the options to a Workload: the user's choices first, and guesses for the rest."""

import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from ..graph import quantization
from ..graph.fills import fill_for
from ..graph.flow import is_repeatable
from ..graph.model_file import ModelFile
from ..graph.roles import role_of, words_of
from ..graph.sizes import DimKey, computed, free_dims, key_of, table_lengths
from ..graph.structure import Graph
from ..settings import MAX_INPUT_SETS, Settings
from ..support.errors import UsageError
from ..tensors import dtypes, formats, images
from ..tensors.generate import generate
from ..tensors.spec import Shape, Spec, Value, Values, shape_flag, show_shape
from . import fitting, mixes
from .choices import read_choices
from .data import DataReader, DataSet, Datum
from .names import name_list
from .state import Feedback, parse_feeds, suggested_feeds
from .workload import GENERATED, Workload, shuffled_cycle, weighted_cycle

_UNKNOWN_RANK = ((1, 16), (16,), (1, 3, 224, 224), (1, 16, 16), ())
_SEQUENCE_KINDS = ("sequence", "frames", "audio", "chunk")


@dataclass
class Guess:
    """Where one attempt departs from the first guess."""

    sizes: dict[DimKey, int] = field(default_factory=dict)
    fills: dict[str, str] = field(default_factory=dict)
    rankless: Shape = _UNKNOWN_RANK[0]


@dataclass
class _Layout:
    """One input set, before anything is generated."""

    values: Values
    shapes: dict[str, Shape]
    sizes: dict[DimKey, int]
    fills: dict[str, str] = field(default_factory=dict)
    guessed: set[DimKey] = field(default_factory=set)


class Planner:
    def __init__(self, model: ModelFile, signature: Graph, settings: Settings, given: Sequence[Values] = ()) -> None:
        """`signature` needs only inputs and outputs. `given` is input sets that the caller already holds."""
        self._model, self._signature, self._settings, self._options = model, signature, settings, settings.inputs
        self._notes: list[str] = []
        self._choices = read_choices(settings, signature.inputs, signature.overridable)
        self._data = self._read_data(given)
        named = {*self._choices.shapes, *self._choices.fills, *(name for each in self._data for name in each)}
        self._specs = [*signature.inputs, *(spec for spec in signature.overridable if spec.name in named)]
        self._roles = {spec.name: role_of(spec, model.flow) for spec in self._specs}
        self._feeds = parse_feeds(self._options.feed, signature.outputs, self._specs)
        self._dims = free_dims(self._specs, self._roles, model.flow)
        self._guessed_dims: set[DimKey] = set()
        self._guessed_fills: dict[str, str] = {}
        self._refuse_clashes()

    def _read_data(self, given: Sequence[Values]) -> list[DataSet]:
        specs = {spec.name: spec for spec in (*self._signature.inputs, *self._signature.overridable)}
        reader = DataReader([*specs.values()], self._choices.order, "input", "-d", self._notes.append)
        origin = self._options.inputs or "the given data"
        if self._options.inputs:
            from . import user_code

            if self._options.input_tensor_data:
                raise UsageError("--inputs and -d both supply the inputs. Give one of them.")
            given = user_code.input_sets(origin)
        return [reader.named(each, origin) for each in given] or reader.read(self._options.input_tensor_data)

    def _refuse_clashes(self) -> None:
        options, data = self._options, self._data
        if data and options.input_sets:
            raise UsageError("--input-sets generates sets, but the data already decides their number. Leave it out.")
        if len(self._choices.mixes) * (len(data) or options.input_sets or 1) > MAX_INPUT_SETS:
            raise UsageError(f"That makes more than the limit of {MAX_INPUT_SETS:,} input sets. Ask for fewer.")
        if (options.mean or options.std) and not any(datum.image for each in data for datum in each.values()):
            raise UsageError("--mean and --std apply to images, and -d gives none. Leave them out.")
        if name := next((name for name in self._choices.fills if data and all(name in each for each in data)), None):
            raise UsageError(f"'{name}' has both data and a --fill. Give one of them.")
        if options.steps and not self._feeds:
            raise UsageError("--steps is the length of a sequence with state. Add --feed OUTPUT=INPUT, or use -I.")
        if self._feeds and len(self._choices.mixes) > 1:
            raise UsageError(
                "--feed cannot follow a mix of sizes, since the state must fit the next step. Give one size."
            )
        if options.quantize_input and not any(self._quantization(name) for each in data for name in each):
            cause = "the graph has no scale and zero point for its inputs" if data else "-d gives no data to quantize"
            raise UsageError(f"-q cannot be carried out: {cause}. Leave it out.")

    def _quantization(self, name: str) -> quantization.Quantization | None:
        flow = self._model.flow
        return quantization.of_input(flow, name) if flow and self._options.quantize_input else None

    def workload(self, guess: Guess | None = None) -> Workload:
        guess = guess or Guess()
        data: list[DataSet] = self._data or [{}] * (self._options.input_sets or 1)
        layouts = [self._layout(each, sizes, guess) for sizes, _ in self._choices.mixes for each in data]
        self._require_room(layouts)
        for index, layout in enumerate(layouts):
            for spec in self._specs:
                datum = data[index % len(data)].get(spec.name)
                if datum is None:
                    shape, fill = layout.shapes[spec.name], layout.fills[spec.name]
                    layout.values[spec.name] = generate(spec, shape, fill, self._options.seed, index)
                else:
                    layout.values[spec.name] = self._converted(datum, spec, layout)
        outputs = {spec.name: spec for spec in self._signature.outputs}
        shown = name_list(self._options.output_name, outputs, "output", "-o") or [*outputs]
        fetched = [outputs[name] for name in dict.fromkeys([*shown, *self._feeds])]
        graph = self._model.graph
        workload = Workload(
            inputs=self._specs,
            outputs=fetched,
            shown=shown,
            sets=[{spec.name: layout.values[spec.name] for spec in self._specs} for layout in layouts],
            sources={s.name: data[0][s.name].origin if s.name in data[0] else GENERATED for s in self._specs},
            order=self._order(len(data)),
            feedback=self._feedback(),
            steps=self._options.steps or (len(data) if self._feeds and len(data) > 1 else None),
            repeatable=all(s.is_static for s in fetched) or (graph is not None and is_repeatable(graph)),
            guesses=self._flags(layouts),
            notes=list(dict.fromkeys(self._notes)),
        )
        workload.shapes, workload.shape_of_set = mixes.groups(self._specs, [each.shapes for each in layouts])
        if self._options.items:
            axes = mixes.item_axes(self._options.items, self._specs, layouts[0].shapes)
            workload.items = [math.prod(each.shapes[name][axis] for name, axis in axes) for each in layouts]
            if workload.feedback:
                workload.feedback.item_axes = axes
        return workload

    def _order(self, sets_per_mix: int) -> list[int]:
        if len(self._choices.mixes) == 1:
            return list(range(sets_per_mix))
        cycle = weighted_cycle([weight for _, weight in self._choices.mixes])
        return shuffled_cycle([m * sets_per_mix + i for m in cycle for i in range(sets_per_mix)], self._options.seed)

    def _layout(self, data: DataSet, chosen: dict[DimKey, int], guess: Guess) -> _Layout:
        layout = _Layout({}, dict(self._choices.shapes), dict(chosen))
        for spec in self._specs:
            datum = data.get(spec.name)
            if datum is not None and datum.image is None:
                value = fitting.shaped(datum, spec, layout.shapes.get(spec.name), chosen, self._dims)
                layout.values[spec.name] = value
                layout.shapes[spec.name] = value.shape if isinstance(value, np.ndarray) else ()
            if spec.name in layout.shapes and spec.admits(layout.shapes[spec.name]):
                self._learn_sizes(spec, layout, chosen)
        self._guess_sizes(layout, guess)
        for spec in self._specs:
            sizes = [
                dim if isinstance(dim, int) else layout.sizes[key_of(spec, a)] for a, dim in enumerate(spec.shape or ())
            ]
            rankless = spec.shape is None and "map" not in spec.containers
            layout.shapes.setdefault(spec.name, guess.rankless if rankless else tuple(sizes))
        lengths = [layout.sizes[key] for key, dim in self._dims.items() if dim.kind in _SEQUENCE_KINDS]
        lengths += [shape[1] for spec in self._specs if len(shape := layout.shapes[spec.name]) > 1]
        for spec in self._specs:
            if spec.name not in data:
                layout.fills[spec.name] = self._fill(spec, layout, guess, lengths[0] if lengths else 64)
        return layout

    def _learn_sizes(self, spec: Spec, layout: _Layout, chosen: dict[DimKey, int]) -> None:
        for axis, (dim, size) in enumerate(zip(spec.shape or (), layout.shapes[spec.name], strict=False)):
            if isinstance(dim, int):
                continue
            if chosen.get(key_of(spec, axis), size) != size:
                raise UsageError(
                    f"-s gives '{spec.name}' {size} for '{dim}', which is also set to another size. Set it once."
                )
            layout.sizes.setdefault(key_of(spec, axis), size)

    def _guess_sizes(self, layout: _Layout, guess: Guess) -> None:
        sizes = layout.sizes
        known = {self._dims[key].kind: size for key, size in sizes.items() if key in self._dims}
        layout.guessed = self._dims.keys() - sizes.keys()
        for key, dim in self._dims.items():
            # Batches and sequences that nothing ties together most likely agree all the same.
            like = known.get(dim.kind) if dim.kind in ("batch", "sequence") else None
            sizes.setdefault(key, guess.sizes.get(key, dim.sizes[0] if like is None else like))
        for key in self._dims:
            if key in layout.guessed and self._dims[key].kind == "total":
                of_kind = {dim.kind: sizes[other] for other, dim in reversed(self._dims.items())}
                sizes[key] = of_kind.get("cache", 0) + of_kind.get("sequence", 1)
            elif key in layout.guessed and isinstance(key, str) and (size := computed(key, sizes)) is not None:
                sizes[key] = size
        self._guessed_dims |= layout.guessed

    def _fill(self, spec: Spec, layout: _Layout, guess: Guess, length: int) -> str:
        if fill := self._choices.fills.get(spec.name, self._choices.fills.get(None)):
            return fill
        first = fill_for(spec, self._roles[spec.name], layout.shapes, length)
        self._guessed_fills[spec.name] = "zeros" if spec.name in self._feeds.values() else first
        return guess.fills.get(spec.name, self._guessed_fills[spec.name])

    def _require_room(self, layouts: list[_Layout]) -> None:
        def cost(spec: Spec, layout: _Layout) -> int:
            elements = math.prod(max(1, size) for size in layout.shapes[spec.name])
            return 0 if spec.name in layout.values else elements * (200 if spec.dtype == "string" else 8)

        if self._specs:
            largest = max(self._specs, key=lambda spec: cost(spec, layouts[-1]))
            what = f"The inputs, '{largest.name}' {show_shape(layouts[-1].shapes[largest.name])} above all,"
            total = sum(cost(spec, layout) for spec in self._specs for layout in layouts)
            formats.require_room(total, what, "Choose a smaller size with --dim or -s.")

    def _converted(self, datum: Datum, spec: Spec, layout: _Layout) -> Value:
        value: Value = layout.values.get(spec.name)
        quantized = self._quantization(spec.name)
        if datum.image:
            as_float = dtypes.is_float(spec.dtype) or quantized is not None
            shape, options = layout.shapes[spec.name], self._options
            value = images.read_image(datum.image, spec, shape, options.mean, options.std, as_float=as_float)
        if quantized is not None:
            value = quantized.quantize(dtypes.cast(value, "float32", datum.origin), spec.dtype)
        return fitting.typed(value, spec, datum.origin)

    def _flags(self, layouts: list[_Layout]) -> list[str]:
        """What was guessed, as flags. A value that follows from each set's own size is left to follow again."""

        def common(values: list[str | None]) -> str | None:
            return values[0] if len(set(values)) == 1 else None

        flags: list[str] = []
        for key in self._dims:
            size = common([str(each.sizes[key]) if key in each.guessed else None for each in layouts])
            flags += ["--dim", f"{key}={size}"] if size and isinstance(key, str) else []
        fills = {}
        for spec in self._specs:
            unnamed = any(isinstance(key, tuple) and key[0] == spec.name for key in layouts[0].guessed)
            rankless = spec.shape is None and spec.name not in self._choices.shapes and spec.name in layouts[0].fills
            if (unnamed or rankless) and (shape := common([shape_flag(each.shapes[spec.name]) for each in layouts])):
                flags += ["-s", f"{spec.name}={shape}"]
            fill = common([each.fills.get(spec.name) for each in layouts])
            if fill and spec.name in self._guessed_fills and 0 not in layouts[0].shapes[spec.name]:
                fills[spec.name] = fill
        usual, count = (Counter(fills.values()).most_common(1) or [("", 0)])[0]
        if count > 3 and len(fills) == len(self._guessed_fills):
            fills = {name: fill for name, fill in fills.items() if fill != usual}
            flags += ["--fill", usual]
        flags += [word for name, fill in fills.items() for word in ("--fill", f"{name}={fill}")]
        return flags + (["--seed", str(self._options.seed)] if self._guessed_fills else [])

    def _feedback(self) -> Feedback | None:
        if not self._feeds:
            return None
        feedback = Feedback(self._feeds)
        followers = {"mask": feedback.masks, "positions": feedback.positions, "branch": feedback.branches}
        for spec in self._specs:
            kind = self._roles[spec.name].kind
            if spec.name in self._feeds.values() or "encoder" in words_of(spec.name):
                continue
            if kind in followers:
                followers[kind] += [spec.name] if kind != "mask" or not spec.is_static else []
                continue
            for axis, dim in enumerate(spec.shape or ()):
                if not isinstance(dim, int) and self._dims[key_of(spec, axis)].kind == "sequence":
                    feedback.token_axes[spec.name] = axis
        return feedback

    @property
    def has_cache(self) -> bool:
        return any(role.kind == "cache" for role in self._roles.values())

    def feed_hint(self) -> list[str]:
        return [] if self._feeds else suggested_feeds(self._signature.outputs, self._specs, self._roles)

    def other_guesses(self) -> Iterator[Guess]:
        """What to try when the first guess fails, the likeliest first. Never touches what the user gave."""
        by_kind: dict[str, list[DimKey]] = {}
        for key, dim in self._dims.items():
            by_kind.setdefault(dim.kind, []).extend([key] if key in self._guessed_dims else [])
        hinted = table_lengths(self._model.flow)
        ladders = [
            [
                Guess(dict.fromkeys(keys, size))
                for size in dict.fromkeys(
                    [*(hinted if kind in _SEQUENCE_KINDS else ()), *self._dims[keys[0]].sizes[1:]]
                )
            ]
            for kind, keys in by_kind.items()
            if keys
        ]
        if len(sides := by_kind.get("image") or by_kind.get("large image", [])) == 2:  # perhaps a line of text
            ladders.append([Guess({sides[0]: height, sides[1]: 320}) for height in (48, 32, 64)])
        specs = [spec for spec in self._specs if spec.name in self._guessed_fills and spec.dtype != "string"]
        discrete = [spec.name for spec in specs if not dtypes.is_float(spec.dtype)]
        changes = [dict.fromkeys(discrete, fill) for fill in ("zeros", "ones")]
        changes += [{s.name: value} for s in specs for value in dict.fromkeys(self._roles[s.name].constants[1:3])]
        changes += [{name: fill} for name in discrete[:4] for fill in ("zeros", "ones")]
        changes += [{spec.name: "ones" for spec in specs}]
        fresh = {str(c): c for c in changes if any(self._guessed_fills[name] != fill for name, fill in c.items())}
        ladders.append([Guess(fills=change) for change in fresh.values()])
        if any(spec.shape is None for spec in specs):
            ladders.append([Guess(rankless=shape) for shape in _UNKNOWN_RANK[1:]])
        for rung in range(max(map(len, ladders))):
            yield from (ladder[rung] for ladder in ladders if rung < len(ladder))
        if self._guessed_dims:
            yield Guess(dict.fromkeys(self._guessed_dims, 1), dict.fromkeys(discrete, "zeros"))

    def advice(self, node_name: str | None, message: str) -> str:
        """Which guessed input to set, after every guess has failed at this node."""
        guessed = [
            spec
            for spec in self._specs
            if spec.name in self._guessed_fills
            or any(
                not isinstance(d, int) and key_of(spec, a) in self._guessed_dims for a, d in enumerate(spec.shape or ())
            )
        ]
        flow = self._model.flow
        if flow is not None and node_name:
            everything = {node.op for node in flow.graph.nodes}
            distance = {
                spec.name: next(
                    (len(u.path) for u in flow.uses(spec.name, everything) if u.node.name == node_name), math.inf
                )
                for spec in guessed
            }
            guessed.sort(key=lambda spec: distance[spec.name])
        guessed.sort(key=lambda spec: not re.search(rf"\b{re.escape(spec.name)}\b", message))
        ways = [
            f"{'' if spec.is_static else f'-s {spec.name}=SHAPE, '}--fill {spec.name}=VALUE or -d {spec.name}=FILE"
            for spec in guessed[:1]
        ]
        others = f" (also guessed: {', '.join(spec.name for spec in guessed[1:6])})" if guessed[1:] else ""
        return f"No guess for the input '{guessed[0].name}' ran{others}. Set it with {ways[0]}." if guessed else ""
