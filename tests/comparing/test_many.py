"""Several candidates in the same rounds, and the choice among them."""

import json
import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from support import scaling

import execnet_bench as execnet
from execnet_bench.support import system

TIMES = {"base": 10, "slow": 12, "quick": 7, "quicker": 6, "twin": 6.03, "wrong": 3}


@pytest.fixture
def models(fake):
    """Each multiplies by a factor of its own, so no two files are alike. Only 'wrong' is far off."""
    fake.cost = lambda each: TIMES[each.name]
    for place, name in enumerate(TIMES):
        scaling(2.5 if name == "wrong" else 2 + place / 1000, name=f"{name}.onnx")
    return lambda names: " ".join(f"{name}.onnx" for name in names.split())


def places(done):
    return {place["name"]: place["status"] for place in done.json["ranking"]["places"]}


def test_the_first_line_names_the_fastest_that_holds_the_limits(cli, models):
    done = cli("compare", models("base slow quick quicker wrong"), "--max-abs-error 0.1 --input-sets 3")
    lines = done.out.splitlines()
    assert lines[0] == "quicker is the fastest of those that hold the limits: 1.67 times as fast as base."
    assert [line.split()[0] for line in lines[4:9]] == ["wrong", "quicker", "quick", "base", "slow"]
    assert "FAIL: max-abs-error" in lines[4]
    assert "The worst input is input set" in done.out
    assert (done.code, len(lines) <= 16) == (1, True)


def test_the_times_agree_with_the_ratios_although_the_machine_changes_speed(cli, fake, models):
    fake.noise = 0.02
    found = cli("compare", models("base slow quick quicker twin"), "--json -").json["ranking"]["places"]
    assert fake.seconds > 7, "it has met the slow mood"
    level = next(place["value"] for place in found if place["name"] == "base")
    for place in found:
        assert place["value"] / level == pytest.approx(place["ratio"])
        assert place["ratio"] == pytest.approx(TIMES[place["name"]] / 10, rel=0.04)


def test_a_tie_is_named_and_a_side_stops_when_its_place_is_clear(cli, fake, models):
    fake.noise = 0.02
    done = cli("compare", models("base slow quicker twin"), "--threads 1 --json -")
    assert places(done) == {"quicker": "tie", "twin": "tie", "base": "behind", "slow": "behind"}
    rounds = {each["candidate"]: each["rounds"] for each in done.json["comparisons"]}
    assert rounds["slow"] < rounds["twin"] / 1.5


def test_the_baseline_can_be_the_best(cli, models):
    assert cli("compare", models("quicker quick base")).out.startswith("quicker, the baseline, is the fastest.")


def test_grossly_other_outputs_are_not_chosen_over_like_ones(cli, models):
    scaling(2000, name="wrong.onnx")
    done = cli("compare", models("base quick wrong"))
    assert done.out.startswith("quick is the fastest of those with like outputs")
    assert "wrong has other outputs: 'y' is 1,000 times as large." in done.out


def test_the_default_threads_choose_where_they_disagree_with_one(cli, fake, models):
    fake.cost = lambda each: TIMES[each.name] / (each.threads if each.name != "quicker" else 1.2)
    found = cli("compare", models("base quick quicker"), "--json -").json["ranking"]
    assert (found["places"][0]["name"], found["is_on_one_thread"]) == ("quick", False)


def test_identical_files_are_measured_once(cli, fake, models):
    shutil.copy("quick.onnx", "copy.onnx")
    shutil.copy("base.onnx", "again.onnx")
    fake.cost = lambda each: TIMES.get(each.name, 99)
    done = cli("compare", models("base quick copy again"), "--json -")
    loads = Counter(load.path.stem for load in fake.loads)
    assert (loads["copy"], loads["again"], loads["quick"] > 4) == (1, 1, True)
    assert places(done) == {"quick": "best", "copy": "best", "base": "behind", "again": "behind"}
    assert [run["name"] for run in done.json["runs"]] == ["base", "quick", "copy", "again"]


@pytest.mark.parametrize(("when", "code"), [("load", 2), ("rounds", 3)])
def test_a_side_that_fails_is_a_row(cli, fake, models, when, code):
    def cost(inference):
        if inference.name == "slow" and inference.threads == 1:
            raise execnet.ModelError("It broke.")
        return TIMES[inference.name]

    fake.cost = cost
    if when == "load":
        Path("slow.onnx").write_bytes(Path("base.onnx").read_bytes()[:40])
    done = cli("compare", models("base slow quick"), "--json -")
    assert (done.code, places(done)) == (code, {"quick": "best", "base": "behind", "slow": "failed"})
    assert not done.json["errors"][0]["message"].startswith("slow: "), "the report adds the name"


def test_large_models_are_loaded_two_at_a_time(cli, fake, models, monkeypatch):
    from execnet_bench.rounds.rounds import Rounds

    sizes, play = [], Rounds.play
    monkeypatch.setattr(system, "available_memory", lambda: 300e6)
    monkeypatch.setattr(Rounds, "play", lambda *a: sizes.append(len(a[1]) * a[4]) or play(*a))
    done = cli("compare", models("base slow quick quicker"), "--json -")
    assert (set(sizes), list(places(done))) == ({2}, ["quicker", "quick", "base", "slow"])


def test_a_repeated_key_adds_a_candidate(cli, fake, models):
    done = cli("compare base.onnx --candidate threads=1 --candidate threads=2 --candidate spinning=off --json -")
    assert [each["candidate"] for each in done.json["comparisons"]] == [
        f"base threads={n} spinning=off" for n in (1, 2)
    ]
    cli("compare base.onnx --baseline threads=1 --baseline threads=2").refused(2, "only one baseline")
    cli("compare base.onnx quick.onnx --threads 1 --threads 2").refused(2, "is given twice")


def test_a_saved_ranking_is_shown_again_and_drawn(cli, models):
    done = cli("compare", models("base slow quick"), "--json r.json --html r.html --junit r.xml")
    assert cli("report r.json").out == done.out
    assert "Accuracy against speed" in Path("r.html").read_text()


@pytest.fixture
def many_sets(fake):
    fake.cost = lambda _: 20
    Path("x.json").write_text(json.dumps([{"x": [index] * (1 if index % 100 else 2)} for index in range(1000)]))
    return scaling(shape=["n"], name="a.onnx"), scaling(2.001, shape=["n"], name="b.onnx"), "-d x.json"


def test_the_budget_bounds_many_input_sets_and_the_rare_shape_is_among_them(cli, fake, many_sets):
    done = cli("compare", *many_sets, "--budget 8s --json -")
    assert fake.seconds < 8.2
    assert [each["group"] for each in done.json["comparisons"][0]["groups"]] == ["n=1", "n=2"]
    assert "of the 1,000 input sets fit in the budget" in done.json["not_checked"][0]["reason"]


def test_a_limit_on_some_of_the_input_sets_is_undecided_and_the_default_checks_all(cli, many_sets):
    done = cli("compare", *many_sets, "--budget 8s --max-abs-error 5")
    assert (done.code, "is not known to hold max-abs-error 5" in done.out) == (4, True)
    (check,) = cli("compare", *many_sets, "--max-abs-error 0.9985 --json -").json["checks"]
    assert (check["held"], check["detail"].endswith(" on x.json:1000")) == (False, True)


def test_files_that_the_budget_leaves_out_are_not_read(cli, fake):
    image = pytest.importorskip("PIL.Image")
    Path("images").mkdir()
    for index in range(200):
        image.fromarray(np.full((4, 4, 3), index, np.uint8)).save(f"images/{index}.png")
    fake.cost = lambda _: 20
    sides = [scaling(shape=[1, 3, 4, 4], name=name) for name in ("a.onnx", "b.onnx")]
    runs = cli("compare", *sides, "-d images --budget 4s --json -").json["runs"]
    assert 8 <= runs[0]["input_sets"] == len(set(runs[1]["sources"])) < 30


def test_a_sweep_keeps_its_budget(cli, fake, many_sets):
    cli("sweep a.onnx -d x.json --vary threads=1,2 --budget 8s")
    assert fake.seconds < 8.5


def test_a_sweep_holds_each_cases_outputs_against_the_defaults(cli, fake):
    found = cli("sweep", scaling(), "--vary optimization-level=none,all --json -").json
    agreements = {case["name"]: case["agreement"] for case in found["sweep"]["cases"]}
    assert agreements["optimization-level=none"][0]["max_abs_error"] == 0
    assert not found["comparisons"][0]["agreement"], "the winner may be the defaults themselves"


def test_the_models_of_a_bench_take_turns(cli, fake, models):
    fake.cost = lambda _: 10
    done = cli("bench", models("base slow quick quicker twin wrong"), "--duration 3s --print mean")
    means = [float(line) for line in done.out.split()]
    assert fake.seconds > 18, "it has met both moods"
    assert (len(means), max(means) / min(means) < 1.02) == (6, True)


def test_a_bench_of_several_keeps_its_options(cli, models):
    np.save("y.npy", np.zeros(3, np.float32))
    done = cli("bench", models("base quick"), "-I 7 --require 'p50<9ms' --expect y.npy --json -")
    assert [len(run["samples"]["id"]) for run in done.json["runs"]] == [7, 7]
    held = [(each["run"], each["held"]) for each in done.json["checks"]]
    assert held == [("base", False), ("base", False), ("quick", False), ("quick", True)]
