"""Reports of several results."""

import execnet_bench as execnet
from execnet_bench.results.records import Comparison, Sweep


def test_a_sweep_cannot_hide_another_results_regression(cli):
    execnet.Result(sweep=Sweep("latency", [])).save("sweep.json")
    compared = execnet.Result()
    compared.case("b").comparisons.append(Comparison("a", "b", "p50", "slower"))
    compared.save("compare.json")
    cli("report sweep.json compare.json").refused(2, "one at a time")
