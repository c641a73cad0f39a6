"""Inputs that reach what the ordinary ones leave idle. They are used to judge outputs, and are never timed."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from ..tensors import dtypes
from ..tensors.generate import generate
from ..tensors.spec import Spec, Value, Values
from .guesses import Guessed

_MOST_VARIED_ALONE = 4
_SIGNALS = ("", "image", "audio", "frames")
_STRENGTHS = (1, 3, 10, 30)


@dataclass
class Probe:
    words: str
    """They follow a finding, as in 'with a batch of 2'."""
    sets: list[Values]
    varied: tuple[str, ...] = ()
    """If each set is an ordinary one, apart from these inputs."""
    places: tuple[int, ...] = ()
    """Of those ordinary sets' outputs."""
    is_usual: bool = True
    """Whether callers surely give such inputs."""


def with_masks_and_states(sets: Mapping[int, Values], guessed: Guessed, seed: int) -> Iterator[Probe]:
    """A generated mask is all ones and a state is all zeros, so a model could ignore either unseen."""
    ways: dict[tuple[str, str], tuple[str, Callable[[Spec, np.ndarray, int], Value]]] = {
        ("mask", "ones"): ("with a padded mask", _padded),
        ("state", "zeros"): ("with a state that is not zero", partial(_stirred, seed=seed)),
    }
    for kind, (words, vary) in ways.items():
        specs = [
            spec
            for spec in guessed.specs
            if spec.is_numeric_tensor and (guessed.roles[spec.name].kind, guessed.fills.get(spec.name)) == kind
        ]
        for group in [specs] if len(specs) > _MOST_VARIED_ALONE else [[spec] for spec in specs]:
            varied = [
                values | {spec.name: vary(spec, values[spec.name], index) for spec in group}
                for index, values in sets.items()
            ]
            yield Probe(words, varied, tuple(spec.name for spec in group), tuple(sets))


def _padded(spec: Spec, mask: np.ndarray, index: int) -> Value:
    """Only the last quarter, because a fused operator may leave anything in the padded places."""
    padded = mask.copy()
    if mask.ndim:
        padded[..., mask.shape[-1] - mask.shape[-1] // 4 :] = 0
    return padded


def _stirred(spec: Spec, state: np.ndarray, index: int, seed: int) -> Value:
    return generate(spec, state.shape, "-1..1", seed, index) if dtypes.is_float(spec.dtype) else state


def with_another_batch(sets: Sequence[Values], axes: dict[str, int]) -> Iterator[Probe]:
    """`axes` are the free ones that stand for the batch. A batch of 1 becomes 2, and a larger one becomes 1."""
    first = sets[0]
    sizes = {first[name].shape[axis] for name, axis in axes.items()}
    if sizes == {1}:
        second = sets[-1] if all(sets[-1][name].shape == first[name].shape for name in axes) else first
        rows = {name: np.concatenate([first[name], second[name]], axis) for name, axis in axes.items()}
        yield Probe("with a batch of 2", [first | rows])
    elif len(sizes) == 1 and 0 not in sizes:
        yield Probe("with a batch of 1", [first | {name: first[name].take([0], axis) for name, axis in axes.items()}])


def with_strong_noise(values: Values, guessed: Guessed, seed: int, count: int) -> Iterator[Probe]:
    """In place of the pictures, sounds and features, whether they were generated or given."""
    specs = [
        spec
        for spec in guessed.specs
        if spec.is_numeric_tensor and dtypes.is_float(spec.dtype) and guessed.roles[spec.name].kind in _SIGNALS
    ]

    def noise(index: int) -> Values:
        bound = _STRENGTHS[index % len(_STRENGTHS)]
        shapes = {spec: tuple(size or 1 for size in values[spec.name].shape) for spec in specs}
        return {spec.name: generate(spec, shape, f"-{bound}..{bound}", seed, index) for spec, shape in shapes.items()}

    if specs:
        yield Probe("on strong noise", [values | noise(index) for index in range(count)], is_usual=False)
