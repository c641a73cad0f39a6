"""Several models in one benchmark."""

import pytest
from support import pair


def test_several_models_are_each_measured_alone(cli, fake):
    fake.cost = lambda each: {"old": 0.1, "new": 3}[each.name]
    runs = cli("bench", *pair(), "--json -").json["runs"]
    assert [run["summary"]["throughput_per_s"] for run in runs] == pytest.approx([10_000, 333], rel=0.02)


def test_several_models_share_a_pool_that_is_asked_for(cli):
    runs = cli("bench", *pair(), "-P 1 -I 40 --warmup 1 --json -").json["runs"]
    assert [run["summary"]["other_metrics"] for run in runs] == [{}, {}], "the CPU time is nobody's own"
