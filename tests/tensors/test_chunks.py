"""Figures that are worked out chunk by chunk are those of plain NumPy on the whole."""

import tracemalloc

import numpy as np
import pytest

from execnet_bench.comparing.output_values import Scope, Series, judge
from execnet_bench.tensors import chunks, compare, shelf
from execnet_bench.tensors.describe import describe


@pytest.fixture(params=[7, 64, chunks.CHUNK_VALUES], autouse=True)
def chunk_values(request, monkeypatch):
    monkeypatch.setattr(chunks, "CHUNK_VALUES", request.param)


def pairs():
    draw = np.random.default_rng(0)
    for turn in range(40):
        shape = (*draw.integers(2, 6, draw.integers(1, 3)), draw.integers(8, 30))
        before = draw.normal(size=shape).round(1).astype(draw.choice(["f2", "f4", "f8"]))
        after = (before + draw.normal(size=shape) * (draw.random(shape) < 0.5)).astype(before.dtype)
        yield before, np.asfortranarray(after) if turn % 3 else after


def cosines(a, b):
    return (a * b).sum(-1) / np.linalg.norm(a, axis=-1) / np.linalg.norm(b, axis=-1)


def test_differences():
    for before, after in pairs():
        a, b = after.astype(float), before.astype(float)
        errors, found = abs(a - b), compare.difference(after, before, 0.1, 0.2)
        excess = errors - 0.2 - 0.1 * abs(b)
        assert (found.count, found.mismatches, found.max_error) == (a.size, (excess > 0).sum(), errors.max())
        assert found.worst.startswith(f"at {list(map(int, np.unravel_index(excess.argmax(), a.shape)))}")
        assert found.top1_agreement == (a.argmax(-1) == b.argmax(-1)).mean()
        assert (found.total_error, found.cosine, found.worst_row_cosine) == pytest.approx(
            (errors.sum(), cosines(a.ravel(), b.ravel()), cosines(a, b).min())
        )


def test_likeness():
    for before, after in pairs():
        a, b = after.astype(float).ravel(), before.astype(float).ravel()
        found = judge(Series(list(before)), Series(list(after)), Scope.ALL, None).measured
        assert (found.correlation, found.size, found.spread) == pytest.approx(
            (min(cosines(a, b), np.corrcoef(a, b)[0, 1]), abs(a).mean() / abs(b).mean(), a.std() / b.std())
        )


def test_ranges_and_rankings_with_ties_and_nan():
    for count, (before, _) in enumerate(pairs(), 1):
        flat = before.ravel()
        flat[[1, 5, 9, -1]] = np.nan, np.inf, -np.inf, np.nan
        (found,) = describe("y", flat, top_k=count)
        finite = flat[np.isfinite(flat)]
        assert (found.min, found.max) == (float(str(finite.min())), float(str(finite.max())))
        assert [each[0] for each in found.top] == np.argsort(-flat, kind="stable")[:count].tolist()


@pytest.mark.parametrize("place", [0, 600_000, -1])
def test_one_value_among_many_is_found(place):
    first = np.zeros(2**20 + 3, np.float16)
    second = first.copy()
    assert compare.identical(first, second) and not compare.has_non_finite(second)
    second[place] = np.inf
    assert compare.has_non_finite(second) and not compare.identical(first, second)


@pytest.mark.parametrize("chunk_values", [2**12], indirect=True)
def test_outputs_on_a_shelf_are_judged_without_a_copy(monkeypatch):
    monkeypatch.setattr(shelf, "_MOST_HELD_BYTES", 0)
    array, kept = np.random.default_rng(0).random((1000, 1000), np.float32), shelf.Shelf()
    before, after = kept.put(array), shelf.converted(kept.put(array * 2), np.asarray)
    tracemalloc.start()
    try:
        assert compare.difference(after, before).top1_agreement == 1
        assert judge(Series([before]), Series([after]), Scope.ALL, None).change == "is 2 times as large"
        assert describe("y", array.ravel(), top_k=1)[0].top[0][0] == array.argmax()
        assert tracemalloc.get_traced_memory()[1] < array.nbytes / 4
    finally:
        tracemalloc.stop()
