"""What each metric counts."""

from pathlib import Path

import needs
import pytest
from graphs import Builder
from support import decoder, scaling

import execnet_bench as execnet
from execnet_bench import metrics


@needs.linux
@pytest.mark.parametrize("command", ["run -N", "bench", "compare --candidate seed=0 --metric memory --budget 1ms"])
def test_memory_is_the_peak_with_all_workers_running(cli, brief, monkeypatch, command):
    graph = Builder()
    x = graph.node("Expand", graph.input("x", [1]), [5_000_000])  # 20 MB, and as much again for each result
    for _ in range(3):
        x = graph.node("Sin", x)
    graph.output("y", graph.node("ReduceMax", x), [1])
    monkeypatch.setattr("execnet_bench.comparing.compare.MAX_ROUNDS", 1)

    def peak(workers):
        flags = f"--threads 1 --allocator system -P {workers} --json -"
        return cli(command, graph.save(Path("m.onnx")), flags).json["runs"][0]["memory"]["peak_mb"]

    assert peak(4) > peak(1) + 40


@pytest.mark.parametrize("command", ["run", "bench -I 32 --warmup 0"])
def test_items_are_those_that_were_really_fed(cli, command):
    flags = "--feed 'present.*=past_key_values.*' --steps 16 --dim sequence_length=256 --items sequence_length"
    summary = cli(command, decoder(), flags, "--json -").json["runs"][0]["summary"]
    assert summary["items_per_s"] / summary["throughput_per_s"] == pytest.approx((256 + 15) / 16)


def test_a_metric_is_one_entry_in_the_table(cli, fake, monkeypatch):
    monkeypatch.setitem(metrics.METRICS, "p75", metrics._percentile(75))
    fake.cost, fake.noise = lambda each: 1 + each.number % 4, 0
    assert execnet.measure(scaling(), iterations=400).runs[0].metric("p75") == 3


def test_print_gives_every_metric_in_order(cli):
    done = cli("bench example:digits -I 50 --warmup 1 --print p99 --print p50 --json r.json")
    run = execnet.load_result("r.json").runs[0]
    assert [float(line) for line in done.out.split()] == pytest.approx([run.metric("p99"), run.metric("p50")], abs=1e-6)
