"""Which output is the next value of which input, and how masks and positions follow a cache."""

import numpy as np
import pytest

from execnet_bench.graph.roles import Role
from execnet_bench.graph.state import later_values, next_values
from execnet_bench.tensors.spec import Spec


@pytest.mark.parametrize(
    ("kind", "pairs"),
    [
        ("cache", {f"past_{layer}": f"present_{layer}" for layer in range(24)}),
        ("cache", {f"past_key_values.0.{part}": f"present.0.{part}" for part in ("key", "value")}),
        ("cache", {f"past_{part}_0": f"present_{part}_0" for part in ("key", "value")}),
        ("state", {"h0": "hn", "c0": "cn"}),
        ("state", {"state.h": "next.h", "state.c": "next.c"}),
    ],
)
def test_names_pair_an_input_with_its_next_value_in_any_order(kind, pairs):
    inputs, outputs = ([Spec(name, "float32", (1, 2, None, 4)) for name in names] for names in (pairs, pairs.values()))
    assert next_values(inputs, outputs[::-1], dict.fromkeys(pairs, Role(kind)), None) == pairs


def test_a_cache_is_not_paired_with_another_layers():
    inputs, outputs = ([Spec(name, "float32", (1, 2, None, 4))] for name in ("past_0", "present_1"))
    assert next_values(inputs, outputs, {"past_0": Role("cache")}, None) == {}


@pytest.mark.parametrize(
    ("kind", "before", "later"),
    [
        ("mask", [[0, 1]], [[[0, 1, 1]], [[0, 1, 1, 1]]]),
        ("positions", [[0, 1], [4, 5]], [[[2], [6]], [[3], [7]]]),
        ("total length", 2, [3, 4]),
        ("segments", [[0, 1]], [[[1]], [[1]]]),
        ("branch", [0], [[1], [1]]),
    ],
)
def test_each_later_step_takes_one_token(kind, before, later):
    values = later_values(kind, np.array(before, np.int32), 2)
    assert [(each.tolist(), each.dtype) for each in values] == [(each, np.int32) for each in later]
