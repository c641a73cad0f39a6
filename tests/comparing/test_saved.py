"""Comparing saved results."""

import pytest
from support import scaling

import execnet_bench as execnet


@pytest.mark.parametrize(
    ("change", "verdict", "code"),
    [
        ({"ratio": 1.0}, "inconclusive", 0),
        ({"ratio": 1.05, "interval": (0.9, 1.2)}, "inconclusive", 4),
        ({"ratio": 0.95}, "inconclusive", 0),
        ({"ratio": 1.3}, "slower", 1),
        ({"engine": "other"}, "slower", 1),
        ({"engine": "other", "ratio": 0.01}, "not_comparable", 2),
        ({"cpu": "other"}, "not_comparable", 2),
        ({"work": "x"}, "not_comparable", 2),
    ],
)
def test_saved_results_allow_for_drift(cli, brief, change, verdict, code):
    result = execnet.measure(scaling(), iterations=100)
    run = result.runs[0]
    run.summary.p50_ms, run.summary.intervals_ms = 1.0, {"p50": (0.999, 1.001)}
    result.save("a.json")
    run.summary.p50_ms = change.get("ratio", 2.0)
    run.summary.intervals_ms = {"p50": change.get("interval", (0.999, 1.001))}
    run.workload_sha256 += change.get("work", "")
    run.engine = change.get("engine", run.engine)
    result.machine.cpu += change.get("cpu", "")
    result.save("b.json")
    done = cli("compare a.json b.json --json -")
    assert (done.json["comparisons"][0]["verdict"], done.code) == (verdict, code)


def test_a_saved_result_that_failed_its_check_is_no_pass(cli, fake):
    cli("bench", scaling(), "-I 40 --json a.json")
    cli("bench m.onnx -I 40 --require 'p50<1us' --json b.json")
    assert cli("compare a.json a.json --tolerance 90%").code == 0
    done = cli("compare a.json b.json --tolerance 90%")
    assert done.code == 1
    assert "b.json fails p50<1us" in done.out.splitlines()[0]
