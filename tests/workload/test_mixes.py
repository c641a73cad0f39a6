"""Mixed shapes."""

from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from support import identity

import execnet_bench as execnet


def test_a_mix_keeps_its_shares_and_counts_items(brief):
    def measure(seed):
        return execnet.measure(
            identity(["n"]), dim="n=16:70%,64:25%,128:5%", items="n", iterations=200, seed=seed
        ).runs[0]

    run = measure(0)
    assert Counter(run.samples.input_set) == {0: 140, 1: 50, 2: 10}
    assert [(group.name, group.share) for group in run.groups] == [("n=16", 0.7), ("n=64", 0.25), ("n=128", 0.05)]
    assert run.summary.items_per_s / run.summary.throughput_per_s == pytest.approx(0.7 * 16 + 0.25 * 64 + 0.05 * 128)
    assert run.samples.input_set != measure(1).samples.input_set


def test_a_folder_of_different_shapes_is_a_mix(brief):
    Path("sets").mkdir()
    for at, size in enumerate((2, 5, 2)):
        np.save(f"sets/{at}.npy", np.ones(size))
    run = execnet.measure(identity(["n"]), data="sets", iterations=30).runs[0]
    assert [group.name for group in run.groups] == ["n=2", "n=5"]
