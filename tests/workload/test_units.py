"""What each kind of unit owns."""

import language_models
import pytest

import execnet_bench as execnet
from execnet_bench.workload.mixes import SetMix
from execnet_bench.workload.units.step import Step
from execnet_bench.workload.units.unit import Unit

CACHE = "present.*=past_key_values.*"


@pytest.mark.parametrize(
    ("options", "saved"),
    [
        ({"dim": "sequence_length=2,3", "fill": "ones"}, "d8a733e13a2da0cc"),
        ({"feed": CACHE, "steps": 3, "items": "sequence_length", "fill": "ones"}, "88f308598ed6c360"),
        ({"data": "ids.txt", "new_tokens": 4}, "737588c8e1af7cc1"),
    ],
    ids=["call", "step", "sequence"],
)
def test_the_fingerprint_is_the_one_that_earlier_releases_saved(own_folder, options, saved):
    (own_folder / "ids.txt").write_text("1 2 3")
    assert execnet.run(language_models.exported_by_optimum(), **options).runs[0].workload_sha256.startswith(saved)


def test_a_block_of_calls_holds_every_shape_and_worker_equally_often():
    unit = Unit(SetMix([0, 1, 2, 2], ["small", "large"], [0, 0, 1]))
    assert unit.block(at_once=2, refill=5, per_worker=3) == (12, 8)
    assert unit.grouping().weights.tolist() == [0.5, 0.5]
    assert sorted(unit.cycle()) == [[0], [1], [2], [2]]


def test_a_block_of_steps_holds_whole_streams_in_their_order():
    unit = Step(SetMix([0, 1, 2]), steps=4)
    assert unit.block(at_once=2, refill=100, per_worker=3) == (8, 8)
    assert unit.grouping().weights.tolist() == [0.25, 0.75]
    assert unit.cycle() == [[0, 1, 2]]


def test_a_cold_start_of_a_language_model_runs_its_prompt():
    result = execnet.measure(language_models.exported_by_genai(), cold=1, prompt_tokens=3)
    assert (result.exit_code, result.runs[0].cold.count) == (0, 1)
