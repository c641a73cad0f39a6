"""Whether a workload's input sets are made ahead or as they are needed, and whether memory has room for them."""

import math
from collections import Counter
from collections.abc import Sequence

from ..support import system
from ..tensors import dtypes, formats, images
from ..tensors.spec import Spec, Values, show_shape
from .lazy import LazySets, Reading
from .making import Layout, Recipes
from .workload import hash_of


def sets_of(recipes: Recipes, reading: Reading) -> Sequence[Values]:
    specs, data, layouts = recipes.maker.specs, recipes.data, recipes.layouts
    sizes = {layout: _bytes_of(specs, layout) for layout in dict.fromkeys(layouts)}
    image_count = sum(datum.image is not None for each in data for datum in each.values())
    # What is in memory already gains nothing from being made later.
    total = sum(map(sizes.__getitem__, layouts)) if any(_costs(recipes).values()) else 0
    if not reading.is_lazy(len(layouts), total, image_count):
        _require_room(recipes, reading)
        try:
            return [recipes.make(index) for index in range(len(layouts))]
        except images.UnreadableImage:
            if reading is not Reading.IN_TURN or len(data) == 1:
                raise
    largest = max(sizes, key=sizes.__getitem__)
    _require_room(Recipes(recipes.maker, [data[layouts.index(largest) % len(data)]], [largest]), reading)
    shapes, recipe = [layout.shapes for layout in layouts], _recipe(recipes, reading)
    return LazySets(
        recipes.make, shapes, recipes.files_of, reading=reading, largest_bytes=sizes[largest], recipe=recipe
    )


def _bytes_of(specs: Sequence[Spec], layout: Layout) -> int:
    return sum(dtypes.byte_count(spec.dtype, math.prod(layout.shapes[spec.name])) for spec in specs)


def _recipe(recipes: Recipes, reading: Reading) -> str | None:
    """Saved results hold the hash of the values, so that stays for all data that could be read ahead."""
    if reading is not Reading.IN_TURN and _costs(recipes).total() <= system.total_memory():
        return None
    options, fills = recipes.maker.options, [layout.fills for layout in dict.fromkeys(recipes.layouts)]
    held = hash_of([{"held": recipes.held_values()}])
    stated = [each.steps for each in recipes.maker.images.values() if each.steps.source or each.steps.white != 1]
    return str((options.mean, options.std, options.quantize_input, options.seed, fills, held, *stated))


def _costs(recipes: Recipes) -> Counter[Spec]:
    """The bytes that it takes to make the values which are not in memory yet."""
    costs: Counter[Spec] = Counter()
    for spec in recipes.maker.specs:
        each_value, total = 200 if spec.dtype == "string" else 8, 0
        for index, layout in enumerate(recipes.layouts):
            datum = recipes.data[index % len(recipes.data)].get(spec.name)
            if datum is None or datum.image:
                total += each_value * math.prod(max(1, size) for size in layout.shapes[spec.name])
            elif datum.deferred:
                total += getattr(datum.value, "nbytes", 0)
        costs[spec] = total
    return costs


def _require_room(recipes: Recipes, reading: Reading) -> None:
    if costs := _costs(recipes):
        name = costs.most_common(1)[0][0].name
        what = f"The inputs, '{name}' {show_shape(recipes.layouts[-1].shapes[name])} above all,"
        cure = "Choose a smaller size with --dim or -s."
        if reading is Reading.AHEAD and len(recipes.layouts) > 1:
            cure += " Or give fewer input sets: with a rate, streams, state or a shared pool, all are read ahead."
        formats.require_room(costs.total(), what, cure)
