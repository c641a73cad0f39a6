"""--require."""

from pathlib import Path

import pytest
from support import scaling


def test_a_limit_that_held_on_a_thin_tail_draws_a_warning(cli, fake):
    assert "thin-tail" in cli("bench", scaling(), "-I 20 --require 'p99<1s'").notices


def test_cpu_time_can_be_printed_and_limited(cli, fake):
    fake.cost, fake.sleep, fake.noise = lambda _: 2, lambda _: 3, 0
    done = cli("bench", scaling(), "-I 100 --print cpu --require 'cpu<1ms'")
    assert float(done.out) == pytest.approx(2)
    assert done.code == 1


@pytest.mark.parametrize("is_new", [False, True])
def test_a_gates_own_limits_are_judged_on_the_first_load_of_its_process(cli, fake, is_new):
    scaling(name="old/other.onnx" if is_new else "old/m.onnx")
    Path("execnet.toml").write_text(f'baseline = "old"\nmodel = "{scaling()}"\nrequire = ["load<50ms"]\niterations = 3')
    load = fake.load

    def load_quickly_from_then_on(what):
        network = load(what)
        fake.load_ms = 1
        return network

    fake.load = load_quickly_from_then_on
    assert cli("gate").code == 1


def test_by_default_a_slow_model_runs_until_a_limited_tail_can_be_judged(cli, fake):
    fake.cost = lambda _: 25
    done = cli("bench", scaling(), "--require 'p99<1s' --json -")
    assert done.json["runs"][0]["summary"]["count"] >= 1000
    assert "thin-tail" not in done.notices
