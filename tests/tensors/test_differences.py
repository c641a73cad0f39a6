"""How far two tensors differ."""

import numpy as np
import pytest

from execnet_bench.tensors.compare import difference

DRAW = np.random.default_rng(0)
SCORES, LABELS, CHANCES = DRAW.normal(size=(1, 4, 16, 16)), DRAW.integers(0, 3, (1, 16, 16), np.uint8), DRAW.random(32)


@pytest.mark.parametrize(
    ("before", "after", "agreement"),
    [
        (SCORES, SCORES + np.array([20, 0, 0, 0]).reshape(4, 1, 1), np.mean(SCORES.argmax(1) == 0)),
        (
            SCORES.transpose(0, 2, 3, 1),
            SCORES.transpose(0, 2, 3, 1) + np.array([20, 0, 0, 0]),
            np.mean(SCORES.argmax(1) == 0),
        ),
        (LABELS, np.where(LABELS == 1, 2, LABELS), np.mean(LABELS != 1)),
        (CHANCES / 2, CHANCES / 2 + 0.5, 0),
        (np.uint8([[10, 200, 30]]), np.uint8([[12, 190, 31]]), 1),
        (np.array([0.45, 0.3, 0.25]), np.array([0.55, 0.25, 0.2]), 1),
    ],
    ids=["channels first", "channels last", "label map", "one chance per row", "quantized scores", "softmax"],
)
def test_top1_agreement_finds_the_classes(before, after, agreement):
    assert difference(after, before).top1_agreement == pytest.approx(agreement)
