"""The shapes and fills of an input set, and what to tell the user about those that were guessed."""

import shlex
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from ..graph.fills import SMALL_VOCABULARY, Context, fill_for, sets_the_work
from ..graph.flow import Flow
from ..graph.relations import relations, solve
from ..graph.roles import Role
from ..graph.sizes import DimKey, free_dims, key_of
from ..results.notices import Notice
from ..settings import Given
from ..support.errors import UsageError
from ..tensors.spec import Shape, Spec, shape_flag
from . import fitting
from .choices import Choices
from .datum import DataSet
from .guesses import SEQUENCE_KINDS, Guess
from .making import Layout

if TYPE_CHECKING:
    from .recorded import RecordedSets

_USUAL_SAMPLE_RATE = 16000
_NAMED_IN_A_WARNING = 4


class LayoutChooser:
    def __init__(
        self,
        specs: Sequence[Spec],
        roles: Mapping[str, Role],
        flow: Flow | None,
        facts: Mapping[str, int],
        choices: Choices,
        fed_back: Collection[str],
        recorded: "RecordedSets | None",
    ) -> None:
        """`facts` are those of the config files."""
        self._specs, self._roles, self._facts = specs, roles, facts
        self._choices, self._fed_back, self._recorded = choices, fed_back, recorded
        self.dims = free_dims(specs, roles, flow, facts)
        self._relations = relations(specs, self.dims, flow)
        self.guessed_dims: set[DimKey] = set()
        self.guessed_fills: dict[str, str] = {}

    def layout(
        self, data: DataSet, chosen: dict[DimKey, int], guess: Guess, shapes: dict[str, Shape] | None = None
    ) -> Layout:
        layout = Layout(dict(shapes or self._choices.shapes), dict(chosen))
        for spec in self._specs:
            datum = data.get(spec.name)
            if datum is not None and datum.image is None:
                value = fitting.shaped(datum, spec, layout.shapes.get(spec.name), chosen, self.dims)
                layout.shapes[spec.name] = value.shape if isinstance(value, np.ndarray) else ()
            if spec.name in layout.shapes and spec.admits(layout.shapes[spec.name]):
                self._learn_sizes(spec, layout, chosen)
        solution = solve(self.dims, self._relations, layout.sizes, guess.sizes)
        layout.guessed = self.dims.keys() - layout.sizes.keys()
        layout.sizes, layout.assumed = solution.sizes, solution.assumed
        self.guessed_dims |= layout.guessed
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
        shapes, facts = layout.shapes, self._facts
        of_kind = {dim.kind: layout.sizes[key] for key, dim in reversed(self.dims.items())}
        lengths = [layout.sizes[key] for key, dim in self.dims.items() if dim.kind in SEQUENCE_KINDS]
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
        self.guessed_fills[spec.name] = "zeros" if spec.name in self._fed_back else fill_for(spec, role, context)
        if sets_the_work(role, context):
            layout.setting_the_work.append(spec.name)
        return guess.fills.get(spec.name, self.guessed_fills[spec.name])

    def assumptions(self, layout: Layout) -> Iterator[Notice]:
        """A warning that names what sets the cost and was merely assumed. A batch of 1 is what everyone expects."""
        keys = [key for key in layout.assumed if self.dims[key].kind != "batch" and layout.sizes[key]]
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

    def empty_inputs(self, layouts: list[Layout]) -> Iterator[Notice]:
        """Only the first. A cache starts empty, and the warning about state covers that."""
        for name, role in self._roles.items():
            is_state = role.kind == "cache" or name in self._fed_back
            if not is_state and any(0 in layout.shapes[name] for layout in layouts):
                yield Notice("empty-input", f"The input '{name}' is empty, so the model may skip its usual work.")
                return

    def guesses(self, layouts: list[Layout], seed: int) -> list[Given]:
        """What was guessed, as options. A value that follows from each set's own size is left to follow again."""

        def common(values: list[str | None]) -> str | None:
            return values[0] if len(set(values)) == 1 else None

        guesses: list[Given] = []
        for key in self.dims:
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
            if fill and spec.name in self.guessed_fills and 0 not in layouts[0].shapes[spec.name]:
                fills[spec.name] = fill
        usual, count = (Counter(fills.values()).most_common(1) or [("", 0)])[0]
        if count > 3 and len(fills) == len(self.guessed_fills):
            fills = {name: fill for name, fill in fills.items() if fill != usual}
            guesses.append(Given("fill", usual))
        guesses += [Given("fill", f"{name}={fill}") for name, fill in fills.items()]
        return guesses + ([Given("seed", str(seed))] if self.guessed_fills else [])
