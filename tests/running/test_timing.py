"""What a run's figures count."""

import json
from pathlib import Path

import needs
import pytest
from support import scaling, spawned

from execnet_bench.running import outputs


def test_a_warm_up_runs_first_and_is_in_no_row(cli, fake):
    fake.noise, fake.cost = 0, lambda inference: 100 if inference.number < 3 else 1
    (run,) = cli("run", scaling(), "--warmup 3 -I 2 --json -").json["runs"]
    assert (fake.inferences, run["samples"]["id"], run["summary"]["max_ms"]) == (5, [0, 1], 1)
    assert run["first_inference_ms"] == 100


def test_a_warm_up_can_be_a_time(cli, fake):
    fake.noise = 0
    assert cli("run", scaling(), "--warmup 20ms --json -").json["runs"][0]["warmup"] == "20 inferences, as asked"


def test_a_stream_starts_afresh_after_a_warm_up(cli):
    done = cli("run", scaling(), "--fill ones --feed y=x --steps 4 -I 1 --warmup 2 --format jsonl")
    assert done.json["outputs"] == {"y": [2, 2, 2]}


def test_handling_outputs_is_not_in_the_throughput(cli, fake, monkeypatch):
    def slowly_identical(first, second, real=outputs.identical):
        fake.spend(9)
        return real(first, second)

    fake.noise = 0
    monkeypatch.setattr(outputs, "identical", slowly_identical)
    (run,) = cli("run", scaling(), "-I 20 --json -").json["runs"]
    assert run["summary"]["throughput_per_s"] == pytest.approx(1000)
    assert run["overall_ms"] == pytest.approx(20 + 18 * 9)


@pytest.mark.parametrize("flags", ["", "-N", "--format jsonl", "--feed y=x --streams 2"])
def test_the_pool_and_futures_use_one_engine(cli, flags):
    needs.native_scheduler()
    found = []
    for mode in ("-P 2", "--simultaneous-iterations 2"):
        cli("run", scaling(), mode, flags, "--json r.json")
        (run,) = json.loads(Path("r.json").read_text())["runs"]
        found.append((run["engine"], run["scheduler"], run["threads"]))
    assert found[0] == found[1]
    assert found[0][0] == "native"


def test_a_users_function_keeps_its_unclosed_file():
    Path("post.py").write_text("log = open('log.txt', 'w')\ndef note(inputs, outputs):\n    return log.write('seen')\n")
    assert spawned("run", scaling(), "--postprocess post.py:note").code == 0
    assert Path("log.txt").read_text() == "seen"
