"""Time for which the process was suspended is left out."""

import json
import signal
import threading

import needs
import pytest
from support import scaling, wait_for

from execnet_bench.support import clock, pauses


def test_a_pause_is_left_out_and_named(cli, fake, monkeypatch):
    monkeypatch.setattr(pauses, "_pauses", [])
    fake.cost, fake.noise = lambda _: 1, 0
    fake.sleep = lambda each: 14_000 if each.number == 700 else 0
    done = cli("bench", scaling(), "--duration 2s --json -")
    summary = done.json["runs"][0]["summary"]
    assert summary["max_ms"] == 1
    assert summary["throughput_per_s"] == pytest.approx(1000, rel=0.01)
    assert "paused" in done.notices
    assert " 14." in done.err


def test_a_slow_inference_is_no_pause(cli, fake):
    fake.cost = lambda each: 3000 if each.number == 700 else 1
    done = cli("bench", scaling(), "--duration 5s --json -")
    assert done.json["runs"][0]["summary"]["max_ms"] > 2900
    assert "paused" not in done.notices


@needs.linux
@pytest.mark.parametrize("flags", ["", "--rate 200"])
def test_a_real_stop_is_left_out(started, flags):
    process = started("bench example:digits --threads 1 --warmup 1 --duration 2s --json -", flags)
    wait_for(lambda: process.num_threads() > 1 and sum(process.cpu_times()[:2]) > 0.2)
    wait_for(lambda began=clock.now_ns(): clock.seconds_since(began) > 1)  # noqa: B008
    process.send_signal(signal.SIGSTOP)
    threading.Event().wait(2.2)  # the pause is the input here, and must be longer than an overload takes
    process.send_signal(signal.SIGCONT)
    out, _ = process.communicate(timeout=60)
    assert process.returncode == 0
    assert json.loads(out)["runs"][0]["summary"]["max_ms"] < 2000
